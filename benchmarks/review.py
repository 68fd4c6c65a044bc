"""How much a review saves and whether its claims hold, with the data's own grades as the reviewer.

    python benchmarks/review.py models:/NAME/1 SHEET.csv rounds savings claims picks reasons suspects
    python benchmarks/review.py models:/sci/1 semeval-5way.zip rounds --corpus scientsbank

The sheet is the data's unseen answers and questions, or else its first 1,000 answers.
Run `rounds` on an idle machine.
"""

import argparse
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from gradetune.api.grading import find_grader
from gradetune.config.schema import DataConfig
from gradetune.data.sources import read_corpus
from gradetune.grader.grader import BaseGrader
from gradetune.grader.spec import GraderSpec
from gradetune.reviewing.review import Round, corrector_of, first_states
from gradetune.reviewing.rounds import TEACHES
from gradetune.signals.words import without_word, words
from gradetune.updating.parent import Parent
from gradetune.updating.suspects import find_suspects


class Bench:
    def __init__(self, model, answers):
        self.model, self.answers, folder = model, answers, find_grader(model)[0]
        self.grader = BaseGrader(GraderSpec.load(folder), folder, outputs={})
        self.scale, self.read = self.grader.scale, [one.answer for one in self.grader.read(answers)]
        self.truth = np.array([*map(self.scale.level, answers)])
        self.states = first_states(self.grader, answers, ())
        self.corrector = corrector_of(self.read, self.states, self.grader.spec, folder)

    def rounds(self):
        """The command itself, in a new process for each round."""
        with tempfile.TemporaryDirectory() as folder:
            sheet, path, seconds, given = Path(folder, "sheet.csv"), Path(folder, "review.csv"), [], 0
            most = max(len(a.references) for a in self.answers)
            rows = [
                {"question_id": a.question_id, "question": a.question, "student_answer": a.student_answer}
                | dict(
                    zip(
                        ("reference_answer", *(f"reference_{n}" for n in range(2, most + 1))),
                        (*a.references, *[""] * most),
                        strict=False,
                    )
                )
                for a in self.answers
            ]
            while True:
                with (data := path if seconds else sheet).open("w", newline="", encoding="utf-8") as file:
                    csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
                began, command = time.monotonic(), ["review", self.model, data, "-o", path, "--json"]
                result = json.loads(subprocess.check_output([sys.executable, "-m", "gradetune", *command]))
                seconds.append(round(time.monotonic() - began, 1))
                with path.open(newline="", encoding="utf-8") as file:
                    pairs = [*zip(csv.DictReader(file), self.answers, strict=True)]
                if result["done"]:
                    right = [row["final_grade"] == a.grade for row, a in pairs if row["graded_by"] == "model"]
                    return result | {"graded": given / len(rows), "right": sum(right), "seconds": seconds}
                rows = [row | {"reviewed_grade": a.grade} if row["grade_next"] else row for row, a in pairs]
                given += result["to_grade"]

    def simulated(self, seed, target=0.9, rows=None, truth=None, prior=None, first_only=False):
        """The share that the person grades, the rounds, and the claim beside the truth."""
        rows, truth = (
            np.arange(len(self.read)) if rows is None else rows,
            self.truth if truth is None else truth,
        )
        whole, prior = self.corrector, self.corrector.prior if prior is None else prior
        corrector = type(whole)(
            prior[rows], whole.is_new[rows], whole.questions[rows], whole.words[rows], whole.states[rows]
        )
        sheet = self.states[0].sheet._replace(seed=seed, target=target)
        states = [self.states[row]._replace(sheet=sheet) for row in rows]
        answers, grades = (
            [replace(self.read[row], grade=None) for row in rows],
            [self.scale.names[n] for n in truth[rows]],
        )
        while not (result := Round.after(answers, states, corrector, self.scale)).summary["done"]:
            states = [row.state for row in result.rows]
            if first_only:
                return np.flatnonzero([state.due == TEACHES for state in states])
            answers = [
                replace(a, grade=g) if s.due else a for a, g, s in zip(answers, grades, states, strict=True)
            ]
        right = [
            row.state.final == g for row, g in zip(result.rows, grades, strict=True) if row.state.by_model
        ]
        claim = result.summary["accuracy_at_least"]
        return (
            np.mean([bool(a.grade) for a in answers]),
            result.summary["round"],
            bool(right),
            bool(right and np.mean(right) < claim),
        )

    def savings(self):
        """The same sheet under 20 seeds of the audit."""
        found = {}
        for target in (0.9, 0.85, 0.8):
            graded, rounds, claimed, false = np.array([self.simulated(seed, target) for seed in range(20)]).T
            found[target] = {
                "graded": graded.mean(),
                "least": graded.min(),
                "rounds": rounds.max(),
                "claims": claimed.sum(),
                "false": false.sum(),
            }
        return found

    def claims(self):
        """Sheets of 500 answers. A drifted grader was good, until people changed how they grade."""
        found, levels = {}, len(self.scale)
        for seed in range(200):
            rng, kind = np.random.default_rng(seed), ("as it is", "good", "poor", "drifted")[seed % 4]
            prior, truth = self.corrector.prior, self.truth
            if kind in ("good", "drifted"):
                told = rng.random(len(truth)) < rng.uniform(0.65, 0.95)
                prior = np.where(
                    told[:, None],
                    prior * (1 + 200 * np.eye(levels)[truth]) + 0.1 * np.eye(levels)[truth],
                    prior,
                )
            if kind == "poor":
                prior = (prior + 1e-3) ** 3 * rng.lognormal(0, 2, prior.shape)
            if kind == "drifted":
                truth = np.where(
                    rng.random(len(truth)) < rng.uniform(0.03, 0.15), (truth - 1) % levels, truth
                )
            rows = np.sort(rng.permutation(len(truth))[:500])
            found.setdefault(kind, []).append(
                self.simulated(seed, 0.9, rows, truth, prior / prior.sum(1, keepdims=True))
            )
        names = ("graded", "rounds", "claimed", "false")
        return {kind: dict(zip(names, np.mean(own, 0), strict=True)) for kind, own in found.items()}

    def picks(self):
        """The accuracy on a new question's other answers, before and after the first round's picks."""
        corrector, rng = self.corrector, np.random.default_rng(0)
        new = np.flatnonzero(corrector.is_new)
        chosen = np.intersect1d(self.simulated(0, first_only=True), new)

        def before_and_after(graded):
            rest = np.setdiff1d(new, graded)
            both = corrector.prior, corrector.chances(graded, self.truth[graded])
            return [np.mean(own.argmax(1)[rest] == self.truth[rest]) for own in both]

        draws = [
            np.concatenate([rng.permutation(own)[:10] for own in corrector.by_question(new)])
            for _ in range(20)
        ]
        return {
            "picks": len(chosen),
            "chosen": before_and_after(chosen),
            "random": np.mean([*map(before_and_after, draws)], 0).tolist(),
        }

    def reasons(self):
        """How far the grade's probability moves without the named words, and without as many others."""
        rng, grader = random.Random(0), BaseGrader.load(find_grader(self.model)[0])
        answers, seconds = rng.sample(self.answers, 200), []
        for explain in (False, True):
            began, graded = time.monotonic(), grader.grade(answers, explain=explain)
            seconds.append(time.monotonic() - began)
        named = [
            (a, one, own)
            for a, one in zip(answers, graded, strict=True)
            if (own := re.findall('"(.+?)"', one.reason))
        ]

        def moved(choose):
            changed = [
                replace(a, student_answer=reduce(without_word, choose(a, own), a.student_answer))
                for a, _, own in named
            ]
            after = zip(named, grader.grade(changed), strict=True)
            return np.mean(
                [abs(now.probabilities[one.predicted_grade] - one.confidence) for (_, one, _), now in after]
            )

        at_random = np.mean(
            [moved(lambda a, own: rng.sample(sorted({*words(a.student_answer)}), len(own))) for _ in range(4)]
        )
        return {
            "with_words": len(named) / len(answers),
            "named": moved(lambda _, own: own),
            "random": at_random,
            "seconds": seconds,
        }

    def suspects(self):
        """The share of planted grades in the first tenth. The grader's settings were chosen without them."""
        parent, found = Parent.of(self.model), []
        for seed in range(3):
            rng, answers = random.Random(seed), list(parent.training.answers)
            for row in rng.sample(range(len(answers)), round(0.05 * len(answers))):
                grade = rng.choice([name for name in self.scale.names if name != answers[row].grade])
                answers[row] = replace(answers[row], grade=grade, id="planted")
            listed = find_suspects(
                replace(parent, training=parent.training.model_copy(update={"answers": answers}))
            )
            planted = [one.answer.id == "planted" for one in listed]
            found.append(sum(planted[: len(planted) // 10]) / sum(planted))
        return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument(
        "parts", nargs="+", choices=["rounds", "savings", "claims", "picks", "reasons", "suspects"]
    )
    parser.add_argument("--corpus")
    options = parser.parse_args()
    given = read_corpus(options.data, DataConfig(corpus=options.corpus)).answers
    unseen = [answer for answer in given if answer.split in ("test_ua", "test_uq")]
    bench = Bench(options.model, unseen or given[:1000])
    for part in options.parts:
        print(part, json.dumps(getattr(bench, part)(), default=float), flush=True)
