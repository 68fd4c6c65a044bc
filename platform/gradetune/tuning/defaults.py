"""The default search space, and the settings that a study takes unless the user sets them.

docs/stack.md, docs/accuracy.md and docs/performance.md have the measurements.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ..config.loading import Settings
from ..config.network import MULTILINGUAL_ENCODER, PAPER_LAMBDA
from ..config.schema import SMALL_ENCODER, Config
from ..config.search import ENTAILMENT_MODELS, Dimension
from ..data.answers import ENGLISH
from ..data.splits import TrainingData
from ..training.validation import Validation
from .space import COEFFICIENTS, THRESHOLDS

SAFEGUARDS: Settings = {"defence.enabled": True, "grade.guarantee": True, "gate.max_fooled": 0.25}
MADE_UP_SHARE = 0.15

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
    return _OF_ENGLISH if config.tagger.languages == (ENGLISH,) else _MULTILINGUAL


_WITH_ZERO = {"loss.lambda": Dimension(choices=(0.0, 0.1, 0.3, PAPER_LAMBDA, 1.0, 1.5))}
_ANY_HARDWARE = {
    "train.epochs": Dimension(low=2, high=6),
    "defence.made_up_share": Dimension(choices=(MADE_UP_SHARE, 0.05, 0.3)),
    "prompt.max_question_tokens": Dimension(choices=(None, 32, 0)),
}


def _space_on_cpus(models: Backbones) -> dict[str, Dimension]:
    """What the default search adds to DiffCL's space, unless the user has chosen the model or its prompt."""
    return _ANY_HARDWARE | {
        "model.name": Dimension(choices=tuple(dict.fromkeys((models.small, *models.recipes)))),
        "train.learning_rate": Dimension(low=3e-5, high=2e-4, log=True),
        "train.head_learning_rate": Dimension(low=3e-4, high=3e-3, log=True),
        "model.frozen_layers": Dimension(choices=(0, 4, 8), when={"model.name": [*models.recipes]}),
        "prompt.answer_first": Dimension(choices=(False, True)),
        "model.pooling": Dimension(choices=("mean", "first")),
    }


_SPACE_ON_GPUS = _ANY_HARDWARE | {
    "train.learning_rate": Dimension(low=1e-5, high=1e-4, log=True),
    "model.frozen_layers": Dimension(choices=(0, 7, 14)),
}

ON_GPUS: Settings = {"data.source": "scientsbank", "model.name": "Qwen/Qwen3-0.6B", "search.trials": 24}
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


def for_scale(config: Config, data: TrainingData) -> Settings:
    """Points are numbers, so a near miss is better than a far one."""
    if not data.scale.numeric or config.method == "nssc":
        return {}
    validation = Validation(data, config.search)
    has_qwk = len(set(validation.truth.values[validation.counted])) > 1
    return {"search.metric": "qwk" if has_qwk else "rmse", "search.cut_points": True, "loss.ordinal": 1.0}


_OWN_NETWORK = ("model.", "prompt.", "search.first_trials")
_OWN_SEARCH = (
    *_OWN_NETWORK,
    "method",
    "loss.",
    "train.",
    *(f"search.{key}" for key in ("trials", "minutes", "space", "baseline", "average")),
    *(f"cluster.{key}" for key in ("workers", "zero_stage", "offload_optimizer", "ray_train")),
)
_ANY_SEARCH = ("train.seed", "train.precision")
_MOST_DEFAULT_MINUTES, _CHARACTERS_A_MINUTE = 60, 150_000
_MADE_UP = 1600
"""About how many made-up answers a study reads, for its defences and its probes."""


def own_search(given: Collection[str]) -> list[str]:
    """The keys by which a user has described a search of networks, which is then all that the study does."""
    return [key for key in given if key.startswith(_OWN_SEARCH) and key not in _ANY_SEARCH]


def default_minutes(lengths: Sequence[int]) -> int:
    """On two cores, about what the stack needs for answers and references of these lengths, in characters."""
    characters = sum(lengths) * (1 + _MADE_UP / len(lengths))
    return min(math.ceil(3 + characters / _CHARACTERS_A_MINUTE), _MOST_DEFAULT_MINUTES)


def for_stack(config: Config, given: Settings, on_gpus: bool, can_fetch: Callable[[str], bool]) -> Settings:
    """What a study that stacks takes unless the user sets it. Models that cannot be had are left out."""
    own: Settings = {"search.stack": True, "tagger.reference": "closest", "train.precision": "fastest"}
    models = backbones(config)
    if "stack.models" not in given:
        frozen = [config.model.name] if config.method == "stack" and config.model.name else models.frozen
        own["stack.models"] = [model for model in frozen if model == config.model.name or can_fetch(model)]
    if config.method == "stack":
        return own | {"model.name": ""}
    own["search.average"] = 3
    space, recipes = DEFAULT_SPACES["diffcl"] | _WITH_ZERO, [dict[str, object]({"loss.lambda": 0.0})]
    written = given.get("search.space") or {}
    if not any(key.startswith(_OWN_NETWORK) for key in (*given, *written)):
        if on_gpus:
            space |= _SPACE_ON_GPUS
        elif all(map(can_fetch, (models.small, *models.recipes))):
            space |= _space_on_cpus(models)
            own |= {"train.learning_rate": _MEASURED[models.small][0], "train.head_learning_rate": 2e-3}
            recipes = [_recipe(model, epochs=3, frozen=frozen) for model, frozen in models.recipes.items()]
        elif not can_fetch(models.small):
            return own | {"method": "stack", "model.name": ""}
    own["search.first_trials"] = [
        kept for one in recipes if (kept := {k: v for k, v in one.items() if k not in given})
    ]
    own["search.space"] = {key: value.model_dump() for key, value in space.items() if key not in given}
    return {key: value for key, value in own.items() if key not in given or key == "search.space"}


def _recipe(model: str, epochs: int, frozen: int) -> Settings:
    settings = {
        "model.name": model,
        "train.epochs": epochs,
        "model.frozen_layers": frozen,
        "loss.lambda": 0.0,
    }
    return settings | for_model(model, (), ()) | {"prompt.max_question_tokens": 0}
