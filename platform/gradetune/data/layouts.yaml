# How each learning platform lays out its export: one row for each student, and a block of columns for each
# question. They were written from public descriptions, and not from live systems.
#
# Patterns match a whole header, in any case.
#   signature  a pattern for each of some headers that the export must have
#   answer     the header of a block's answer. Its groups `id` and `question` give those, and `n` a number
#              that the block's other headers repeat
#   previous, next  what the headers on either side of the answer's must be. The question's text must
#              begin with their group `opening`
#   cells      where the block's other cells are: so many places to the right of the answer, or under a
#              header. Of several headers, the first with a value counts
#   blank, ungraded  the platform's marks for no answer and for no grade
#   absent     a row whose cell under this header has this value holds no answers
#   stray      a header like this belongs to a question, so outside any block it is refused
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
  html: true

google_forms:
  title: Google Forms
  signature: [Timestamp, '.* \[Score\]']
  answer: '(?!.* \[(?:Score|Feedback)\](?:\.\d+)?$)(?P<question>.*)'
  next: '(?P<opening>.*) \[Score\](?:\.\d+)?'
  cells: {grade: 1, feedback: 2}
  stray: '.* \[Score\](?:\.\d+)?'
  ungraded: ['--']

microsoft_forms:
  title: Microsoft Forms
  signature: [Completion time, 'Points - .*']
  answer: '(?P<question>.*)'
  next: 'Points - (?P<opening>.{0,40}).*'
  cells: {grade: 1, feedback: 2}
  stray: 'Points - .*'

gradescope:
  title: Gradescope
  signature: [&submitted 'Question (?P<id>(?P<n>[\d.]+)) Response', 'Question [\d.]+ Weight']
  answer: *submitted
  cells:
    grade: ['Question {n} Score']
    max_grade: ['Question {n} Weight']
    status: ['Question {n} Graded\?']
    time: ['Question {n} Submitted At']
  absent: {Status: Missing}

# Last, since any column that is not known is a question.
google_sheets:
  title: the sheet that is linked to a Google Form
  signature: [Timestamp, Score]
  answer: '(?!(?:Timestamp|Score|Email Address|Username)$)(?P<question>.+)'
