"""A quiz that a stack of n-grams grades well, and a person who reviews it from its true grades."""

import csv
import random
from dataclasses import replace

import gradetune
from graders import WORDS, saved
from gradetune import Answer
from quizzes import written

MODEL = "models:/quiz/1"


def quiz(questions, each, seed, noise=0.0):
    """2 points for both concepts of the reference, 1 for one, and 0 for none or for a negation."""
    rng, answers = random.Random(seed), []
    for question in questions:
        concepts = random.Random(question).sample(WORDS.split(), 2)
        others = [word for word in WORDS.split() if word not in concepts]
        for _ in range(each):
            points, is_negated = rng.randrange(3), rng.random() < 0.15
            said = [*rng.sample(concepts, points), *rng.sample(others, 4 - points)]
            text = f"it is {'not ' * is_negated}{' and '.join(said)}"
            grade = rng.randrange(3) if rng.random() < noise else points * (not is_negated)
            asked = f"What goes with number {question}?", f"It is {' and '.join(concepts)}."
            answers.append(
                Answer(*asked, text, str(grade), id=f"a{len(answers)}", question_id=f"physics-{question}")
            )
    return answers


TRAIN, SHEET = quiz(range(6), 60, 0), quiz(range(7), 40, 1)


def ungraded(answers, path, **more):
    return saved([replace(answer, grade=None) for answer in answers], path, **more)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(rows, path, **how):
    return written(path, [rows[0], *(row.values() for row in rows)], **how)


def reviewed(answers, folder, between=lambda rows: rows, settings=None, **more):
    """The finished file, and each round's result. `between` does to the rows what a person might."""
    path, truth = folder / "review.csv", {answer.id: answer.grade for answer in answers}
    results = [
        gradetune.review(MODEL, ungraded(answers, folder / "sheet.csv", **more), path, settings=settings)
    ]
    while not results[-1]["done"]:
        rows = read(path)
        assert not any(
            row["graded_by"] == "model" or (row["final_grade"] and row["grade_next"]) for row in rows
        )
        assert sum(bool(row["grade_next"]) for row in rows) == results[-1]["to_grade"] > 0
        filled = [row | {"reviewed_grade": truth[row["id"]]} if row["grade_next"] else row for row in rows]
        results.append(gradetune.review(MODEL, write(between(filled), path), path))
        assert len(results) <= 8
    return path, results
