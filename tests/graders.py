"""Registered graders whose quality is known beforehand, each really trained, in about a second.

In their world an answer's grade follows from how much of the reference it gives, and whether it negates it.
"""

import csv
import random
from dataclasses import replace

from gradetune.cluster.layout import Capacity, Nodes
from gradetune.training.engine import TorchEngine
from gradetune.training.finalize import finalize
from gradetune.training.records import Trial
from gradetune.training.trial import run_trial
from gradetune.tuning.mlflow_sync import MlflowSync
from gradetune.tuning.registration import register_winner
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.space import Space
from gradetune.tuning.study import read_test_answers
from tiny import shared_model, some_answers

WORDS = "water heat light metal plant sound magnet current air ice salt rock seed cloud wire force"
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
    study = request.begin(Capacity([Nodes(2, 0)]))
    space = Space(study.config, study.data().train)
    for number, params in enumerate(trials):
        draws = space.draws(params) if space.outer.keys() == params.keys() else {}
        trial = Trial(number=number, params=params, draws=draws, baseline=number == 0 and len(trials) > 1)
        list(run_trial(study.job(trial.write(study.trial_folder(number))), TorchEngine))
    winner = study.winner()
    job = study.final_job(winner)
    if study.refits:
        Trial(number=winner.number, params=winner.params).write(job.folder)
        list(run_trial(job, TorchEngine))
    winner_folder, test = study.winner_folder(winner), read_test_answers(study.folder)
    finalize(job, winner.best.epoch, winner_folder, test)
    return register_winner(study, MlflowSync())
