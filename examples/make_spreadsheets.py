"""Write the tutorial's two spreadsheets from the sample, which is model-written and model-labelled."""

import pandas as pd

import gradetune

POINTS = {"correct": 2, "partially_correct_incomplete": 1}
TEXTS = ["question", "reference_answer", "student_answer"]

if __name__ == "__main__":
    answers = pd.DataFrame(gradetune.tag("sample").records())
    answers["grade"] = [POINTS.get(grade, 0) for grade in answers["grade"]]
    answers[[*TEXTS, "grade"]].to_excel("quiz.xlsx", index=False)
    new = [
        "the sun heats it up and it evaporates into the air",
        "it evaporates",
        "the dog drank it",
        "sun heat water evaporates air vapour warms",
    ]
    pd.DataFrame([[*answers.loc[0, TEXTS[:2]], text] for text in new], columns=TEXTS).to_excel(
        "new.xlsx", index=False
    )
