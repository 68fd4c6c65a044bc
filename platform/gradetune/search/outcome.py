"""Registering a finished study's winner, and what the user is told of it."""

from typing import Any

from ..errors import GradetuneError
from ..evaluation.metrics import METRICS
from ..registry.models import register
from ..registry.packaging import code_version
from ..registry.store import reaching_mlflow, shown, tracking_uri
from ..signals.tagger import Tagger
from .mirror import Mirror
from .study import Study


def register_winner(study: Study, mirror: Mirror) -> dict[str, Any]:
    """Safe to repeat: a winner is registered once."""
    about, winner, trials = study.description, study.winner(), study.trials()
    if winner is None or winner.best is None:
        reasons = dict.fromkeys(trial.reason for trial in trials)
        raise GradetuneError(
            "\n  ".join(["Every trial failed, so nothing was registered.", *list(reasons)[:5]])
        )
    metrics: dict[str, dict[str, Any]] = {}
    for key, value in winner.epochs[winner.best.epoch - 1].metrics.items():
        part, _, metric = key.partition(".")
        metrics.setdefault(part, dict.fromkeys(METRICS))[metric] = value
    metrics |= study.test_scores(winner) or {}
    flat = {
        f"{part}.{m}": scores[m] for part, scores in metrics.items() for m in METRICS if scores[m] is not None
    }
    config = study.job(winner).config
    tags = {
        "tagger_version": Tagger(config.tagger).version,
        "data_fingerprint": about.data_fingerprint,
        "code_version": code_version(),  # of the code that the model carries, even after an upgrade
        "method": config.method,
        "base_model": config.model.name or "",
        "trial": str(winner.number),
    }
    grader = study.delivery(winner) / "grader"
    with reaching_mlflow(f"The finished grader is in {grader}."):
        mirror.tracker.forget()
        run_id = mirror.sync()
        version = register(about.name, f"{about.id}/trial-{winner.number}", run_id, grader, tags)
        best = {f"best.{key}": value for key, value in study.params(winner).items()}
        mirror.sync("FINISHED", tags=tags | best, metrics=flat | {"best_value": winner.best.value})
    outcome = {
        "name": about.name,
        "run_id": run_id,
        "model_uri": f"models:/{about.name}/{version}",
        "version": version,
        "tagger_version": tags["tagger_version"],
        "metrics": metrics,
        "tracking_uri": shown(tracking_uri()),
        "grader_folder": str(grader),
    }
    if about.command == "train":
        return outcome
    return outcome | {
        "study": about.name,
        "study_id": about.id,
        "metric": config.search.metric,
        "best_trial": winner.number,
        "best_params": study.params(winner),
        "best_value": winner.value,
        "trials": [
            {
                "number": trial.number,
                "params": study.params(trial),
                "value": trial.value,
                "state": trial.state,
                "reason": trial.reason or None,
                "baseline": trial.baseline,
                "epochs": len(trial.epochs),
            }
            for trial in trials
        ],
    }
