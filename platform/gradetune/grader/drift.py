"""profile.json: what a grader's validation answers were like, and whether later ones are unlike them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from ..data.answers import Answer
from ..records import Record

_MEASURES = {
    "length": ("The answers are longer", "The answers are shorter"),
    "similarity": (
        "The answers are closer to their references",
        "The answers are further from their references",
    ),
    "grade": ("The grades are higher", "The grades are lower"),
}
_FEWEST_ANSWERS, _LEAST_SHIFT, _STANDARD_ERRORS = 20, 0.5, 3


def measures(answer: Answer, similarity: float, position: float) -> tuple[float, ...]:
    """`position` is that of the grade that it was given, from 0 to 1."""
    return math.log1p(len(answer.student_answer.strip())), similarity, position


class Profile(Record):
    FILE: ClassVar[str] = "profile.json"
    answers: int
    means: tuple[float, ...]
    spreads: tuple[float, ...]

    @classmethod
    def of(cls, rows: Iterable[Sequence[float]]) -> Self:
        table = np.array(list(rows))
        return cls(answers=len(table), means=table.mean(0).tolist(), spreads=table.std(0).tolist())


@dataclass
class Drift:
    """Sums over the answers that are graded."""

    profile: Profile
    answers: int = 0
    sums: list[float] = field(default_factory=lambda: [0.0] * len(_MEASURES))

    def add(self, row: Sequence[float]) -> None:
        self.answers += 1
        self.sums = [total + value for total, value in zip(self.sums, row, strict=True)]

    def found(self) -> list[dict[str, object]]:
        """Each measure whose mean has moved by half a standard deviation, and by more than chance."""
        if min(self.answers, self.profile.answers) < _FEWEST_ANSWERS:
            return []
        least = max(_LEAST_SHIFT, _STANDARD_ERRORS * math.sqrt(1 / self.answers + 1 / self.profile.answers))
        own = zip(_MEASURES, self.sums, self.profile.means, self.profile.spreads, strict=True)
        shifts = {
            name: (total / self.answers - mean) / max(spread, 0.05) for name, total, mean, spread in own
        }
        return [
            {
                "measure": name,
                "shift": round(shift, 2),
                "text": f"{_MEASURES[name][shift < 0]} than in validation, "
                f"by {abs(shift):.1f} standard deviations.",
            }
            for name, shift in shifts.items()
            if abs(shift) > least
        ]
