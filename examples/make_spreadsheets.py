"""Write the tutorial's spreadsheets from the sample, which is model-written and model-labelled."""

import pandas as pd

import gradetune

POINTS = {"correct": 2, "partially_correct_incomplete": 1}
TEXTS = ["question", "reference_answer", "student_answer"]


def as_canvas(answers: pd.DataFrame, graded: bool) -> pd.DataFrame:
    """One row for each student, as in the Student Analysis of a Canvas quiz."""
    blocks = []
    for number, (question, own) in enumerate(answers.groupby("question", sort=False), start=101):
        own = own.sample(frac=1, random_state=number, ignore_index=True)
        blocks += [
            own["student_answer"].rename(f"{number}: {question}"),
            own["grade"].where(graded & own["grade"].notna()).rename("2.0"),
        ]
    students = pd.concat(blocks, axis=1)
    students.insert(0, "name", [f"Student {number + 1}" for number in students.index])
    return students.assign(**{"n correct": 0, "n incorrect": 0})


if __name__ == "__main__":
    answers = pd.DataFrame(gradetune.tag("sample").records())
    answers["grade"] = [POINTS.get(grade, 0) for grade in answers["grade"]]
    first, second = answers[answers["split"] != "test_uq"], answers[answers["split"] == "test_uq"]
    first[[*TEXTS, "grade"]].to_excel("quiz.xlsx", index=False)
    new = [
        "the sun heats it up and it evaporates into the air",
        "it evaporates",
        "the dog drank it",
        "sun heat water evaporates air vapour warms",
    ]
    pd.DataFrame([[*answers.loc[0, TEXTS[:2]], text] for text in new], columns=TEXTS).to_excel(
        "new.xlsx", index=False
    )
    # The second term has four new questions. examples/review.py stands in for the teacher who reviews it.
    second = second.groupby("question", sort=False).sample(frac=1, random_state=0)
    second["email"] = [f"student{n + 1}@example.org" for n in second.groupby("question").cumcount()]
    second[["email", *TEXTS]].to_excel("term2.xlsx", index=False)
    second[[*TEXTS, "grade"]].to_excel("term2-key.xlsx", index=False)

    as_canvas(answers[answers["split"] == "train"], graded=True).to_csv("canvas.csv", index=False)
    as_canvas(answers[answers["split"] == "test_ua"], graded=False).to_csv("canvas-ungraded.csv", index=False)
    first[TEXTS[:2]].drop_duplicates().to_csv("questions.csv", index=False)
