"""Grade a few answers from Python: python examples/grade_answers.py models:/demo@challenger"""

import sys

from gradetune import Answer, Grader

QUESTION = "Why does a metal spoon in hot soup get warm?"
REFERENCE = "Metal conducts heat, so heat moves from the soup along the spoon."
ANSWERS = (
    "the heat from the soup moves along the spoon because metal conducts it",
    "because its metal",
    "metal does not conduct heat",
    "i dont know",
)

if __name__ == "__main__":
    grader = Grader.load(sys.argv[1])
    print(f"Question:  {QUESTION}\nReference: {REFERENCE}")
    graded = grader.grade([Answer(QUESTION, REFERENCE, text) for text in ANSWERS])
    for text, one in zip(ANSWERS, graded, strict=True):
        review = ", needs review" if one.needs_review else ""
        print(f"  {text!r}: {one.predicted_grade} (confidence {one.confidence}{review})")
