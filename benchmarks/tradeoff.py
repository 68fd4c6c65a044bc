"""Validation accuracy against training time, over attention modes, group sizes and batch sizes.

Each run has one thread and is timed in CPU seconds, so several can share a machine. No test split is read.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from gradetune.cluster.process import prepare_process
from gradetune.config.loading import build, gather, parse_pairs
from gradetune.data.sources import read_corpus
from gradetune.data.splits import separate
from gradetune.storage import Folder
from gradetune.training.records import Job, Trial, write_training_data

KEYS = ("model.shared_prefix", "train.group_size", "train.batch_size", "train.epochs")
VARIANTS = (
    (False, 1, 16, 2),
    (False, 4, 16, 2),
    (True, 4, 16, 2),
    (True, 8, 16, 2),
    (True, 8, 32, 2),
    (True, 4, 16, 4),
    (True, 2, 16, 2),
)


def measure(settings: dict[str, Any]) -> dict[str, Any]:
    config = build(settings)
    prepare_process(config.cluster)
    from gradetune.training.engine import TorchEngine
    from gradetune.training.trial import run_trial

    data, _ = separate(read_corpus(config.data.source or "", config.data).answers, config.data)
    with tempfile.TemporaryDirectory() as scratch:
        study = Folder.at(scratch)
        write_training_data(study, data)
        Trial(number=0).write(study / "trial")
        began = time.process_time()
        *_, trial = run_trial(Job(config, study, study / "trial", exports=False), TorchEngine)
    assert trial.best is not None
    scores = trial.epochs[trial.best.epoch - 1].metrics
    return (
        {key: settings[key] for key in (*KEYS, "train.seed")}
        | {"cpu_seconds": round(time.process_time() - began), "validation_size": len(data.validation)}
        | {key: round(value, 4) for key, value in scores.items() if key.endswith(".accuracy")}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    common = gather(arguments.config, parse_pairs(arguments.settings))
    runs = [
        common | dict(zip(KEYS, variant, strict=True)) | {"train.seed": seed}
        for seed, variant in product(range(arguments.seeds), VARIANTS)
    ]
    with ProcessPoolExecutor(arguments.processes, get_context("spawn")) as pool:
        for row in pool.map(measure, runs):
            print(json.dumps(row), flush=True)
