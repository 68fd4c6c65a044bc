# What the signals know of each language but English, which lexicon.py holds. The lists are model-written.
# A change here changes stored graders' signals, and needs new algorithm numbers.
#
#   stemmer       Snowball's name for it
#   cues          words that negate
#   opener        a word before the verb that begins a negation, if a cue or one of `after_opener` follows
#   prefixes      characters that negate the word that they begin
#   harmless      words and phrases that hold a cue and negate nothing, such as "not only"
#   starters      words that begin a clause
#   clitics       starters that are a pronoun, and begin no clause, straight after a cue
#   agrees, denies  the answers to a yes/no question
#   alternatives, doubts  words with which a student offers several answers
#   elisions      words that an apostrophe joins to the next
#   content       words of the stop-word library's list on which an answer can turn

de:
  name: German
  stemmer: german
  cues: nicht nich kein keine keinen keinem keiner keines keins nie niemals nichts niemand nirgends nirgendwo
    weder ohne keineswegs keinesfalls kaum
  harmless: [nicht nur, nicht bloß, ohne zweifel, oder nicht]
  starters: und aber sondern weil denn da dass daß obwohl während wenn falls deshalb daher sodass damit jedoch
  agrees: ja
  denies: nein
  alternatives: oder alternativ
  doubts: entweder vielleicht eventuell möglicherweise vermutlich könnte
  content: mehr weniger viel viele wenig eins zwei drei vor nach über unter oben unten hinter alle

fr:
  name: French
  stemmer: french
  cues: pas jamais rien aucun aucune ni sans guère nullement non
  opener: ne n
  after_opener: plus personne point nul nulle
  harmless: [pas seulement, non seulement, pas uniquement, sans doute, ou pas, ou non]
  starters: et mais car parce puisque donc quand lorsque si tandis alors cependant pourtant qui
  agrees: oui
  denies: non
  alternatives: ou sinon
  doubts: soit éventuellement probablement possiblement pourrait
  elisions: l d n j m t s c qu jusqu lorsqu puisqu
  content: plus moins peu beaucoup trop deux trois avant après dessus dessous haut bas droite gauche début fin
    force valeur état nouveau bon dedans dehors premier

es:
  name: Spanish
  stemmer: spanish
  cues: no nunca jamás jamas nada nadie ningún ningun ninguno ninguna ni sin tampoco
  harmless: [no solo, no sólo, no solamente, sin embargo, no obstante, sin duda, o no]
  starters: y pero sino porque pues aunque mientras cuando si entonces
  agrees: sí si
  denies: "no"
  alternatives: o u
  doubts: quizá quizás quiza quizas posiblemente probablemente podría
  content: más menos mayor menor mucho poco dos tres cuatro cinco seis siete ocho nueve antes después arriba
    debajo encima dentro fuera igual diferente grande largo mejor peor tiempo trabajo valor estado primero

pt:
  name: Portuguese
  stemmer: portuguese
  cues: não nao nunca jamais nada ninguém ninguem nenhum nenhuma nem sem tampouco
  harmless: [não só, não apenas, não somente, sem dúvida, ou não]
  starters: e mas porque pois porém contudo embora enquanto quando se então portanto
  clitics: se
  agrees: sim
  denies: não nao
  alternatives: ou
  doubts: talvez possivelmente provavelmente poderia
  content: mais menos maior menor muito pouco dois duas três antes depois acima abaixo cima dentro fora direita
    grande corrente ligado desligado tempo trabalho valor estado primeiro último

id:
  name: Indonesian
  stemmer: indonesian
  cues: tidak tak bukan belum tanpa tiada jangan tidaklah bukanlah tdk gak ga nggak ngga enggak
  harmless: [tidak hanya, bukan hanya, tak hanya, tidak saja, bukan saja, atau tidak]
  starters: dan tetapi tapi namun melainkan karena sebab sehingga jika kalau apabila ketika sedangkan meskipun maka
  agrees: ya iya
  denies: tidak bukan
  alternatives: atau ataupun
  doubts: mungkin barangkali sepertinya entah
  content: lebih kurang banyak sedikit besar kecil sama sebelum sesudah setelah atas bawah dalam luar dua tiga

zh:
  name: Chinese
  cues: 不 没 沒 无 無 未 非 并非 並非 并不 並不 并没有 从不 从未 从没 绝不 决不 毫无 毫不 永不 也不 都不
  prefixes: 不 没 沒 无 無 未
  harmless: [不仅, 不僅, 不仅仅, 不但, 不只, 不只是, 不止, 不光, 不断, 不斷, 不同, 不过, 不過, 不管, 不论, 不论是, 不少, 不久, 不得不,
    不锈钢, 不等式, 无论, 無論, 无数, 无限, 无穷, 无线, 无机, 无机物, 无机盐, 无理数, 未来, 未來, 未知数]
  starters: 但 但是 可是 而 而是 而且 并且 因为 因為 所以 因此 如果 虽然 然而
  agrees: 是 是的 对 對
  denies: 不 不是 否 不对
  alternatives: 或 或者 还是 要么
  doubts: 可能 也许 或许 大概
  content: 多 少 大 小 上 下 前 后 比

ar:
  name: Arabic
  stemmer: arabic
  cues: لا لم لن ليس ليست ليسوا لست غير بدون دون بلا عدم ولا ولم ولن وليس وليست وغير وبدون فلا فلم فلن فليس
  harmless: [ليس فقط, لا بد, لا سيما, لا شك, غير ان, ام لا, او لا]
  starters: لكن ولكن بل لان لانه لانها اذا عندما بينما لذلك ثم حيث
  agrees: نعم
  denies: لا كلا
  alternatives: او ام
  doubts: ربما لعل اما
  content: اكثر اقل اكبر قبل بعد فوق تحت صفر واحد ثلاثة عشر عشرة الف مليون مليار عدد قوة يوم سنة زيارة اول الاول
