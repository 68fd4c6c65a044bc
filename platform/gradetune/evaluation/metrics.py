"""Agreement between true and predicted grades.

Every metric follows from a tally that adds up over answers. Tallies per question therefore give
cross-fitting and the bootstrap as sums, for thousands of candidates or resamples at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..data.answers import Answer
from ..data.scale import Scale

METRICS = ("accuracy", "macro_f1", "weighted_f1", "qwk", "mae", "rmse")
Floats = NDArray[np.float64]
Rows = NDArray[np.bool_] | NDArray[np.intp]


def sign(metric: str) -> int:
    """1 if more of the metric is better, -1 if less is."""
    return -1 if metric in ("mae", "rmse", "over_scored") else 1


@dataclass(frozen=True)
class Labels:
    """The true grades of some answers: as levels, and as the scores given."""

    scale: Scale
    levels: NDArray[np.intp]
    values: Floats

    @classmethod
    def of(cls, answers: Sequence[Answer], scale: Scale) -> "Labels":
        return cls.at([scale.value(answer) for answer in answers], scale)

    @classmethod
    def at(cls, scores: ArrayLike, scale: Scale) -> "Labels":
        """From values on the scale. Each takes the level that `Scale.level` would give it."""
        values = np.asarray(scores, dtype=float)
        from_the_top = abs(values[:, None] - np.array(scale.values[::-1])).round(9).argmin(1)
        return cls(scale, len(scale) - 1 - from_the_top, values)

    def __getitem__(self, rows: Rows) -> "Labels":
        return Labels(self.scale, self.levels[rows], self.values[rows])

    def tally(
        self, predicted: ArrayLike, groups: NDArray[np.intp] | None = None, values: Floats | None = None
    ) -> Floats:
        """One row of sums per group, or a single row for all the answers.

        `values` are the predicted scores, where they may lie between the levels.
        """
        levels, k = np.asarray(predicted, dtype=np.intp), len(self.scale)
        group = np.zeros(len(levels), dtype=np.intp) if groups is None else groups
        count = int(group.max(initial=0)) + 1
        true = self.values - self.scale.values[0]
        guess = (np.array(self.scale.values)[levels] if values is None else values) - self.scale.values[0]
        per_level = [
            np.bincount(group * k + level, weights, count * k).reshape(count, k)
            for level, weights in ((self.levels, None), (levels, None), (levels, levels == self.levels))
        ]
        moments = [abs(true - guess), (true - guess) ** 2, true, guess, true**2 + guess**2]
        rows = np.column_stack([*per_level, *(np.bincount(group, moment, count) for moment in moments)])
        return rows[0] if groups is None else rows


def compute(metric: str, tally: Floats) -> Floats:
    """The metric of each tally on the last axis. NaN where it is undefined.

    Macro-F1 averages over the grades that occur in the truth. QWK, MAE and RMSE use the scores as given.
    """
    true, guessed, hits = np.split(tally[..., :-5], 3, axis=-1)
    answers = true.sum(-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        absolute, squared, true_mean, guess_mean, squares = np.moveaxis(tally[..., -5:], -1, 0) / answers
        f1 = np.where(true > 0, 2 * hits / (true + guessed), 0)
        by_chance = squares - 2 * true_mean * guess_mean
        return {
            "accuracy": lambda: hits.sum(-1) / answers,
            "macro_f1": lambda: f1.sum(-1) / (true > 0).sum(-1),
            "weighted_f1": lambda: (f1 * true).sum(-1) / answers,
            "qwk": lambda: np.where(by_chance > 1e-12 * squares, 1 - squared / by_chance, np.nan),
            "mae": lambda: absolute,
            "rmse": lambda: np.sqrt(squared),
        }[metric]()


def merit(metric: str, tally: Floats) -> Floats:
    """The metric turned so that more is better, with the undefined worst of all."""
    return np.nan_to_num(sign(metric) * compute(metric, tally), nan=-np.inf)


def summarise(tally: Floats) -> dict[str, float | None]:
    """Every metric of one tally. An undefined one is None, never 0."""
    values = {metric: float(compute(metric, tally)) for metric in METRICS}
    return {metric: None if np.isnan(value) else value for metric, value in values.items()}
