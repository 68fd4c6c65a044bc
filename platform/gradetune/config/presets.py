"""Named presets: the default search spaces, and what a study takes for its kind, hardware, scale or model.

A setting that none of these names has its schema's default. docs/accuracy.md has the measurements.
"""

from collections.abc import Collection
from typing import NamedTuple

from .loading import Settings
from .network import MULTILINGUAL_ENCODER, SMALL_ENCODER
from .schema import Config
from .search import COEFFICIENTS, ENTAILMENT_MODELS, THRESHOLDS, Dimension

MADE_UP_SHARE = 0.15
UNNARROWED: Settings = {"defence.made_up_share": MADE_UP_SHARE}
"""A study of one model trains on the real answers alone, as the paper's did."""
STACKING: Settings = UNNARROWED | {
    "search.stack": True,
    "tagger.reference": "closest",
    "train.precision": "fastest",
}
BESIDE_A_STACK: Settings = {"search.average": 3, "head.trials": 384}
POINTS: Settings = {"search.metric": "qwk", "search.cut_points": True, "loss.ordinal": 1.0}
"""Points are numbers, so a near miss is better than a far one."""

_NSSC_LAYER = {
    "nssc.alpha": Dimension(low=0.6, high=1.1),
    "nssc.beta": Dimension(low=0.0, high=0.5),
    "nssc.gamma": Dimension(low=0.0, high=0.6),
}
DEFAULT_SPACES = {
    "diffcl": {
        "loss.lambda": Dimension(low=0.0, high=1.5),
        "loss.tau": Dimension(low=0.03, high=1.0, log=True),
        THRESHOLDS: Dimension(quantiles=4),
        **_NSSC_LAYER,
    },
    "stack": _NSSC_LAYER,
    "nssc": {
        **dict.fromkeys(COEFFICIENTS, Dimension(low=0.0, high=1.0)),
        "nssc.consistency": Dimension(choices=("soft", "binary")),
        "nssc.similarity": Dimension(choices=("plain", "weighted")),
        "nssc.question_weight": Dimension(choices=(1.0, 0.3, 0.15)),
    },
}
"""The default search space of each method. `search.space` replaces it."""

_BASE, _XSMALL, _ = ENTAILMENT_MODELS
_XNLI, _XLM_R = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli", "FacebookAI/xlm-roberta-base"


class Backbones(NamedTuple):
    """The models that a study on CPUs starts from."""

    small: str
    """Of the paper's setting, and of NSSC."""
    frozen: tuple[str, ...]
    recipes: dict[str, int]
    """Fine-tuned first, each with so many layers frozen."""


_OF_ENGLISH = Backbones(SMALL_ENCODER, ENTAILMENT_MODELS, {_XSMALL: 0, _BASE: 6})
_MULTILINGUAL = Backbones(
    MULTILINGUAL_ENCODER, (_XNLI, MULTILINGUAL_ENCODER), {MULTILINGUAL_ENCODER: 0, _XLM_R: 6}
)


def backbones(config: Config) -> Backbones:
    return _OF_ENGLISH if config.tagger.languages == ("en",) else _MULTILINGUAL


WITH_HEADS = {
    "head.input_dropout": Dimension(low=0.0, high=0.7),
    "head.weight_decay": Dimension(low=0.03, high=10.0, log=True),
    "loss.nce": Dimension(choices=(True, False)),
    "loss.distance": Dimension(choices=(True, False), when={"loss.nce": True}),
    "loss.sum_outside": Dimension(choices=(False, True), when={"loss.nce": True}),
    "loss.tau": DEFAULT_SPACES["diffcl"]["loss.tau"].model_copy(update={"when": {"loss.nce": True}}),
}
"""What the default study adds to DiffCL's space."""
_ANY_HARDWARE = {
    "train.epochs": Dimension(low=2, high=6),
    "defence.made_up_share": Dimension(choices=(MADE_UP_SHARE, 0.05, 0.3)),
    "prompt.max_question_tokens": Dimension(choices=(None, 32, 0)),
}


def space_on_cpus(models: Backbones) -> dict[str, Dimension]:
    """What the default search adds to DiffCL's space, unless the user has chosen the model or its prompt."""
    return _ANY_HARDWARE | {
        "model.name": Dimension(choices=tuple(dict.fromkeys((models.small, *models.recipes)))),
        "train.learning_rate": Dimension(low=3e-5, high=2e-4, log=True),
        "train.head_learning_rate": Dimension(low=3e-4, high=3e-3, log=True),
        "model.frozen_layers": Dimension(choices=(0, 4, 8), when={"model.name": [*models.recipes]}),
        "prompt.answer_first": Dimension(choices=(False, True)),
        "model.pooling": Dimension(choices=("mean", "first")),
    }


SPACE_ON_GPUS = _ANY_HARDWARE | {
    "train.learning_rate": Dimension(low=1e-5, high=1e-4, log=True),
    "model.frozen_layers": Dimension(choices=(0, 7, 14)),
}

ON_GPUS: Settings = {"data.source": "scientsbank", "model.name": "Qwen/Qwen3-0.6B", "search.trials": 24}
_LARGER = {"Qwen/Qwen3-1.7B": 1, "Qwen/Qwen3-4B": 2, "Qwen/Qwen3-8B": 4}
"""Each with the fewest GPUs on which the default study tries it."""
_TRIALS_FOR_A_GPU, _MOST_TRIALS = 16, 512


def larger_models(gpus: int) -> list[str]:
    return [model for model, fewest in _LARGER.items() if gpus >= fewest]


def trials_on(gpus: int) -> int:
    """Enough for several waves, so that most draws can learn from trials that have ended."""
    return min(max(_TRIALS_FOR_A_GPU * gpus, int(ON_GPUS["search.trials"])), _MOST_TRIALS)


ON_CPUS: Settings = {"data.source": "sample", "model.name": SMALL_ENCODER, "search.trials": 4}
NSSC_TRIALS = 40

_AS_ENTAILMENT: Settings = {"prompt.answer_first": True, "model.pooling": "first"}
_MEASURED: dict[str, tuple[float, float, Settings]] = {
    SMALL_ENCODER: (1.5e-4, 2e-3, {"model.shared_prefix": True}),
    "cross-encoder/nli-deberta-v3-xsmall": (1e-4, 1e-3, _AS_ENTAILMENT),
    "cross-encoder/nli-deberta-v3-base": (7e-5, 1e-3, _AS_ENTAILMENT),
    MULTILINGUAL_ENCODER: (1e-4, 2e-3, {"model.shared_prefix": True}),
    _XLM_R: (5e-5, 1e-3, {}),
}
"""The backbone's learning rate, the head's, and how the input is laid out. The multilingual models' are
estimates from the English models of their size."""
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


def recipe(model: str, frozen: int) -> Settings:
    """A network that the default search on CPUs tries before it draws any."""
    own = {"model.name": model, "train.epochs": 3, "model.frozen_layers": frozen, "loss.lambda": 0.0}
    return own | for_model(model, (), ()) | {"prompt.max_question_tokens": 0}
