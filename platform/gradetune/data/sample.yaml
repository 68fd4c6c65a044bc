# A small corpus for the demo and the tests. Every question, answer and grade here is
# model-written and model-labelled: no student wrote it, and no person graded it.
- id: evaporation
  question: "A puddle on the playground disappears on a sunny day. What happens to the water, and what causes it?"
  reference: "Heat from the sun warms the water, and it evaporates into the air as water vapour."
  train:
    correct:
      - "The sun warms the water and it evaporates into the air as vapour."
      - "it gets hot so it turns into a gas"
      - "evaporation, caused by heat"
      - "The water doesn’t just vanish, the suns heat changes it to water vapour."
      - "Sunshine heats the pudle and it evaperates"
      - "the particles get energy from the sun and move faster until they escape from the liquid as a gas"
      - "It becomes vapour because it is being warmed up."
    partially_correct_incomplete:
      - "It evaporates."
      - "the sun heats the water up"
      - "it turns into water vapor and goes up in the air so you cant see it any more"
      - "The puddle gets warmer becuase of the sunshine."
      - "changes from a liquid to a gas"
    contradictory:
      - "The water does not evaporate, it all soaks into the ground."
      - "the sun cools the water and it condenses"
      - "It turns into a solid."
      - "heat has nothing to do with it and the water never becomes a gass"
    irrelevant:
      - "Puddles form in the low parts of the playground after it rains."
      - "water is made of hydrogen and oxigen"
      - "The sun is a star."
      - "you shouldnt drink puddle water its not clean"
    non_domain:
      - "i dont know"
      - "Can we go over this again please?"
  test_ua:
    correct:
      - "warmth from the sun makes the liquid evaporate"
      - "It is heated untill it changes into a gas and mixes with the air."
    partially_correct_incomplete:
      - "The water evaporates into the air."
    contradictory:
      - "the water gets colder and it doesnt turn into vapour"
    irrelevant:
      - "Most of the water on Earth is in the oceans."
    non_domain:
      - "is it nearly lunch"

- id: photosynthesis
  question: "What raw materials does a plant use in photosynthesis, and what does it make?"
  reference: "The plant uses carbon dioxide and water, and it makes glucose and oxygen."
  train:
    correct:
      - "It uses carbon dioxide and water to make glucose and oxygen."
      - "co2 and water go in, sugar and o2 come out"
      - "Water and carbon dioxide are turned into not only glucose but also oxygen."
      - "the roots get water and the leafs get carbon dioxide then it makes sugar and lets out oxygen"
      - "Glucose and oxigen are made from water and carbon dioxid."
      - "without water and carbon dioxide it can't make its glucose and oxygen"
      - "Reactants: CO2 and H2O. Products: glucose and O2."
      - "takes in water + carbon dioxide, produces oxygen + glucose"
    partially_correct_incomplete:
      - "It makes glucose and oxygen."
      - "carbon dioxide and water are used"
      - "The plant takes in carbon dioxide through little holes in its leaves and gives out oxygen."
      - "it makes suger"
      - "Plants can’t do it without water and CO2."
    contradictory:
      - "The plant uses glucose and oxygen, and it makes carbon dioxide and water."
      - "it doesnt need any carbon dioxide"
      - "Oxygen goes in and carbon dioxide comes out."
    irrelevant:
      - "It happens in the chloroplasts."
      - "plants have roots a stem and leaves and some of them have flowers aswell"
      - "Photosynthisis is really important for all living things."
      - "plants dont move around like animals"
    non_domain:
      - "I was away when we did this."
      - "no clue sorry"
  test_ua:
    correct:
      - "The plant changes water and CO2 into sugar and oxygen."
      - "it makes oxygen and glucoze out of carbon dioxide and water"
    partially_correct_incomplete:
      - "the products are oxygen and glucose"
    contradictory:
      - "Plants never make glucose, they get it from the soil."
    irrelevant:
      - "leaves are green and flat"
    non_domain:
      - "My pen is running out."

- id: open-switch
  question: "A battery, a bulb and a switch are joined in one loop. Why does the bulb go out when the switch is opened?"
  reference: "Opening the switch makes a gap in the circuit, so current cannot flow through the bulb."
  train:
    correct:
      - "There is a gap in the circuit so current can't flow through the bulb."
      - "the loop is broken and the electricity stops"
      - "Its not a complete circut any more so theres no current."
      - "when you open it the metal bits arent touching and the electrons cant get across so they stop moving"
      - "Incomplete circuit, zero current."
      - "The switch breaks the path, which stops charge flowing round."
      - "current only flows in a closed loop and now the loop has a brake in it"
    partially_correct_incomplete:
      - "The switch makes a gap."
      - "no current goes through the bulb"
      - "Because the circuit isn’t complete when you have the switch in the open position."
      - "the electrisity stops flowing"
      - "broken circuit"
      - "Charge cannot move through the wires."
    contradictory:
      - "Opening the switch completes the circuit."
      - "there isnt a gap the bulb just gets too hot"
      - "The current still flows through the bulb, only it goes backwards."
      - "more curent flows when its open"
    irrelevant:
      - "The battery has a positive end and a negative end."
      - "the symbol for a bulb is a circle with a cross"
      - "Don't touch switchs with wet hands."
    non_domain:
      - "this is too hard"
      - "Will this be on the test?"
  test_ua:
    correct:
      - "The current has no way round because the circuit has been broken."
      - "it leaves a gap so electricty doesnt flow"
    partially_correct_incomplete:
      - "theres a break in the loop"
    contradictory:
      - "The open switch closes the gap and lets the current flow."
    irrelevant:
      - "wires are made of copper with plastic round them"
    non_domain:
      - "I can’t remember any of this."

- id: moonlight
  question: "Does the Moon make its own light? Explain how we are able to see it."
  reference: "The Moon does not make its own light; we see it because it reflects light from the Sun."
  train:
    correct:
      - "No, it reflects light from the Sun."
      - "no sunlight bounces off it and into our eyes"
      - "The Moon doesn’t make its own light, we see it because it reflects the Sun’s."
      - "Its a reflector of sunlight, not a light source."
      - "nope its just a big rock and the sun shines on it and that light gets reflectid down to us"
      - "It is non-luminous. What we see is reflected sunlight."
      - "all of its light is really the suns light bouncing of it"
    partially_correct_incomplete:
      - "No."
      - "the moon does not make its own light"
      - "No, it isn't a light source even though it looks really bright in the sky at night."
      - "it cant glow by itsself"
      - "No, the light comes from somewhere else."
    contradictory:
      - "Yes, the Moon makes its own light."
      - "yes it glows becuase its burning hot inside"
      - "No, it reflects our street lamps, not the Sun."
      - "the moon doesnt reflect anything it shines by itself like a star"
    irrelevant:
      - "The Moon takes about a month to orbit the Earth."
      - "it has lots of craters"
      - "There is no air on the Moon so astronaughts wear suits."
      - "the moon causes the tides"
    non_domain:
      - "Ask me tomorrow, I'm half asleep."
      - "idk"
  test_ua:
    correct:
      - "No, the Sun's rays hit its surface and bounce back to Earth."
      - "it has no light of its own it just reflects sunlite"
    partially_correct_incomplete:
      - "no the moon is not luminous"
    contradictory:
      - "Yes it produces light at night when the Sun has gone."
    irrelevant:
      - "The Moon is smaller than the Earth."
    non_domain:
      - "what page are we on"

- id: seasons
  question: "Why is summer warmer than winter in Britain?"
  reference: "In summer the northern hemisphere is tilted towards the Sun, so it receives more direct sunlight."
  train:
    correct:
      - "The northern hemisphere tilts towards the Sun and gets more direct sunlight."
      - "our half of the planet leans toward the sun so the rays are more concentrated"
      - "It's the tilt, not the distance. We point towards the Sun so its light hits us more directly."
      - "in winter were tilted away so the light is spread out and weaker and in summer its the oposite"
      - "Tilted sunwards, so stronger rays."
      - "we are not only tilted to the sun but also get more direct light because of it"
    partially_correct_incomplete:
      - "The Earth is tilted."
      - "the sunlight is more direct"
      - "In summer the northen hemisphere, which is where Britain is, leans towards the Sun."
      - "the rays arent as spread out in summer"
      - "because of the tilt of the earths axis"
    contradictory:
      - "In summer the northern hemisphere is tilted away from the Sun."
      - "its not the tilt, the earth is just closer to the sun"
      - "The sunlight is less direct in summer."
      - "we get exactly the same sunlight all year but the wind is diffrent"
    irrelevant:
      - "There are four seasons."
      - "in winter some animals hibernate and alot of trees dont have leaves"
      - "Britain is an island in Europe."
      - "summer is june july and august"
      - "You measure temprature with a thermometer."
    non_domain:
      - "i want to go home"
      - "I don't understand what the question is asking."
  test_ua:
    correct:
      - "Britain is angled towards the Sun then, so the light lands more directly on it."
      - "the north tips toward the sun and gets more intence sunlight"
    partially_correct_incomplete:
      - "We are tilted towards the Sun."
    contradictory:
      - "the earth isnt tilted the sun just burns hotter in july"
    irrelevant:
      - "Spring comes after winter and before summer."
    non_domain:
      - "skip"

- id: strong-password
  question: "What two features make a password strong?"
  reference: "A strong password is long, and it does not contain personal details or common words that people could guess."
  train:
    correct:
      - "It is long and doesn't contain personal details or common words."
      - "lots of characters and totally random"
      - "Make it realy long and don’t use anything guessable like your birthday or pets name."
      - "not short and not easy to guess"
      - "It should be not only long but also unpredictable."
      - "use 15 or more letters and keep out obvius words and stuff about yourself"
      - "Length, and being hard to guess."
    partially_correct_incomplete:
      - "It has to be long."
      - "dont put your name or birthday in it"
      - "It should be something nobody could guess, even your best friend or someone in your family."
      - "at least 14 charecters"
    contradictory:
      - "A strong password is short and uses common words."
      - "use your birthday so you wont forget it"
      - "Length doesn't matter at all."
      - "it should be somthing people can guess easily like your own name"
      - "The fewer letters, the stronger it is."
    irrelevant:
      - "You need a password to log in to your email."
      - "it shows up as dots when you type it"
      - "Some phones use a fingerprint insted."
      - "if you cant log in you click the reset link"
    non_domain:
      - "Not telling you, ha ha."
      - "can i borrow a ruler"
  test_ua:
    correct:
      - "a long one with no personal info or obvious words"
      - "It needs plenty of characters and should be imposible for others to guess."
    partially_correct_incomplete:
      - "Never use common words or facts about you."
    contradictory:
      - "keep it short and base it on your personal details"
    irrelevant:
      - "The password box is under the username box."
    non_domain:
      - "my brain has stopped working today"

- id: ram
  question: "What is RAM used for, and what happens to its contents when the computer is switched off?"
  reference: "RAM holds the programs and data currently in use, and its contents are lost when the power is off."
  train:
    correct:
      - "It holds the programs and data in use and they are lost when the power goes off."
      - "stores whatever your working on right now, gets wiped at shutdown"
      - "Running apps are kept there. It is volatile."
      - "its where the computer puts the things you have open but it cant keep them without power"
      - "RAM stores curent data and instructions and it emptys when you turn off."
      - "It’s for open programs, not saved files, and nothing stays once it’s off."
      - "holds what the cpu is using at the moment and forgets it all when switched off"
    partially_correct_incomplete:
      - "It stores the programs that are running."
      - "everything in it is lost"
      - "RAM is volatile, which means it doesn't keep anything after you turn the computer off."
      - "holds the data your useing now"
      - "It gets erased."
    contradictory:
      - "RAM keeps its contents when the power is off."
      - "it stores your files permanantly"
      - "It holds the programs in use and nothing is lost when you switch off."
      - "running programs never go in ram"
    irrelevant:
      - "It is measured in gigabytes."
      - "ram is a little green stick that slots in the motherbord"
      - "My laptop doesn't have as much as a gaming PC."
      - "you switch off the computer from the start menu"
    non_domain:
      - "We never got taught this."
      - "blah blah blah"
  test_ua:
    correct:
      - "Active programs and their data sit in it, and they disapear when the power is cut."
      - "it holds open apps and is cleared when you shut down"
    partially_correct_incomplete:
      - "it keeps the data and programs currently in use"
    contradictory:
      - "The contents stay there safely until you turn it back on."
    irrelevant:
      - "you can buy more ram online"
    non_domain:
      - "Could I have a hint?"

- id: meander
  question: "What does a river do on the outside and on the inside of a bend?"
  reference: "The river erodes the bank on the outside of the bend and deposits sediment on the inside."
  train:
    correct:
      - "It erodes the outside bank and deposits sediment on the inside."
      - "outside erosion, inside deposition"
      - "The fast water wears away the outer edge and the slow water drops sand on the inner edge."
      - "it eats into the outside and leaves mud and pebbels on the inside"
      - "On the inside it can’t carry its load so it drops it, and on the outside it cuts the bank away."
      - "Material is removed from the outer bank and builds up on the inner one."
      - "erodes the outside of the meander and deposites on the inside"
    partially_correct_incomplete:
      - "The outside gets eroded."
      - "it drops sediment on the inside"
      - "On the outside of the bend the water crashes into the bank and slowly wares it away."
      - "sand builds up on the inner side because the water isnt fast there"
      - "Erosion and deposition."
    contradictory:
      - "The river erodes the inside of the bend and deposits sediment on the outside."
      - "the outside bank doesnt get worn away"
      - "Nothing is ever depositted on the inside."
      - "it dumps mud on the outer bank and builds it up"
    irrelevant:
      - "A bend in a river is called a meander."
      - "rivers start at the sorce and end at the mouth"
      - "Not all rivers are the same length."
      - "ducks and fish live there"
    non_domain:
      - "I left my book at home so I can't do this one."
      - "dunno"
  test_ua:
    correct:
      - "it wears the outer bank back and lays down silt on the inner bank"
      - "Sedement is dropped on the inside while the outside is eroded."
    partially_correct_incomplete:
      - "It cuts away the outer bank."
    contradictory:
      - "erosion happens on the inside, not the outside"
    irrelevant:
      - "Lots of towns are built next to rivers."
    non_domain:
      - "how many more questions are there"

- id: exercise
  question: "Why does your heart beat faster when you exercise?"
  reference: "The muscles need more energy from respiration, so the blood must bring them oxygen more quickly."
  train:
    correct:
      - "Your muscles need more energy so the blood has to bring oxygen more quickly."
      - "to pump extra oxygen to the muscels because they are respiring more"
      - "Muscles can't release the extra energy they need without blood delivering oxygen faster."
      - "when you run your legs use up loads of energy so your heart speeds up to get more o2 to them"
      - "More respiration in muscles, so faster oxygen delivery."
      - "It sends oxygenated blood round quicker to meet the muscles’ higher energy demand."
      - "more oxygen has to get to your muscles so they can have more enegy"
      - "The muscles not only need more energy but also need oxygen brought faster to release it."
    partially_correct_incomplete:
      - "Your muscles need more energy."
      - "to get oxygen round quicker"
      - "So that the blood can carry more oxigen from your lungs to your arms and legs."
      - "the muscles dont have enough energy otherwise"
    contradictory:
      - "The muscles need less energy when you exercise."
      - "to slow down the oxygen going to your muscles"
      - "Blood doesn't bring oxygen to the muscles, it only cools them."
      - "its to take oxygen away from the mucsles because they have too much"
    irrelevant:
      - "The heart has four chambers."
      - "you can feel your pulse in your rist or your neck"
      - "People who never exercise can become unhealthy."
      - "swimming is good exercise"
    non_domain:
      - "Sorry, I wasn't listening."
      - "pass"
  test_ua:
    correct:
      - "Working muscles respire faster, so they need a quicker supply of oxygen from the blood."
      - "so blood gets more oxygen to your muscles for the extra energy there using"
    partially_correct_incomplete:
      - "more respiration is happening in the muscles"
    contradictory:
      - "Your muscles do not need any extra oxygen or energy."
    irrelevant:
      - "your heart is about the size of your fist"
    non_domain:
      - "This quiz is so boring."

- id: sound-in-space
  question: "Can sound travel through empty space? Explain your answer."
  reference: "Sound cannot travel through empty space, because there are no particles to pass on the vibrations."
  train:
    correct:
      - "No, there are no particles to pass on the vibrations."
      - "no because theres nothing there to vibrate"
      - "Sound needs a medium like air or water and a vacume hasn’t got one, so it can’t."
      - "Space is silent, since sound only moves by particles bumping each other and space lacks them."
      - "it cant, no particals"
      - "No. Without any atoms the wave has nothing to carry it."
      - "no it has to have air or some other matter to go through and space doesnt have any"
    partially_correct_incomplete:
      - "No, it can't."
      - "sound does not travel through empty space"
      - "Sound is vibrations being passed on by particles."
      - "no you wouldnt hear anything even if a huge explotion went off right next to you"
      - "Space has no particles in it."
    contradictory:
      - "Yes, sound travels through empty space just like light."
      - "yes it goes faster because theres no particles in the way"
      - "No, because space has too many particles."
      - "sound doesnt need particels to travel"
    irrelevant:
      - "Loudness is measured in decibels."
      - "space is very big and has lots of galaxys in it"
      - "Humans can't hear dog whistles."
      - "rockets go to space"
    non_domain:
      - "I’d rather do the next one."
      - "asdfghjkl"
  test_ua:
    correct:
      - "No, vibrations need matter to move through and a vacuum has none."
      - "it wont travel becuse there arent any molecules to carry it"
    partially_correct_incomplete:
      - "no sound cant go through space"
    contradictory:
      - "Yes, the vibrations travel easily through a vacuum."
    irrelevant:
      - "A flute makes a higher sound than a tuba."
    non_domain:
      - "do we get marks for trying"

- id: rusting
  question: "An iron gate goes rusty. What does the iron need in order to rust?"
  reference: "Iron rusts when it reacts with oxygen from the air and is also in contact with water."
  train:
    correct:
      - "Oxygen and water."
      - "it reacts with the oxygen in the air when it gets wet"
      - "It won't rust without both moisture and air."
      - "The iron needs not only water but also oxigen."
      - "the gate is outside so rain gets on it and o2 gets to it and they both react with the metal"
      - "damp air, because that has oxygen and water in"
      - "Iron rusts when it is in contact with oxygen and warter."
    partially_correct_incomplete:
      - "Water."
      - "it needs oxygen from the air"
      - "It has to get wet, like when it is left out in the rain for a long time."
      - "iron cant rust without oxygen"
      - "Moisture has to touch the mettal."
    contradictory:
      - "It needs water but it does not need oxygen."
      - "it has to be kept completly dry"
      - "Oxygen and water protect the iron from rusting."
      - "iron rusts all by itself without air or water"
    irrelevant:
      - "Rust is orange and flaky."
      - "iron is a magnetic metal and its symbol is fe"
      - "A rusty gate isn’t as strong and it squeeks."
      - "gates can be made of wood too"
    non_domain:
      - "i forgot"
      - "Please can you explain it to me after the lesson?"
  test_ua:
    correct:
      - "air and moisture both have to reach it"
      - "The iron reacts with H2O and oxygen togeather."
    partially_correct_incomplete:
      - "The iron has to react with oxygen."
    contradictory:
      - "only oxygen, water isnt needed"
    irrelevant:
      - "you can scrub rust off with a wire brush"
    non_domain:
      - "The person next to me keeps humming."

- id: salt-and-sand
  question: "Sand and salt have been stirred into a beaker of water. How can you get the sand and the salt back separately?"
  reference: "Filter the mixture to remove the sand, then evaporate the water to leave the salt behind."
  train:
    correct:
      - "Filter out the sand, then evaporate the water to leave the salt."
      - "filtration then evaporation"
      - "Pour it through filter paper to catch the sand and boil whats left until there are only crystals."
      - "the sand cant get through a filter so do that first then heat the liquid till its dry to get the salt"
      - "Fillter for the sand, evaperate for the salt."
      - "use a funnel and paper to trap the sand and let the salty water dry up on a windowsill"
    partially_correct_incomplete:
      - "Filter it."
      - "evaporate the water to get the salt"
      - "You pour the mixture into a funnel with filter paper and the sand doesn’t go through."
      - "boil off the water and you get salt cristals"
      - "The sand is removed by filtration."
      - "heat the salty water until it has all dried up"
    contradictory:
      - "Filter the mixture to remove the salt, then evaporate the water to leave the sand."
      - "you cant ever get the salt back"
      - "Filtering will not remove the sand."
      - "the salt evaporates and the water stays behind in the beeker"
    irrelevant:
      - "Always wear goggles in the lab."
      - "sand and salt are both found at the seaside"
      - "Too much salt isn't good for you."
      - "the beaker is glass and has mesurements up the side"
    non_domain:
      - "Why do we even have to learn this?"
      - "not sure"
  test_ua:
    correct:
      - "First filter off the sand and then boil the solution dry for the salt."
      - "get the sand with filter paper and the salt by evapourating the water"
    partially_correct_incomplete:
      - "use a filter to take the sand out"
    contradictory:
      - "The salt stays in the filter paper and the sand passes through."
    irrelevant:
      - "Sand is made of tiny bits of rock."
    non_domain:
      - "oops i ran out of time"

- id: phishing
  question: "What is a phishing email, and what is its sender trying to do?"
  reference: "It pretends to come from a trusted organisation, and it tries to trick you into giving away personal information."
  train:
    correct:
      - "It pretends to be from a trusted organisation to trick you into giving personal information."
      - "a fake message that looks like its from your bank so they can steal your login"
      - "It isn't really from the company it says, and the sender wants your card details."
      - "Scammers pose as a real buisness to get your passwords."
      - "someone copys a shops logo and acts like they are the shop and then you type in your details and they take them"
      - "Impersonating someone you trust to get private data."
      - "its from a criminal, not the real bank like it claims, and its after your account info"
    partially_correct_incomplete:
      - "They want your personal information."
      - "an email pretending to be from a real company"
      - "The sender is trying to get hold of your pasword and your bank details so they can use them."
      - "it looks like its from your bank but it isnt"
      - "Stealing logins."
    contradictory:
      - "It is a genuine email from a trusted organisation."
      - "they dont want your information they are just being friendly"
      - "The sender is trying to protect your personel details."
      - "phishing emails never pretend to be anyone else"
    irrelevant:
      - "Email addresses have an @ sign in them."
      - "you can send pictures as an attachement"
      - "Emails are quicker than letters and you don’t need a stamp."
      - "they go in your inbox"
    non_domain:
      - "The answer is pizza. It is always pizza."
      - "can i go to the toilet"
  test_ua:
    correct:
      - "A message disguised as one from an official company, sent to fool you into sharing your details."
      - "they pretend there your bank to get your pin"
    partially_correct_incomplete:
      - "It tries to trick you into giving away private information."
    contradictory:
      - "its a real message from your bank and it isnt trying to trick you"
    irrelevant:
      - "every email has a subject line"
    non_domain:
      - "I have absolutely no idea."

- id: earthquakes
  question: "How do tectonic plates cause an earthquake?"
  reference: "Moving plates get stuck and stress builds up, then they suddenly slip and release energy as shaking."
  train:
    correct:
      - "The plates get stuck and stress builds up, then they slip and release energy."
      - "they catch on each other so pressure grows until they suddenly jerk free and the ground shakes"
      - "Friction means they can't move, tension increases, and then they jolt past each other sending out waves."
      - "Strain builds, then sudden slip."
      - "two plates lock togther and push harder and harder then they snap forward and everything shakes"
      - "They don’t slide smoothly, they jam and store energy which is let out all at once when they give way."
      - "presure builds up where they stick and is released in a sudden movement"
    partially_correct_incomplete:
      - "The plates get stuck."
      - "they suddenly slip and the ground shakes"
      - "Pressure builds up at the boundry because the plates can't get past each other."
      - "energy is released as seismic waves"
      - "A quick jolt of the plates makes everything shake."
    contradictory:
      - "The plates never move."
      - "they slide along smoothly all the time without any stress and thats the earthquake"
      - "When they slip they take in energy instead of releasing it."
      - "stress goes down while the plates are stuck togeather"
      - "Plates don't cause earthquakes, storms do."
    irrelevant:
      - "Japan has a lot of earthquakes."
      - "you should get under a table and not go near windows"
      - "They are recorded with a sizemometer."
    non_domain:
      - "i did revise honest"
      - "Is this homework or classwork?"
  test_ua:
    correct:
      - "Their edges snag and tension builds until they lurch, which releases shock waves."
      - "they stick, the stress gets to big and they suddenly slip making the ground shake"
    partially_correct_incomplete:
      - "stress builds up when the plates jam"
    contradictory:
      - "The plates do not get stuck and no energy is released."
    irrelevant:
      - "the pacific plate is the biggest one"
    non_domain:
      - "Leaving this one for later."

- id: vaccines
  question: "What is in a traditional vaccine, and how does it protect you?"
  reference: "It contains a dead or weakened pathogen, which makes the body produce antibodies ready for a real infection."
  train:
    correct:
      - "It has a dead or weakened pathogen so your body produces antibodies for a real infection."
      - "a harmless version of the germ, your immune system learns to fight it"
      - "The microbes in it can’t make you ill because they’re dead, but you still make antibodies against them."
      - "they inject a weak virus and your white blood cells make antibodys so if you catch it for real they are ready"
      - "Inactive germs that trigger antibody production."
      - "Its a weakend bug, not the full strength one, and it trains your body to make the right antibodies."
      - "killed bacteria or viruses which get your immune system ready to attack live ones"
    partially_correct_incomplete:
      - "A dead or weakened pathogen."
      - "it makes you produce antibodies"
      - "Your imune system learns what to attack so it doesn't take as long when you really catch it."
      - "theres a weak form of the virus in it"
      - "Germs that aren't alive any more."
    contradictory:
      - "It contains a stronger version of the pathogen."
      - "it stops your body making antibodies"
      - "There are no germs in it, dead or weak, it's just vitamins."
      - "it has dead germs but your body doesnt make any antibodys or react to them"
    irrelevant:
      - "A nurse puts it in your arm."
      - "vacines have to be kept in a fridge"
      - "The needle doesn't hurt much and you get a plaster after."
      - "babies get lots of them"
    non_domain:
      - "My hand hurts from all this writing."
      - "um"
  test_ua:
    correct:
      - "Weakened microbes go in and your body responds with antibodies that can fight the disease later."
      - "dead pathagens, so you make antibodies without getting sick"
    partially_correct_incomplete:
      - "your white blood cells make antibodies ready for next time"
    contradictory:
      - "It protects you by destroying your antibodies."
    irrelevant:
      - "You can get the flu one at the chemist."
    non_domain:
      - "i think i was at the wrong lesson"

- id: dissolving-mass
  question: "You stir 10 g of sugar into 100 g of water until it dissolves. Is the total mass still 110 g? Explain."
  reference: "Yes, the total mass stays the same, because all the sugar particles are still there in the water."
  train:
    correct:
      - "Yes, because all the sugar particles are still in the water."
      - "yes the sugar hasnt gone anywhere its just spread out"
      - "The mass doesn’t change since no particles are lost."
      - "Still 110 g. The suger is hidden, not destroyed."
      - "yeah you cant see it but every bit of it is mixed in between the water molecules so it weighs the same"
      - "Mass is conserved as the solution contains the same particles as before."
      - "yes disolving only breaks it into tiny bits and they all stay in the cup"
    partially_correct_incomplete:
      - "Yes."
      - "the mass stays the same"
      - "The sugar particles are still there in the water."
      - "yes if you put it on the scales afterwards it wouldnt be any diffrent"
      - "It does not get lighter or heavier."
    contradictory:
      - "No, it is 100 g because the sugar disappears."
      - "it gets heavier when it disolves"
      - "Yes, but the sugar particles aren't there any more."
      - "no the total mass does not stay the same"
    irrelevant:
      - "Sugar dissolves faster in hot water."
      - "you use a balance to measure mass"
      - "Too much sugary drink isnt good for your teeth."
      - "sugar comes from sugar cane or beet"
    non_domain:
      - "i hate questions where you have to explain"
      - "Can I work with a partner?"
  test_ua:
    correct:
      - "Yes it is, none of the sugar has left the water."
      - "same mass becuase the sugar is all still in there"
    partially_correct_incomplete:
      - "Yes, the total is still 110 g."
    contradictory:
      - "no it goes down because dissolved sugar weighs nothing"
    irrelevant:
      - "You can stir it with a spoon or a glass rod."
    non_domain:
      - "no idea at all lol"

- id: relief-rain
  question: "Why does it often rain when moist air from the sea reaches mountains?"
  reference: "The air is forced to rise and cool, so its water vapour condenses into clouds and rain."
  train:
    correct:
      - "The air is forced to rise and cool so the water vapour condenses into clouds."
      - "it goes up the slope gets colder and the moisture turns to droplets"
      - "Air can't go through the mountain so it climbs, chills and its vapour becomes liquid."
      - "Rises, cools, condenses."
      - "the mountians push the air higher where its cold and then condensation happens and it makes clouds and it rains"
      - "As it lifts it not only cools down but also has its vapour condence into drops."
      - "higher up its colder so when the air gets pushed there the gas changes back to water"
    partially_correct_incomplete:
      - "The air has to rise."
      - "the water vapour condenses"
      - "It can’t stay low so it goes up over the top of the mountain and gets much colder."
      - "the vapor turns into little drops that make clouds"
      - "It cools down."
    contradictory:
      - "The air is forced to sink and warm up."
      - "the air rises and gets hotter so the water evaporates into rain"
      - "The vapour doesn't condense, the peaks just pop the clouds."
      - "the air never goes up it stays at sea levle"
    irrelevant:
      - "Rainfall is measured with a rain gauge."
      - "sea water is salty"
      - "You shouldn't go walking in the mountains without a waterproof coat."
      - "scotland and wales have alot of mountains"
    non_domain:
      - "I knew this yesterday."
      - "whats for dinner"
  test_ua:
    correct:
      - "The hills lift the air, its temperature drops, and the vapour in it condenses."
      - "it cools as it rises so condensasion makes rain clouds"
    partially_correct_incomplete:
      - "the mountains make the air go up and cool"
    contradictory:
      - "The air warms up as it climbs, so there is no condensation."
    irrelevant:
      - "mountains are shown with contour lines on a map"
    non_domain:
      - "Please don’t mark this one."

- id: backups
  question: "What does it mean to back up your files, and why should you do it?"
  reference: "You keep a copy in a separate place, so you can restore the files if the originals are lost."
  train:
    correct:
      - "Keep a copy in a separate place so you can restore the files if they are lost."
      - "save them to the cloud aswell so if your laptop breaks you can get them back"
      - "You put duplicates on another drive so you don't lose your work when the first one fails."
      - "A spare copy elsewhere, for recovery."
      - "you copy everything onto a usb stick and then if it gets deleted by acident its not gone forever"
      - "It’s copying, not moving, to a different device, so you can recover from a crash."
      - "having a second version somewhere else incase you need to replace the original"
      - "Store them in two places so one survives if the other is destroyed."
    partially_correct_incomplete:
      - "You keep a copy somewhere else."
      - "so you can get your files back"
      - "It means copying all your photos and documents on to a seperate hard drive or the cloud."
      - "so you dont lose everything if the computer dies"
    contradictory:
      - "It means deleting all the copies so there is only one."
      - "you cant restore files from a backup"
      - "You keep the copy in the same place as the origional, never a separate one."
      - "you do it to make sure lost files stay gone for good"
    irrelevant:
      - "Files can be sorted into folders."
      - "videos take up more space than text"
      - "You can't use some symbols in a file name."
      - "a pdf is a type of file that alot of people use for worksheets"
    non_domain:
      - "Too tired to think."
      - "when does the bell go"
  test_ua:
    correct:
      - "make an extra copy on another device so you can recover it if yours is stolen"
      - "Your files are duplicated to online storage, so a broken computer doesn't mean losing them."
    partially_correct_incomplete:
      - "Saving a second copy on a memmory stick."
    contradictory:
      - "backing up doesnt make a copy it just makes the files smaller"
    irrelevant:
      - "You open a file by double clicking it."
    non_domain:
      - "i need more time please"

- id: skydiver
  question: "A skydiver is falling at a steady speed. Which two forces act on the skydiver, and how do their sizes compare?"
  reference: "Weight pulls down while air resistance pushes up, and the two forces are equal in size."
  train:
    correct:
      - "Weight pulls down and air resistance pushes up and they are equal."
      - "gravity and drag, balanced"
      - "Neither is bigger, air resistence just cancels out the weight."
      - "the earth pulls them down and the air pushes back by exactly the same amount so they dont speed up"
      - "Drag = weight"
      - "There’s no resultant force because friction from the air matches gravity."
      - "gravaty and air resistance are the same size"
    partially_correct_incomplete:
      - "Weight and air resistance."
      - "the forces are equal"
      - "Gravity is pulling the skydiver towards the ground and the drag is pushing the other way."
      - "one isnt bigger than the other they are ballanced"
      - "Gravity pulls down."
    contradictory:
      - "Weight is much bigger than air resistance."
      - "gravity and drag but they arent equal"
      - "Air resistance pulls down while weight pushes up."
      - "there are no forces acting when your at a steady speed"
    irrelevant:
      - "Forces are measured in newtons."
      - "skydivers jump out of planes and wear helmits"
      - "You can't go skydiving without doing the training first."
      - "speed is distance divided by time"
    non_domain:
      - "I give up."
      - "could you say the question in an easier way"
  test_ua:
    correct:
      - "The upward drag is just as strong as the downward pull of gravity."
      - "wieght and air resistance and they balance"
    partially_correct_incomplete:
      - "They are both the same size."
    contradictory:
      - "air resistance is stronger than gravity"
    irrelevant:
      - "parachutes are made of nylon"
    non_domain:
      - "I drew a cat instead."

- id: food-chain
  question: "In a field, rabbits eat grass and foxes eat rabbits. What happens to the rabbits and to the grass soon after the foxes are removed?"
  reference: "The number of rabbits increases, and the amount of grass decreases because more of it is eaten."
  train:
    correct:
      - "The number of rabbits increases and the amount of grass decreases."
      - "more rabbits, less grass"
      - "The rabbits aren't hunted so they multiply, and they eat up most of the grass."
      - "without foxes there will be loads of bunnies and there wont be much grass left"
      - "Rabbit populaton goes up so the grass goes down."
      - "Not only do the rabbits grow in number but the grass also gets overgrazed."
      - "the grass starts to run out becuase theres more rabbits eating it"
    partially_correct_incomplete:
      - "There will be more rabbits."
      - "the grass decreases"
      - "The rabbits don’t get eaten any more so they have lots of babys and the population grows."
      - "there wont be as much grass in the feild"
      - "Rabbit numbers rise."
    contradictory:
      - "The number of rabbits decreases and the amount of grass increases."
      - "nothing changes for the rabbits or the grass"
      - "More rabbits and more grass."
      - "the rabits wont increase they will die out without the foxes"
    irrelevant:
      - "Grass is a producer."
      - "rabbits live in burrows and foxes live in dens"
      - "Foxes don't usualy come out in the daytime."
      - "a food chain is drawn with arrows"
    non_domain:
      - "My screen froze and I missed the video."
      - "next question"
  test_ua:
    correct:
      - "Extra rabbits survive and breed, leaving less grass."
      - "rabbits go up and grass gos down"
    partially_correct_incomplete:
      - "the rabbit population gets bigger"
    contradictory:
      - "There will be fewer rabbits so the grass grows thicker."
    irrelevant:
      - "Foxes and rabbits are both mammals."
    non_domain:
      - "sorry i really dont get it"

- id: day-and-night
  question: "Why do we have day and night?"
  reference: "The Earth spins on its axis, so each place has day facing the Sun and night facing away."
  test_uq:
    correct:
      - "The Earth spins on its axis so we have day facing the Sun and night facing away."
      - "the planet turns and only the side pointing at the sun is lit"
      - "It's the Earth rotating, not the Sun moving. Our side goes into the sunlight and then into shadow."
      - "as the world goes round on its axis sometimes we face the sun and thats day and sometimes we dont and thats night"
      - "Rotation takes us towards the Sun's light, then away."
      - "the sun cant shine on both halfs at once and the earth spins so they take turns"
      - "Earth rotates. Day is when you face the Sun, night is when you don’t."
      - "we spin into the sunlight in the morning and out of it in the evning"
      - "Because the globe is turning, each country is on the sunny side and then the dark side."
    partially_correct_incomplete:
      - "The Earth spins."
      - "its day on the side facing the sun"
      - "Because our planet rotates on its axis once every twenty four hours and never stops."
      - "at night your side isnt facing the sun"
      - "The earths rotashun."
      - "half the world faces the sun and the other half is in shadow"
    contradictory:
      - "The Earth does not spin, the Sun goes round it."
      - "its day when we face away from the sun"
      - "The Earth stays still and the Sun switches off."
      - "we are always facing the sun but the moon covers it up at nite"
      - "Spinning has nothing to do with it."
    irrelevant:
      - "Owls and bats come out at night."
      - "the earth is the third planet from the sun"
      - "You must never look at the Sun through a telescope."
      - "there are 365 days in a year"
      - "The Sun is mostly made of hydrogen and heleum."
    non_domain:
      - "Because I said so."
      - "havent got the foggiest"
      - "Can we do this outside?"

- id: polar-bear
  question: "Describe one adaptation that helps a polar bear survive the cold and one that helps it hunt."
  reference: "Thick fur and fat keep the bear warm, and its white colour camouflages it from prey."
  test_uq:
    correct:
      - "Thick fur keeps it warm and its white colour camouflages it from prey."
      - "blubber for warmth, white coat for hiding"
      - "It doesn't lose much heat through its fat, and seals can't spot it because it matches the snow."
      - "Its fur is not only thick for insulation but also white for camoflage."
      - "it has a big layer of fat so it wont freeze and it blends in with the ice so it can sneak up"
      - "A dense coat traps heat, and looking like the snow lets it get close to seals."
      - "thick fur for the cold and being white so its pray dont see it"
      - "They’re insulated by body fat and camouflaged by their colour."
      - "white to hide when hunting and realy furry to stay warm"
    partially_correct_incomplete:
      - "Thick fur keeps it warm."
      - "its white so seals cant see it"
      - "It has a layer of blubber under its skin so that the heat doesn't escape from its body."
      - "camoflarge in the snow"
      - "The bear's colour helps it creep up on prey."
      - "lots of fat for insulation"
    contradictory:
      - "Thin fur helps it lose heat."
      - "its white colour makes it stand out so prey can see it easily"
      - "Polar bears don’t have any fat and they aren’t camouflaged."
      - "it has dark brown fur to hide in the trees"
      - "The fur and blubber keep it cold, not warm."
    irrelevant:
      - "Polar bears live in the Arctic."
      - "their babys are called cubs"
      - "They never meet penguins in the wild because those live in the south."
      - "the sea ice is melting because of climate change"
      - "They are mamals."
    non_domain:
      - "is spelling going to count"
      - "I'm stuck, can someone help?"
      - "nothing comes to mind"

- id: lossy-compression
  question: "A photo is saved using lossy compression. What happens to the file size and to the picture quality?"
  reference: "The file becomes smaller, and the picture quality drops because some detail is permanently removed."
  test_uq:
    correct:
      - "The file becomes smaller and the quality drops because detail is removed."
      - "both go down"
      - "It doesn't take up as much space but it isn't as sharp."
      - "some of the data gets thrown away for good so it uses less storage and looks a bit blury"
      - "Smaller file, worse picture."
      - "You lose not only megabytes but also some of the detail in the image."
      - "the size shrinks and the qualaty is lower"
      - "It needs fewer bytes, but fine details are gone and you can’t get them back."
      - "takes less room on your phone but it gets more blocky"
    partially_correct_incomplete:
      - "The file gets smaller."
      - "the quality goes down"
      - "It won't use as much storage, so you can fit a lot more photos on your memory card."
      - "some detail is lost permanantly"
      - "The picture doesn't look as clear."
      - "less kilobites"
    contradictory:
      - "The file becomes bigger and the picture quality improves."
      - "it gets smaller and no detail is lost at all"
      - "The file size doesn’t change."
      - "the photo comes out sharper then it was before"
      - "Worse quality and a larger file."
    irrelevant:
      - "Photos are made of pixels."
      - "jpeg is a kind of image file"
      - "You don't need a camera because most phones can take pictures."
      - "music and videos can be compresed too"
      - "Screens mix red, green and blue light."
    non_domain:
      - "who even writes these questions"
      - "I will guess later."
      - "???"

- id: deforestation
  question: "Give two reasons why cutting down and burning forests raises the amount of carbon dioxide in the air."
  reference: "Burning the wood releases carbon dioxide, and fewer trees are left to absorb it by photosynthesis."
  test_uq:
    correct:
      - "Burning wood releases carbon dioxide and there are fewer trees to absorb it."
      - "the fires give off co2 and dead trees cant take it back in"
      - "It not only lets out the stored carbon but also removes the plants that soak it up."
      - "Combustion makes more, less photosynthesis removes less."
      - "when you burn them the carbon inside goes into the air and also theres not as many left to suck it up"
      - "Without the forest less CO2 is absorbed, and setting fire to it adds extra."
      - "less trees doing photosynthisis plus the smoke has carbon dioxide in"
      - "The trees aren’t there to use the gas any more, and burning them produces it."
      - "burning relases it and chopping them down stops them taking it in"
    partially_correct_incomplete:
      - "Burning wood releases carbon dioxide."
      - "fewer trees to absorb it"
      - "Once the trees have been cut down they can't take in any CO2 for photosynthesis."
      - "the carbon stored in the trunks gos into the air in the fire"
      - "Less photosynthesis."
      - "fires make co2"
    contradictory:
      - "Burning the wood absorbs carbon dioxide."
      - "trees dont take in carbon dioxide"
      - "With fewer trees, more of it gets absorbed by photosynthesis."
      - "fire only gives off oxygen, not carbon dioxide"
      - "It actualy lowers the carbon dioxide in the air."
    irrelevant:
      - "Animals lose their homes."
      - "the amazon is the biggest rainforrest"
      - "People clear the land because they don't have enough space for cattle and crops."
      - "wood is used for paper and furniture"
      - "Carbon dioxide turns limewater cloudy."
    non_domain:
      - "Is this the last one?"
      - "i cant concentrate its too noisy in here"
      - "Have a nice weekend!"
