"""Whether ASHA would stop a study's eventual winner, replayed on the curves of a study that pruned nothing.

    python benchmarks/pruning.py semeval-5way.zip data.corpus=beetle

The study is stored in --folder, and resumes. No test split is read.
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import mean
from types import SimpleNamespace

import gradetune
from gradetune.config.loading import Settings, parse_config, parse_pairs, with_overrides
from gradetune.config.presets import DEFAULT_SPACES, backbones, space_on_cpus
from gradetune.config.schema import SMALL_ENCODER, Config
from gradetune.data.sources import read_corpus
from gradetune.evaluation.metrics import sign
from gradetune.tuning.pruner import asha_for
from gradetune.tuning.study import Study
from gradetune.tuning.trainable import BEST, Result, results
from quality import keep_studies_in, shuffled, written

Curve = list[Result]
NAME, TRAINING, VALIDATION, ORDERS = "pruning", 300, 400, 1000
UNPRUNED: Settings = {
    "model.name": SMALL_ENCODER,
    "model.shared_prefix": True,
    "model.memory": True,
    "data.test_share": 0,
    "defence.enabled": False,
    "search.trials": 20,
    "search.prune": False,
    "search.baseline": False,
    "search.refit": False,
    "search.concurrency": 2,
    "cluster.cpus_per_worker": 1,
}


def record(source: str, given: Settings, folder: Path) -> Study:
    """The space is the default search's, less what chooses among models and layouts."""
    config = parse_config(given)
    answers = shuffled([a for a in read_corpus(source, config.data).answers if a.split == "train"])
    held_out = [replace(a, split="validation") for a in answers[TRAINING : TRAINING + VALIDATION]]
    data = written([*answers[:TRAINING], *held_out], folder)
    default = DEFAULT_SPACES["diffcl"] | space_on_cpus(backbones(config))
    space = {
        key: own.model_dump()
        for key, own in default.items()
        if key.startswith(("loss.", "tagger.", "train."))
    }
    own = {key: value for key, value in given.items() if not key.startswith("data.")}
    has_begun = bool((Study.folders(None) / NAME).names())
    settings = UNPRUNED | {"search.space": space} | own
    gradetune.tune(data=data, name=NAME, settings=settings, resume=has_begun)
    return Study.latest(NAME, "tune", None)


def pruned(curves: Sequence[Curve], config: Config) -> Iterator[Curve]:
    """What is left of each, if the trials run one at a time in this order."""
    asha = asha_for(config)
    for number, curve in enumerate(curves):
        trial, kept = SimpleNamespace(trial_id=str(number)), []
        asha.on_trial_add(None, trial)
        for result in curve:
            kept.append(result)
            if asha.on_trial_result(None, trial, result) == asha.STOP:
                break
        yield kept


def within(curves: Sequence[Curve], epochs: int) -> Iterator[Curve]:
    """What the same number of epochs buys with no pruning."""
    for curve in curves:
        if epochs > 0:
            yield curve[:epochs]
        epochs -= len(curve)


def replay(curves: Sequence[Curve], config: Config) -> list[float]:
    def best(among: Sequence[Curve]) -> float:
        return max(sign(config.search.metric) * curve[-1][BEST] for curve in among)

    draws, rows = random.Random(0), []
    for _ in range(ORDERS):
        order = draws.sample(curves, len(curves))
        left = list(pruned(order, config))
        epochs, loss = sum(map(len, left)), best(curves) - best(left)
        unpruned = best(curves) - best(list(within(order, epochs)))
        rows.append((epochs / sum(map(len, curves)), loss > 0, loss, unpruned))
    return [mean(column) for column in zip(*rows, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--folder", type=Path, default=Path("build/pruning"))
    options = parser.parse_args()
    keep_studies_in(options.folder)
    study = record(options.data, parse_pairs(options.settings), options.folder)
    curves = [results(t, study.config.search.metric) for t in study.trials() if t.state == "complete"]
    print("Scores:", " ".join(f"{score:.3f}" for score in sorted(curve[-1][BEST] for curve in curves)))
    print("| grace epochs | reduction factor | epochs run | best score missed | score lost | lost unpruned |")
    print("| --- " * 6 + "|")
    for grace, factor in product((1, 2), (2, 3)):
        config = with_overrides(
            study.config, {"search.grace_epochs": grace, "search.reduction_factor": factor}
        )
        print(
            "| {} | {} | {:.0%} | {:.0%} | {:.4f} | {:.4f} |".format(grace, factor, *replay(curves, config))
        )
