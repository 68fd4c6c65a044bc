"""NSSC's score, S = α similarity + β coverage - γ (1 - consistency), and the grade that it gives.

`coefficients` is (α, β, γ), or an array of such rows, which adds a leading axis to the result.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..data.scale import Scale
from .reading import Signals


def score(
    similarity: ArrayLike, signals: Sequence[Signals], coefficients: ArrayLike, floor: float | None = None
) -> NDArray[np.float64]:
    """S for each answer. The γ term alone never takes it below `floor`."""
    alpha, beta, gamma = (np.asarray(coefficients, dtype=float)[..., i, None] for i in range(3))
    coverage = np.array([s.match.coverage for s in signals])
    consistency = np.array([s.match.consistency for s in signals])
    reward = alpha * np.asarray(similarity, dtype=float) + beta * coverage
    total = reward - gamma * (1 - consistency)
    return total if floor is None else np.maximum(total, np.minimum(reward, floor))


def even_cut_points(scale: Scale) -> NDArray[np.float64]:
    """The cut points that give the level nearest to S."""
    positions = np.array(scale.positions)
    return (positions[:-1] + positions[1:]) / 2


def cut(scores: ArrayLike, cut_points: ArrayLike) -> NDArray[np.intp]:
    """Levels from scores. A score on a cut point, rounding error aside, takes the higher level."""
    return np.searchsorted(np.asarray(cut_points), np.asarray(scores) + 1e-9, side="right")


def adjust(
    levels: ArrayLike, signals: Sequence[Signals], coefficients: ArrayLike, scale: Scale
) -> NDArray[np.intp]:
    """NSSC as a layer over a network's most likely levels. (1, 0, 0) leaves them as they are."""
    floor = None if scale.contradictory is None else scale.positions[scale.contradictory]
    similarity = np.array(scale.positions)[np.asarray(levels, dtype=int)]
    return cut(score(similarity, signals, coefficients, floor), even_cut_points(scale))
