"""What a trial costs beyond its training, and a study beside Trainer with Optuna. Run it when idle."""

import argparse
import json
import logging
import os
import sys
import tempfile
import time
from contextlib import redirect_stdout
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import gradetune
from gradetune.config.loading import parse_config, parse_pairs
from gradetune.config.schema import SMALL_ENCODER
from gradetune.data.answers import Corpus
from gradetune.data.formats.delimited import write_csv
from gradetune.data.sources import read_corpus
from gradetune.data.splits import unit_hash
from gradetune.modeling.pretrained import fetch
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.study import Study
from gradetune.tuning.study_data import StudyData

SETTINGS = {
    "model.name": SMALL_ENCODER,
    "model.memory": False,  # the peer has none
    "train.epochs": 3,
    "train.learning_rate": 1.5e-4,
    "train.head_learning_rate": None,
    "data.test_share": 0,
    "data.validation_answer_share": 0.15,
    "search.trials": 12,
    "search.refit": False,
}
OURS = {"model.shared_prefix": True, "train.group_size": 8}


def subset(settings: dict[str, Any], questions: int, path: Path) -> Path:
    config = parse_config(settings)
    answers = [a for a in read_corpus(config.data.source or "", config.data).answers if a.split == "train"]
    kept = sorted({a.question_key for a in answers}, key=lambda key: unit_hash("subset", key))[:questions]
    table = Corpus.of("subset", [a for a in answers if a.question_key in kept]).table
    with path.open("w", encoding="utf-8", newline="") as output:
        write_csv(output, (table.columns, *table.rows), escape_formulas=False)
    return path


def ours(name: str, data: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """From the call to the registered model, Ray's start included."""
    began = time.perf_counter()
    outcome = gradetune.tune(data=data, name=name, settings=settings)
    seconds, study = time.perf_counter() - began, Study.latest(name, "tune", None)
    trials = study.trials()
    ends = [Path(str(study.trial_folder(trial.number)), "trial.json").stat().st_mtime for trial in trials]
    # From one trial's end to the next one's, less its steps. Validation and export count as cost.
    costs = [
        end - before - sum(epoch.seconds for epoch in trial.epochs)
        for trial, (before, end) in zip(trials[1:], pairwise(ends), strict=True)
    ]
    return {
        "seconds": seconds,
        "best_validation_accuracy": outcome["best_value"],
        "epochs": sum(len(trial.epochs) for trial in trials),
        "seconds_in_steps": sum(epoch.seconds for trial in trials for epoch in trial.epochs),
        "seconds_per_trial_beyond_steps": {"median": median(costs), "most": max(costs)},
        "epochs_and_cost_by_trial": [
            (len(trial.epochs), round(cost, 2)) for trial, cost in zip(trials[1:], costs, strict=True)
        ],
    }


def theirs(data: Path, settings: dict[str, Any]) -> dict[str, Any]:
    began = time.perf_counter()
    import peers

    config = StudyRequest("tune", None, data, None, settings).config
    found = peers.search(fetch(config.model.name or ""), StudyData.read(config).training, config)
    return {"seconds": time.perf_counter() - began} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "settings", nargs="*", metavar="KEY=VALUE", help="Such as data.source=semeval-5way.zip."
    )
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--parts", nargs="+", default=["gradetune", "ray-train", "trainer"])
    options = parser.parse_args()
    logging.basicConfig()
    given = {"data.source": "scientsbank", "data.corpus": "scientsbank"} | parse_pairs(options.settings)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GRADETUNE_HOME"] = scratch
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        data = subset(given, options.questions, Path(scratch, "subset.csv"))
        settings = SETTINGS | {key: value for key, value in given.items() if not key.startswith("data.")}
        on_workers = {"cluster.workers": 2, "search.trials": 3, "train.epochs": 1, "search.baseline": False}
        for part in options.parts:
            with redirect_stdout(sys.stderr):
                if part == "trainer":
                    found = theirs(data, settings)
                else:
                    found = ours(part, data, settings | OURS | (on_workers if part == "ray-train" else {}))
            print(json.dumps({part: found}), flush=True)
