# How each learning platform lays out its export: one row for each student, and a block of columns for each
# question. They were written from public descriptions, and not from live systems.
#
# Patterns match a whole header, in any case.
#   signature  a pattern for each of some headers that the export must have
#   answer     the header of a block's answer. Its groups `id` and `question` give those, and `n` a number
#              that the block's other headers repeat
#   previous, next  what the headers on either side of the answer's must be
#   quoting    the headers of a block's other cells, wherever they stand, whose group `opening` is how the
#              answer's header begins. A block needs the first of them
#   cells      where the block's other cells are: so many places to the right of the answer, or under a
#              header. Of several headers, the first with a value counts
#   blank, ungraded  the platform's marks for no answer and for no grade
#   no_input   what stands for the answer to a question with no field for text
#   placeholder  its points are 0 until somebody grades, with nothing to show that
#   absent     a row whose cell under this header has this value holds no answers
#   stray      a header like this, or like one of `quoting`, is refused outside any block
#   html       answers and questions are HTML

moodle:
  title: Moodle
  signature: [&response '(?:Response|Réponse|Antwort|Respuesta|Resposta) (?P<n>\d+)',
              'Surname|Last name|Nom|Nom de famille|Nachname|Apellidos?|Apellido\(s\)|Sobrenome|Apelido']
  answer: *response
  cells:
    question: ['(?:Question|Frage|Pregunta|Questão|Pergunta) {n}']
    reference_answer: ['(?:Right answer|Bonne réponse|Richtige Antwort|Respuesta correcta|Resposta correta) {n}']
  blank: ['-']

canvas:
  title: Canvas Classic Quizzes
  signature: [n correct, n incorrect]
  answer: '(?P<id>\d+): (?P<question>.*)'
  next: '(?P<max_grade>\d+(?:[.,]\d+)?)(?:\.\d+)?'  # pandas adds .1 to a header that repeats
  cells: {grade: 1}
  placeholder: true
  stray: '\d+: .*|\d+(?:[.,]\d+)+'

canvas_new:
  title: Canvas New Quizzes
  signature: [ItemID, ItemType, EarnedPoints]
  previous: 'ItemType(?:\.\d+)?'
  answer: '(?P<question>.*)'
  next: 'EarnedPoints(?:\.\d+)?'
  cells: {question_id: -2, type: -1, grade: 1, status: 2}
  html: true

blackboard:
  title: Blackboard
  signature: ['Possible Points(?: \d+)?', 'Manual Score(?: \d+)?']
  answer: 'Answer(?: (?P<n>\d+))?'
  cells:
    question: ['Question ?{n}']
    position: ['Question ID ?{n}']
    max_grade: ['Possible Points ?{n}']
    grade: ['Manual Score ?{n}', 'Auto Score ?{n}']
  blank: ['<Unanswered>']
  ungraded: [Needs Grading]
  placeholder: true
  html: true

google_forms:
  title: Google Forms
  signature: [Timestamp, '.* \[Score\]']
  answer: '(?P<question>.*)'
  quoting:
    grade: '(?P<opening>.*) \[Score\](?:\.\d+)?'
    feedback: '(?P<opening>.*) \[Feedback\](?:\.\d+)?'
  placeholder: true
  ungraded: ['--']

microsoft_forms:
  title: Microsoft Forms
  signature: [Completion time, 'Points - .*']
  answer: '(?P<question>.*)'
  quoting: {grade: 'Points - (?P<opening>.*)', feedback: 'Feedback - (?P<opening>.*)'}
  placeholder: true

gradescope:
  title: Gradescope
  signature: [&submitted 'Question (?P<id>(?P<n>[\d.]+)) Response', 'Question [\d.]+ Weight']
  answer: *submitted
  cells:
    grade: ['Question {n} Score']
    max_grade: ['Question {n} Weight']
    status: ['Question {n} Graded\?']
    time: ['Question {n} Submitted At']
  no_input: '{}'
  absent: {Status: Missing}

# Last, since any column that is not known is a question.
google_sheets:
  title: the sheet that is linked to a Google Form
  signature: [Timestamp, 'Score|.*\?|(?:\S+ ){4}.+']  # a form that is no quiz has no score
  answer: '(?!(?:Timestamp|Score|Email Address|Username)$)(?P<question>.+)'
