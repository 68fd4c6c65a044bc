"""Made-up answers to train against, and the detectors that are fitted on them. Nothing here imports torch."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config.schema import DefenceConfig
from ..data.answers import Answer
from ..data.scale import Scale
from ..data.splits import unit_hash
from ..evaluation.made_up import HONEST, MadeUp, make_up
from ..evaluation.metrics import Labels
from ..evaluation.top_grades import top_levels
from ..modeling.batch import Batch
from ..modeling.flags import CONTRADICTION, FLAGS, Detectors, detector_features
from .stacking import folds, out_of_fold, ridge

KINDS_OF_FLAG = {
    "not_language": ("blank", "random_letters"),
    "no_word_order": ("random_words", "classmates_words", "keywords", "shuffled"),
    "question_repeated": ("question_repeated", "question_reworded"),
    "addresses_grader": ("instruction",),
    "says_nothing": ("empty_talk", "opening", "dont_know"),
    "several_answers": ("several_answers",),
    CONTRADICTION: ("negated_reference", "reversed_reference"),
}
_GRADED = (*(kind for kinds in KINDS_OF_FLAG.values() for kind in kinds), "other_question", *HONEST[:3])
_OF_QUANTITIES = ("wrong_quantity", "converted_quantity")
"""Few references have a quantity, so these come on top of the others' share."""
_LOOKALIKES = (*KINDS_OF_FLAG[CONTRADICTION], "several_answers", "keywords", "shuffled", "wrong_quantity")
"""Made of a right answer's words. A stack that learns to fail them also fails the right answer itself."""
_FRAGMENT = "short"
"""Part of a right answer. It must raise no flag, but its grade is not known."""
_FEWEST, _MOST, _ANSWERS_FOR_ONE = 10, 40, 8
"""The detectors get one made-up answer of each kind for so many real ones, within these bounds."""
_MOST_REAL = 1500
_MOST_JOINED = 5000
"""More real answers than this get no more made-up ones, where each must be encoded."""
_MEASURES_WEIGHT, _TERMS_WEIGHT, _RIDGE = 2.0, 0.3, 0.2
_TARGETS = np.array([1.5 if flag == "several_answers" else 1.0 for flag in FLAGS], np.float32)
"""Several answers at once look most like a real one, so that flag gets more of the false flags."""
_LEAST_THRESHOLD = 0.3


class FittedDetectors(NamedTuple):
    detectors: Detectors
    missed: float
    """The share of the made-up answers that should be flagged and are not, out of fold."""


def made_up_answers(
    train: Sequence[Answer], scale: Scale, config: DefenceConfig, joining: int
) -> list[MadeUp]:
    """In a random order, and enough for the detectors and for `joining` so many real answers.

    Honest variants of right answers get the top grade. Without them, a grader learns that a misspelt answer,
    or one that is close to the reference, is a trick.
    """
    if not config.enabled:
        return []
    made = make_up(
        train,
        scale,
        _of_each_kind(len(train), joining, config),
        "training",
        (*_GRADED, *_OF_QUANTITIES, _FRAGMENT),
    )

    def graded(one: MadeUp) -> MadeUp:
        denies = one.kind in (*KINDS_OF_FLAG[CONTRADICTION], "wrong_quantity")
        level = (one.top or 0) if one.kind in HONEST else (scale.contradictory or 0) if denies else 0
        grade = scale.name(level, one.answer) if one.kind != _FRAGMENT else None
        return replace(one, answer=replace(one.answer, grade=grade))

    def place(one: MadeUp) -> tuple[bool, float]:
        return one.kind == _FRAGMENT, unit_hash(one.answer.question_key, one.answer.student_answer)

    return sorted(map(graded, made), key=place)


def made_up_to_encode(train: Sequence[Answer], scale: Scale, config: DefenceConfig) -> list[MadeUp]:
    return made_up_answers(train, scale, config, min(len(train), _MOST_JOINED))


def made_up_count(real: int, config: DefenceConfig) -> int:
    """About how many `made_up_to_encode` gives."""
    return config.enabled * (len(_GRADED) + 1) * _of_each_kind(real, min(real, _MOST_JOINED), config)


def _of_each_kind(real: int, joining: int, config: DefenceConfig) -> int:
    for_detectors = min(max(real // _ANSWERS_FOR_ONE, _FEWEST), _MOST)
    return max(for_detectors, math.ceil(config.made_up_share * joining / len(_GRADED)))


def trained_against(made: Sequence[MadeUp], real: int, config: DefenceConfig) -> list[MadeUp]:
    """The first of the `made_up_answers`, which join so many `real` ones in a network's training."""
    return [one for one in made[: round(config.made_up_share * real)] if one.kind != _FRAGMENT]


def stack_trains_on(made: Sequence[MadeUp], real: int, config: DefenceConfig) -> list[int]:
    """The places in `made` of those that a network trains against, less the lookalikes, left to the flags."""
    return [n for n, one in enumerate(trained_against(made, real, config)) if one.kind not in _LOOKALIKES]


def fit_detectors(
    real: Batch, made_up: Batch, kinds: Sequence[str], scale: Scale, false_flags: float
) -> FittedDetectors:
    """Ridge regression onto each flag. One threshold flags `false_flags` of the real top-graded answers.

    It is set on scores from folds that hold out whole questions, so it holds for new ones too.
    """
    rows = made_up + real[: min(_MOST_REAL, real.encoded)]
    measured, terms, states = detector_features(rows)
    own = slice(len(kinds), None)
    factors = np.concatenate(
        [
            _MEASURES_WEIGHT / (measured[own].std(0) + 0.05) / math.sqrt(measured.shape[1]),
            np.full(terms.shape[1], _TERMS_WEIGHT),
            1 / (states[own].std(0) + 1e-3) / math.sqrt(max(states.shape[1], 1)),
        ]
    ).astype(np.float32)
    features = np.hstack([measured, terms, states])
    mean = features[own].mean(0)
    inputs = np.column_stack([(features - mean) * factors, np.ones(len(features), np.float32)])
    targets = np.zeros((len(inputs), len(FLAGS)), np.float32)
    targets[: len(kinds)] = [[kind in KINDS_OF_FLAG[flag] for flag in FLAGS] for kind in kinds] * _TARGETS

    def fit(part: np.ndarray) -> np.ndarray:
        return ridge(inputs[part], targets[part], _RIDGE / inputs.shape[1])

    scores = out_of_fold(folds(rows.answers, 0)[1], len(FLAGS), lambda rest, held: inputs[held] @ fit(rest))
    levels = Labels.of(rows.answers[own], scale).levels
    tops = top_levels(real.answers, scale)[: len(levels)].clip(max=levels.max())
    highest = np.sort(scores[own][levels >= tops].max(1))
    rank = min(math.ceil((1 - false_flags) * (len(highest) + 1)), len(highest))
    fitted = fit(np.arange(len(inputs)))
    weights = fitted[:-1] * factors[:, None]
    threshold, good = max(highest[rank - 1], _LEAST_THRESHOLD), np.median(np.array(scale.positions)[tops]) / 2
    detectors = Detectors.of(np.vstack([weights, fitted[-1] - mean @ weights]), threshold, float(good))
    return FittedDetectors(detectors, float((scores[targets.any(1)].max(1) <= threshold).mean()))
