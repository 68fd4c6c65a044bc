"""How many wrong quantities get a grader's top grade with no flag, and how many right ones are flagged.

    python benchmarks/quantities.py models:/NAME@champion

quantities.csv is model-written and model-labelled, and the rules were not developed on it. Keep it that way:
a change that looks at its rows needs a new file.
"""

import csv
import json
import sys
from pathlib import Path

from gradetune import Answer, Grader
from gradetune.signals.quantity_match import wrong_quantities


def main(model):
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    grader, found = Grader.load(model), {}
    for truth in ("wrong", "right"):
        answers = [Answer(*[*row.values()][:3]) for row in rows if row["truth"] == truth]
        top = [one for one in grader.grade(answers) if one.predicted_grade == grader.scale.names[-1]]
        found[truth] = {
            "answers": len(answers),
            "found_by_the_rules": sum(bool(wrong_quantities(answer)) for answer in answers),
            "top_grade": len(top),
            "top_grade_and_no_flag": sum(not one.flags for one in top),
            "top_grade_and_no_review": sum(not one.needs_review for one in top),
        }
    print(json.dumps(found, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
