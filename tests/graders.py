"""Registered graders whose quality is known beforehand, each really trained, in about a second.

In their world an answer's grade follows from how much of the reference it gives, and whether it negates it.
"""

import csv
import random
from dataclasses import replace
from itertools import product

from gradetune import Answer
from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.loading import with_overrides
from gradetune.training.records import Trial
from gradetune.tuning.mlflow_sync import MlflowSync
from gradetune.tuning.registration import register_winner
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.searcher import StudySearcher
from gradetune.tuning.space import Space
from gradetune.tuning.trainable import perform
from tiny import shared_model, some_answers

LAPTOP = Capacity([Nodes(2, 0)])
WORDS = "water heat light metal plant sound magnet current air ice salt rock seed cloud wire force"
HINTED = {"data.levels": ["poor", "fair", "good", "best"], "train.epochs": 3, "train.learning_rate": 5e-3}
UNDEFENDED = {"defence.enabled": False, "gate.max_fooled": 1}


def world(questions=12, each=10, seed=0):
    """Answers of the 3-way scale. The last four to each question are its test split."""
    rng, answers, template = random.Random(seed), [], some_answers(1)[0]
    for question in range(questions):
        concepts = random.Random(question).sample(WORDS.split(), 5)
        others = [word for word in WORDS.split() if word not in concepts]
        for n in range(each):
            grade = ("correct", "contradictory", "incorrect")[(n + question) % 3]
            said = rng.sample(others if grade == "incorrect" else concepts, 5)
            answers.append(
                replace(
                    template,
                    id=f"student-{question}-{n}",
                    question_id=f"q{question}",
                    question=f"What goes with number {question}?",
                    reference_answer=f"It is {' '.join(concepts)}",
                    student_answer=f"it is {'not ' * (grade == 'contradictory')}{' '.join(said)} {seed}{n}",
                    grade=grade,
                    split="test" if n >= each - 4 else "train",
                )
            )
    return answers


def two_hints(questions=12, each=24):
    """A grade has two bits: whether the question is a hard one, and whether the answer is in capitals.

    A stack and an uncased model cannot see capitals, and a network with no question cannot see the other.
    """
    rng, answers = random.Random(0), []
    for question, n in product(range(questions), range(each)):
        text, is_hard, is_loud = " ".join(rng.sample(WORDS.split(), 3)), question % 2, n % 2
        asked = f"Is number {question} {'hot' if is_hard else 'cold'} {'metal' if is_hard else 'water'}?"
        grade, split = (
            HINTED["data.levels"][2 * is_loud + is_hard],
            "test" if n < 4 else "validation" if n < 10 else "train",
        )
        answers.append(
            Answer(asked, "It is.", text.upper() if is_loud else text, grade, (), "", f"h{question}", split)
        )
    return answers


def saved(answers, path, **more):
    """As a CSV file, with `more` columns."""
    columns = ("id", "question_id", "split", "question", "reference_answer", "student_answer", "grade")
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [
            [*(getattr(a, c) for c in columns), *cells]
            for a, *cells in zip(answers, *more.values(), strict=True)
        ]
        csv.writer(file).writerows([[*columns, *more], *rows])
    return path


def nssc(alpha=0.0, beta=1.0, gamma=0.5, **more):
    """The defaults grade the world perfectly. With no γ, negation is missed. Nothing defends it."""
    coefficients = {"nssc.alpha": alpha, "nssc.beta": beta, "nssc.gamma": gamma}
    return {"method": "nssc", "model.name": str(shared_model("bert"))} | UNDEFENDED | coefficients | more


def trained(name, data, settings, trials=({},)):
    """A study's own steps, from the request to the registered version, in this process and without Ray.

    `trials` are each trial's params. Of several, the first is the paper's setting.
    """
    request = StudyRequest("tune" if len(trials) > 1 else "train", None, data, name, settings)
    study = request.begin(LAPTOP)
    space = Space(study.config, study.data().train)
    for number, params in enumerate(trials if len(trials) > 1 else ()):
        draws = space.draws(params) if space.outer.keys() == params.keys() else {}
        Trial(number=number, params=params, draws=draws, baseline=number == 0).write(
            study.trial_folder(number)
        )
    if len(trials) > 1:
        study.change(config=with_overrides(study.config, {"search.trials": len(trials)}))
        study.save()
    return finished(study)


def tuned(name, data, settings):
    """`gradetune.tune`, likewise."""
    return finished(StudyRequest("tune", None, data, name, settings).begin(LAPTOP))


def finished(study):
    """Run the study's tasks one after another, as Ray Tune's actor would, and register its grader."""
    study.reopen()
    searcher = StudySearcher(study, LAPTOP)
    while isinstance(suggested := searcher.suggest("task"), dict):
        *_, result = perform(suggested["task"])
        searcher.on_trial_complete("task", result)
    if searcher.failure:
        raise searcher.failure
    return register_winner(study, MlflowSync())
