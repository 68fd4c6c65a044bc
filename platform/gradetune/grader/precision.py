"""Grading in bf16 where that is faster, with the grades, flags and reviews that fp32 gives.

A grader's first answers are encoded both ways, which shows how far bf16 moves each member's logits and the
flags' scores. After that, an answer is encoded again in fp32 if an error several times as large could change
anything. Those answers go on measuring the error.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..modeling.batch import Array

CHECKED, _SAFETY = 32, 2.0
FLAG_SCORES = ""
"""Their name among the members' logits."""
Scores = Mapping[str, Array]


@dataclass
class Rounding:
    """What one loaded grader has seen of bf16's errors."""

    answers: int = 0
    largest: dict[str, float] = field(default_factory=dict)

    def measure(self, rough: Scores, exact: Scores) -> None:
        for name, own in exact.items():
            errors = rough[name] - own
            # To move all of an answer's logits alike changes nothing.
            size = (
                abs(errors).max(initial=0)
                if name == FLAG_SCORES
                else np.ptp(errors, axis=1).max(initial=0) / 2
            )
            self.largest[name] = max(self.largest.get(name, 0.0), float(np.nan_to_num(size, nan=1e6)))
        self.answers += len(exact[FLAG_SCORES])

    def could_change(
        self, rough: Scores, outcomes: Callable[[Scores], NDArray[np.integer]]
    ) -> NDArray[np.bool_]:
        """`outcomes` gives a row for each answer, of all that must not change."""
        is_broken = ~np.isfinite(np.hstack([*rough.values()])).all(1)
        rough = {name: np.nan_to_num(own, posinf=0, neginf=0) for name, own in rough.items()}
        before = outcomes(rough)
        return np.any(
            [is_broken, *((outcomes(own) != before).any(1) for own in self._worst_cases(rough))], axis=0
        )

    def _worst_cases(self, rough: Scores) -> Iterator[Scores]:
        """For and against each grade, which moves its probability most, and each lower part of the scale."""
        levels = next(own.shape[1] for name, own in rough.items() if name != FLAG_SCORES)
        for favoured in (*np.eye(levels), *np.tri(levels)[1:-2]):
            for sign in (_SAFETY, -_SAFETY):
                yield {
                    name: own
                    + sign * self.largest.get(name, 0) * (1 if name == FLAG_SCORES else 2 * favoured - 1)
                    for name, own in rough.items()
                }
