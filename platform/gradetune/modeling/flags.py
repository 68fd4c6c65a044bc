"""Flags: reasons to think that an answer games the grader. They send it to review, and change no grade."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..signals.quantity_match import wrong_quantities
from .arrays import StoredArrays
from .batch import Array, Batch
from .oddities import hashed_terms, measures
from .stack import signal_features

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
WRONG_QUANTITY = "wrong_quantity"
"""It follows from a rule, and has no weights."""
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

    def scores(self, batch: Batch) -> Array:
        """[answers, flags]. Above 0, the flag's detector fires."""
        scores = np.zeros((len(batch), len(FLAGS)))
        for rows in (slice(start, start + _AT_ONCE) for start in range(0, len(batch), _AT_ONCE)):
            scores[rows] = np.hstack(detector_features(batch[rows])) @ self.weights[:-1] + self.weights[-1]
        return scores - self.threshold

    def raised(self, batch: Batch, positions: Array, scores: Array | None = None) -> NDArray[np.bool_]:
        """[answers, flags + 1]. `positions` are those of the grades that they were given, on 0..1."""
        raised = (self.scores(batch) if scores is None else scores) > 0
        # To contradict the reference is an honest mistake. Only a good grade for it needs a second look.
        raised[:, FLAGS.index(CONTRADICTION)] &= positions > self.good
        is_good = (positions > self.good).tolist()
        wrong = [good and bool(wrong_quantities(a)) for a, good in zip(batch.answers, is_good, strict=True)]
        return np.column_stack([raised, np.array(wrong, bool)])


def named(raised: Sequence[bool]) -> str:
    return ", ".join(
        flag for flag, is_raised in zip((*FLAGS, WRONG_QUANTITY), raised, strict=True) if is_raised
    )


def detector_features(batch: Batch) -> tuple[Array, Array, Array]:
    """Measures, with NSSC's and the entailment model's own verdict among them; hashed terms; and states."""
    measured = np.hstack([signal_features(batch), np.array(list(map(measures, batch.answers)))])
    return measured.astype(np.float32), hashed_terms(batch.answers), batch.encoding.states
