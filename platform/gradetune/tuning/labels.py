"""Short names for settings, models and trials, wherever they are shown."""

from pathlib import PurePath
from typing import Any

from ..config.loading import with_overrides
from ..config.schema import Config
from ..members import LEARNERS
from ..training.records import Trial
from .study import Study


def brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(brief, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def model_label(config: Config) -> str:
    """Without the folders above a local model, which say nothing to whoever gets the grader."""
    model = PurePath(config.model.name or "")
    return model.name if model.is_absolute() else str(model)


def described(study: Study, trial: Trial) -> str:
    own = {key: value for key, value in trial.params.items() if key == "model.name"}
    return LEARNERS[trial.member].label(with_overrides(study.config, own) if own else study.config)
