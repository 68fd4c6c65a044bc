"""Whether DiffCL helps a causal model on 300 answers, once λ, τ and the thresholds are tuned.

    python benchmarks/contrastive.py semeval-5way.zip data.corpus=beetle

The sweep is stored in --folder, and resumes, also with more --seeds. Its result decides a default, so no test
split is read: all its answers are drawn from the training split.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gradetune
from gradetune.config.loading import Settings, parse_config, parse_pairs
from gradetune.config.presets import DEFAULT_SPACES
from gradetune.data.answers import Answer
from gradetune.data.sources import read_corpus
from gradetune.data.splits import unit_hash
from gradetune.evaluation.comparison import Paired
from gradetune.evaluation.metrics import compute
from gradetune.evaluation.predictions import Predictions
from gradetune.sweeps.record import Run, Sweep
from gradetune.tuning.study import read_test_answers
from quality import keep_studies_in, shuffled, written

NAME, TRAINING, VALIDATION, HELD_OUT = "contrastive", 300, 300, 500
METRICS = ("accuracy", "macro_f1", "qwk")
SPACE = {
    key: own.model_dump() for key, own in DEFAULT_SPACES["diffcl"].items() if not key.startswith("nssc.")
}
SWEEP: Settings = {
    "model.name": "HuggingFaceTB/SmolLM2-135M",
    "tagger.reference": "closest",
    "train.group_size": 1,
    "train.epochs": 3,
    "train.learning_rate": 2e-4,
    "train.head_learning_rate": 1e-3,
    "defence.enabled": False,
    "grade.guarantee": False,
    "cluster.cpus_per_worker": 1,
    "sweep.variants": {"CE": {"loss.lambda": 0}, "DiffCL": {"search.trials": 12, "search.space": SPACE}},
}


def drawn(answers: Sequence[Answer]) -> list[Answer]:
    """A third of the questions give no training answer. Of those, a third validate and the rest test."""
    questions = sorted({a.question_key for a in answers}, key=unit_hash)
    validating, testing = set(questions[::9]), set(questions[3::9] + questions[6::9])
    mixed = shuffled(answers)
    seen = [a for a in mixed if a.question_key not in validating | testing]
    validation = seen[TRAINING:][: VALIDATION // 2]
    validation += [a for a in mixed if a.question_key in validating][: VALIDATION // 2]
    splits = {
        "train": seen[:TRAINING],
        "validation": validation,
        "test_ua": seen[TRAINING + VALIDATION // 2 :][:HELD_OUT],
        "test_uq": [a for a in mixed if a.question_key in testing][:HELD_OUT],
    }
    return [replace(a, split=split) for split, own in splits.items() for a in own]


def run(source: str, given: Settings, seeds: int, folder: Path) -> dict[str, Any]:
    reading = {k: v for k, v in given.items() if k.startswith("data.")}
    answers = [a for a in read_corpus(source, parse_config(reading).data).answers if a.split == "train"]
    data = written(drawn(answers), folder)
    own = {key: value for key, value in given.items() if key not in reading}
    has_begun = bool((Sweep.folders(None) / NAME).names())
    config = SWEEP | {"sweep.seeds": list(range(seeds))}
    return gradetune.sweep(config, data=data, name=NAME, settings=own, resume=has_begun)


def held_out(sweep: Sweep, run: Run) -> Predictions:
    study = sweep.study(run)
    record = study.recorded_grades(study.winner())
    return Predictions.of(read_test_answers(study.folder), record.test, study.data().scale)


def show(sweep: Sweep) -> None:
    """The sweep's report has each split alone. Together they give the narrowest interval."""
    seeds = [
        s
        for s in sweep.description.settings.seeds
        if {sweep.state(Run(c, s)) for c in (0, 1)} == {"complete"}
    ]
    if len(seeds) < 2:
        raise SystemExit("An interval needs two finished seeds of each variant.")
    print(f"Of {len(seeds)} seeds:")
    graded = [[held_out(sweep, Run(cell, seed)) for seed in seeds] for cell in (0, 1)]
    first = graded[0][0]
    print(
        "| answers | number | metric | CE | DiffCL | difference (95%) | seeds ahead |\n" + "| --- " * 7 + "|"
    )
    for name, rows in {"all": np.arange(len(first)), **dict(first.splits()), **first.slices}.items():
        part = first[rows]
        tallies = np.array(
            [[part.truth.tally(g[rows].given.levels, part.questions) for g in c] for c in graded]
        )
        paired = Paired(*tallies, np.bincount(part.questions).astype(float))
        for metric in METRICS:
            found = paired.difference(metric)
            scores = [f"{own.mean():.3f} ± {own.std(ddof=1):.3f}" for own in compute(metric, tallies.sum(2))]
            lead = "{:+.3f} ({:+.3f} to {:+.3f})".format(found["difference"], *found["interval"])
            ahead = sum(difference > 0 for difference in found["by_seed"])
            print(f"| {name} | {len(part)} | {metric} | {' | '.join(scores)} | {lead} | {ahead} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=6, help="How many, for each variant.")
    parser.add_argument("--folder", type=Path, default=Path("build/contrastive"))
    options = parser.parse_args()
    keep_studies_in(options.folder)
    summary = run(options.data, parse_pairs(options.settings), options.seeds, options.folder)
    print(f"Tuned: {summary['cells'][1]['best_params']}\nReport: {summary['report']}")
    show(Sweep.latest(NAME, "sweep", None))
