"""What an update gains and costs, and what rewording a question changes.

    python benchmarks/update.py models:/NAME/1 --data semeval-5way.zip data.corpus=scientsbank

MODEL has been trained on the data's training split. It is updated with half of the answers to the unseen
questions, and scored on the other half and on the unseen answers to its old questions. Run it when idle.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import gradetune
from gradetune.config.loading import parse_config, parse_pairs
from gradetune.data.answers import by_split
from gradetune.data.sources import read_corpus
from gradetune.data.splits import unit_hash
from gradetune.evaluation.comparison import paired
from gradetune.evaluation.predictions import Predictions, predictions_by

COLUMNS = ("question_id", "question", "reference_answer", "other_references", "student_answer", "grade")
REWORDED = 200


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("settings", nargs="*", help="How to read the data, as KEY=VALUE.")
    parser.add_argument("--data", required=True)
    options = parser.parse_args()
    splits = by_split(read_corpus(options.data, parse_config(parse_pairs(options.settings)).data).answers)
    learnt, kept = (
        [a for a in splits["test_uq"] if (unit_hash("half", a.question_key, a.wording) < 0.5) == side]
        for side in (True, False)
    )
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "new.jsonl")
        file.write_text("".join(json.dumps({c: getattr(a, c) for c in COLUMNS}) + "\n" for a in learnt))
        began = time.monotonic()
        command = [sys.executable, "-m", "gradetune", "update", options.model, "--data", str(file), "--json"]
        outcome = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(
        f"The update with {len(learnt)} answers took {time.monotonic() - began:.0f} s: {outcome['answers']}"
    )
    graders = [gradetune.Grader.load(model) for model in (options.model, outcome["model_uri"])]
    for name, answers in (("the other half", kept), ("the old questions", splits["test_ua"])):
        marks = [predictions_by(grader, answers) for grader in graders]
        found = paired(*(Predictions.of(answers, own, graders[0].scale) for own in marks))["metrics"][
            "accuracy"
        ]
        print(
            f"Accuracy on {name} ({len(answers)}): {found['a']:.3f} to {found['b']:.3f}, {found['interval']}",
            flush=True,
        )
    reworded = [
        replace(a, question=f"In your own words: {a.question.lower()} Explain.") for a in answers[:REWORDED]
    ]
    again = predictions_by(graders[0], reworded)
    changed = sum(one.grade != other.grade for one, other in zip(marks[0], again, strict=False))
    print(f"Rewording the questions under their ids changed {changed} of {len(again)} grades.")


if __name__ == "__main__":
    main()
