"""Validation accuracy against training time, over attention modes, groups, batch sizes and epochs.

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
from statistics import mean
from typing import Any

from gradetune.cluster.worker import prepare_process
from gradetune.config.loading import merge_settings, parse_config, parse_pairs
from gradetune.data.sources import read_corpus
from gradetune.data.splits import separate
from gradetune.storage import Folder
from gradetune.training.records import Job, Trial, write_training_data

SHARED = "model.shared_prefix=true"
VARIANTS = {
    "full": "model.shared_prefix=false train.group_size=1",
    "groups-4": f"{SHARED} train.group_size=4 train.mix_grades=false",
    "groups-8": f"{SHARED} train.group_size=8 train.mix_grades=false",
    "mixed-4": f"{SHARED} train.group_size=4 train.mix_grades=true",
    "mixed-8": f"{SHARED} train.group_size=8 train.mix_grades=true",
    "batch-32": f"{SHARED} train.group_size=8 train.mix_grades=true train.batch_size=32",
    "longer": f"{SHARED} train.group_size=4 train.mix_grades=true train.epochs=4",
}
COLUMNS = (
    "validation.accuracy",
    "validation_answers.accuracy",
    "validation_questions.accuracy",
    "validation.log_loss",
)


def measure(variant: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The last epoch's scores: the best epoch's would favour runs with more epochs to choose from."""
    config = parse_config(settings)
    prepare_process(config.cluster)
    from gradetune.fitting.trial import run_trial
    from gradetune.training.engine import TorchEngine

    data, _ = separate(read_corpus(config.data.source or "", config.data).answers, config.data)
    with tempfile.TemporaryDirectory() as scratch:
        study = Folder.at(scratch)
        write_training_data(study, data)
        Trial(number=0).write(study / "trial")
        began = time.process_time()
        *_, trial = run_trial(Job(config, study, study / "trial", "network", exports=False), TorchEngine)
    return {
        "variant": variant,
        "settings": settings,
        "cpu_seconds": time.process_time() - began,
        "validation_answers": len(data.validation),
        "metrics": trial.epochs[-1].metrics,
    }


def line(runs: list[dict[str, Any]]) -> str:
    cells = [
        runs[0]["variant"],
        f"{mean(run['cpu_seconds'] for run in runs):.0f}",
        *(f"{mean(run['metrics'][column] for run in runs):.3f}" for column in COLUMNS),
        " ".join(f"{run['metrics'][COLUMNS[0]]:.3f}" for run in runs),
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument(
        "--variants",
        nargs="+",
        default=list(VARIANTS),
        help=f"Of {', '.join(VARIANTS)}, or your own as 'KEY=VALUE KEY=VALUE'.",
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--output", type=Path, default=Path("build/tradeoff.jsonl"), help="Is added to.")
    options = parser.parse_args()
    common = merge_settings(options.config, {"train.epochs": 2} | parse_pairs(options.settings))
    jobs = [
        (variant, common | parse_pairs(VARIANTS.get(variant, variant).split()) | {"train.seed": seed})
        for seed, variant in product(options.seeds, options.variants)
    ]
    options.output.parent.mkdir(parents=True, exist_ok=True)
    runs = []
    with (
        ProcessPoolExecutor(options.processes, get_context("spawn")) as pool,
        options.output.open("a") as log,
    ):
        for run in pool.map(measure, *zip(*jobs, strict=True)):
            runs.append(run)
            print(json.dumps(run), file=log, flush=True)
    print(f"| variant | CPU seconds | {' | '.join(COLUMNS)} | accuracy by seed |\n{'| --- ' * 7}|")
    for variant in options.variants:
        print(line([run for run in runs if run["variant"] == variant]))
