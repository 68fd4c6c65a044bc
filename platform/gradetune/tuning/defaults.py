"""The default search space, and the settings that a study takes unless the user sets them.

docs/accuracy.md and docs/performance.md have the measurements.
"""

from collections.abc import Collection

from ..config.loading import Settings
from ..config.schema import SMALL_ENCODER
from ..config.search import Dimension
from .space import COEFFICIENTS, THRESHOLDS

DEFAULT_SPACES = {
    "diffcl": {
        "loss.lambda": Dimension(low=0.0, high=1.5),
        "loss.tau": Dimension(low=0.03, high=1.0, log=True),
        THRESHOLDS: Dimension(quantiles=4),
        "nssc.alpha": Dimension(low=0.6, high=1.1),
        "nssc.beta": Dimension(low=0.0, high=0.5),
        "nssc.gamma": Dimension(low=0.0, high=0.6),
    },
    "nssc": {
        **dict.fromkeys(COEFFICIENTS, Dimension(low=0.0, high=1.0)),
        "nssc.consistency": Dimension(choices=("soft", "binary")),
        "nssc.similarity": Dimension(choices=("plain", "weighted")),
        "nssc.question_weight": Dimension(choices=(1.0, 0.3, 0.15)),
    },
}
"""The default search space of each method. `search.space` replaces it."""

ON_GPUS: Settings = {"data.source": "scientsbank", "model.name": "Qwen/Qwen3-0.6B", "search.trials": 24}
ON_CPUS: Settings = {"data.source": "sample", "model.name": SMALL_ENCODER, "search.trials": 4}
NSSC_TRIALS = 40

_AS_ENTAILMENT: Settings = {"prompt.answer_first": True, "model.pooling": "first"}
_MEASURED: dict[str, tuple[float, float, Settings]] = {
    SMALL_ENCODER: (1.5e-4, 2e-3, {"model.shared_prefix": True}),
    "cross-encoder/nli-deberta-v3-xsmall": (1e-4, 1e-3, _AS_ENTAILMENT),
    "cross-encoder/nli-deberta-v3-base": (7e-5, 1e-3, _AS_ENTAILMENT),
}
"""The backbone's learning rate, the head's, and how the input is laid out."""
_ABOUT_LAYOUT = {"model.shared_prefix", "train.group_size", "model.pooling", "prompt.answer_first"}
"""These depend on each other, so a user who sets or searches one gets no default for any."""


def for_model(name: str | None, given: Collection[str], searched: Collection[str]) -> Settings:
    if name not in _MEASURED:
        return {}
    rate, head_rate, layout = _MEASURED[name]
    own: Settings = {"train.learning_rate": rate, "train.head_learning_rate": head_rate, "model.memory": True}
    if _ABOUT_LAYOUT.isdisjoint([*given, *searched]):
        own |= layout
    return {key: value for key, value in own.items() if key not in given}
