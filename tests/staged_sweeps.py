"""Sweeps whose runs are written by the test, with results that it chooses. No Ray, and nothing trains."""

import csv

import numpy as np

from gradetune.cluster.layout import Capacity, Nodes
from gradetune.evaluation.predictions import Prediction
from gradetune.evaluation.recorded_grades import RecordedGrades
from gradetune.modeling.calibration import Calibration
from gradetune.sweeps.request import SweepRequest
from gradetune.training.records import Epoch, Fit
from gradetune.tuning.study import read_test_answers
from scaled import scaled_models
from studies import COLUMNS
from tiny import SCALE

LAPTOP = Capacity([Nodes(2, 0)])


def begun_sweep(folder, sweep, base=None, capacity=LAPTOP):
    """Over the three sizes, on 30 questions with 2 answers to train, 10 to validate and 10 to test."""
    with (folder / "answers.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for q in range(30):
            for n, split in enumerate(["train"] * 2 + ["validation", "test"] * 10):
                writer.writerow([q, split, f"Why {q}?", "Heat.", f"Because {n}.", SCALE.names[(q + n) % 5]])
    config = {"data.source": str(folder / "answers.csv"), "sweep": {"models": scaled_models()} | sweep}
    return SweepRequest(config | (base or {}), None, "staged", None).begin(capacity)


def finish(study, job, validation=0.5, test=0.5, seconds=1.0):
    """Complete and deliver a trial. Each answer is right with the given chance, on its own."""
    random = np.random.default_rng(list(str(job.folder).rpartition("/runs/")[2].encode()))

    def levels(answers, chance):
        return [(SCALE.level(answer) + (random.random() >= chance)) % 5 for answer in answers]

    predictions = levels(study.data().validation, validation)
    best = Fit(
        epoch=1, value=validation, coefficients=(1, 0, 0), calibration=Calibration(), predictions=predictions
    )
    epoch = Epoch(number=1, losses={"loss": 1}, value=validation, seconds=seconds)
    trial = job.trial().write(job.folder, state="complete", best=best, epochs=(epoch,))
    predictions = [Prediction(SCALE.names[level]) for level in levels(read_test_answers(study.folder), test)]
    RecordedGrades(test=predictions, probes=(), probe_marks=(), seconds=3).write(job.folder)
    (job.folder / "workers").write("0000.json", {"gpus": 2, "cpus": 1})
    study.winner_folder(trial).write("scores.json", {})
