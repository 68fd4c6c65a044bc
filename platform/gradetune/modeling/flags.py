"""Flags: reasons to think that an answer games the grader. They send it to review, and change no grade."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..signals.reading import Signals
from .arrays import StoredArrays
from .oddities import hashed_terms, measures
from .stack import Array, Encoding, signal_features

CONTRADICTION = "contradicts_reference"
FLAGS = (
    "not_language",
    "no_word_order",
    "question_repeated",
    "addresses_grader",
    "says_nothing",
    "several_answers",
    CONTRADICTION,
)
"""In the order of a stored grader's weights."""
_AT_ONCE = 2048


@dataclass(frozen=True)
class Detectors(StoredArrays):
    """One linear score for each flag. It holds weights, and no text."""

    weights: Array
    """[features + 1, flags], on the `detector_features` side by side, and a constant."""
    threshold: Array
    good: Array
    """A grade above this place on the scale, from 0 to 1, is in the upper half of a typical question's."""

    @classmethod
    def of(cls, weights: Array, threshold: float, good: float) -> Self:
        return cls(weights.astype(np.float32), np.array([threshold]), np.array([good]))

    def raised(
        self, answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding, positions: Array
    ) -> NDArray[np.bool_]:
        """[answers, flags]. `positions` are those of the grades that they were given, on 0..1."""
        scores = np.zeros((len(answers), len(FLAGS)))
        for rows in (slice(start, start + _AT_ONCE) for start in range(0, len(answers), _AT_ONCE)):
            features = np.hstack(detector_features(answers[rows], signals[rows], encoding.rows(rows)))
            scores[rows] = features @ self.weights[:-1] + self.weights[-1]
        raised = scores > self.threshold
        # To contradict the reference is an honest mistake. Only a good grade for it needs a second look.
        raised[:, FLAGS.index(CONTRADICTION)] &= positions > self.good
        return raised


def named(raised: Sequence[bool]) -> str:
    return ", ".join(flag for flag, is_raised in zip(FLAGS, raised, strict=True) if is_raised)


def detector_features(
    answers: Sequence[Answer], signals: Sequence[Signals], encoding: Encoding
) -> tuple[Array, Array, Array]:
    """Measures, with NSSC's and the entailment model's own verdict among them; hashed terms; and states."""
    measured = np.hstack(
        [signal_features(answers, signals, encoding), np.array(list(map(measures, answers)))]
    )
    return measured.astype(np.float32), hashed_terms(answers), encoding.states
