"""Random quizzes, written out as each learning platform exports them."""

import csv
import html
import random
from dataclasses import dataclass

from openpyxl import Workbook

PIECES = [
    "water",
    "x < 3",
    "a, b",
    'the "gas"',
    "naïve",
    "=1+1",
    "NA",
    "007",
    "A & B",
    "rises; falls",
    "水",
    "it's",
]
TOPICS = ["Why does ice float", "What makes dough rise", "Name the gas, and say why", "How is 1/2 of 4 found"]


@dataclass(frozen=True)
class Quiz:
    questions: list
    """Each is its text and its maximum."""
    students: list
    """Each is a name, and for each question an answer and its points, which are None if it is ungraded."""

    @classmethod
    def drawn(cls, seed):
        draw = random.Random(seed)
        questions = [(f"{text}?", draw.randint(1, 3)) for text in draw.sample(TOPICS, draw.randint(1, 4))]

        def answered(maximum):
            text = " ".join(draw.choices(PIECES, k=draw.randint(1, 4)))
            text += "\nand more" * (draw.random() < 0.2)
            return ("", 0) if draw.random() < 0.1 else (text, draw.choice([*range(maximum + 1), None]))

        names = [f"pupil{n:02}" for n in range(draw.randint(1, 6))]
        return cls(questions, [(name, [answered(most) for _, most in questions]) for name in names])


def _html(text):
    return "".join(
        f"<p>{html.escape(line).replace(' ', '&nbsp;', 1)}</p>" for line in text.split("\n") if line
    )


def _wide(quiz, before, block, after=()):
    """`before` and `after` pair headers with cells. `block` gives such pairs for one answer."""
    rows = []
    for name, answers in quiz.students:
        pairs = [(header, cell.format(name)) for header, cell in before]
        for n, ((question, most), (text, points)) in enumerate(zip(quiz.questions, answers, strict=True), 1):
            pairs += block(n, question, most, text, points)
        rows.append([*pairs, *after])
    return [[header for header, _ in rows[0]], *([cell for _, cell in row] for row in rows)]


def _shown(points, ungraded=""):
    return ungraded if points is None else f"{points:.1f}"


def moodle(quiz):
    before = [
        ("Last name", "{}"),
        ("First name", "A"),
        ("Email address", "{}@example.org"),
        ("Grade/10.00", "-"),
    ]
    return _wide(
        quiz, before, lambda n, q, most, text, points: [(f"Question {n}", q), (f"Response {n}", text or "-")]
    )


def canvas(quiz):
    return _wide(
        quiz,
        [("name", "{}"), ("id", "id-{}"), ("section", "S"), ("submitted", "2025-03-01")],
        lambda n, q, most, text, points: [(f"{900 + n}: {q}", text), (f"{most:.1f}", _shown(points))],
        [("n correct", "0"), ("n incorrect", "0"), ("score", "9.0")],
    )


def canvas_new(quiz):
    def block(n, question, most, text, points):
        status = "Waiting for grading" if points is None else "Graded"
        earned = ("EarnedPoints", _shown(points, "0.0"))
        return [
            ("ItemID", 900 + n),
            ("ItemType", "essay"),
            (question, _html(text)),
            earned,
            ("Status", status),
        ]

    return _wide(quiz, [("Name", "{}"), ("ID", "id-{}"), ("Attempt", "1")], block, [("PointsPossible", "9")])


def blackboard(quiz):
    def block(n, question, most, text, points):
        cells = [f"Question ID {n}", _html(question), _html(text) or "<Unanswered>", most, "", _shown(points)]
        names = ["Question ID", "Question", "Answer", "Possible Points", "Auto Score", "Manual Score"]
        return [(f"{name} {n}", cell) for name, cell in zip(names, cells, strict=True)]

    return _wide(quiz, [("Username", "{}"), ("Last Name", "{}"), ("First Name", "A")], block)


def google_forms(quiz):
    def block(n, question, most, text, points):
        score = f"{_shown(points, '--')} / {most}"
        return [(question, text), (f"{question} [Score]", score), (f"{question} [Feedback]", "")]

    who = [("Your name", "{}"), ("Your name [Score]", "-- / 0"), ("Your name [Feedback]", "")]
    return _wide(quiz, [("Timestamp", "2025/03/01"), ("Total score", "8.00 / 10"), *who], block)


def google_sheets(quiz):
    before = [
        ("Timestamp", "3/1/2025"),
        ("Email Address", "{}@example.org"),
        ("Score", "9 / 10"),
        ("Name", "{}"),
    ]
    return _wide(quiz, before, lambda n, question, most, text, points: [(question, text)])


def microsoft_forms(quiz):
    def block(n, question, most, text, points):
        return [(question, text), (f"Points - {question}", points), (f"Feedback - {question}", None)]

    who = [("Student ID", "id-{}"), ("Points - Student ID", ""), ("Feedback - Student ID", "")]
    return _wide(quiz, [("ID", "1"), ("Completion time", "9:00"), ("Email", "{}@example.org"), *who], block)


def gradescope(quiz):
    def block(n, question, most, text, points):
        cells = [_shown(points, "0.0"), most, str(points is not None).lower(), text, "9:00"]
        names = ["Score", "Weight", "Graded?", "Response", "Submitted At"]
        return [(f"Question {n}.1 {name}", cell) for name, cell in zip(names, cells, strict=True)]

    return _wide(quiz, [("First Name", "{}"), ("Student ID", "id-{}"), ("Status", "Graded")], block)


PLATFORMS = [moodle, canvas, canvas_new, blackboard, google_forms, google_sheets, microsoft_forms, gradescope]


def exported(platform, quiz, folder):
    """In the platform's own kind of file."""
    rows = platform(quiz)
    if platform is microsoft_forms:
        book = Workbook()
        for row in rows:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(path := folder / "quiz.xlsx")
        return path
    encoding, separator = ("utf-16", "\t") if platform is blackboard else ("utf-8-sig", ",")
    return written(folder / "quiz.csv", rows, encoding, separator)


def written(path, rows, encoding="utf-8", separator=","):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path
