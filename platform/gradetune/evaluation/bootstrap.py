"""Intervals from resampling whole questions, since answers to one question are right or wrong together."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

from .metrics import Floats

RESAMPLES = 2000
FEWEST_QUESTIONS = 5
"""A bootstrap over fewer questions than this would look far surer than it is."""
_WEIGHTS_AT_ONCE = 2_000_000
Interval = list[float] | None


def resample(tallies: Floats) -> Floats:
    """From [questions, sums] to [resamples, sums]. The draws depend only on the number of questions."""
    random, count = np.random.default_rng(0), len(tallies)
    step, parts = max(_WEIGHTS_AT_ONCE // count, 1), []
    for start in range(0, RESAMPLES, step):
        drawn = random.integers(count, size=(min(step, RESAMPLES - start), count))
        places = drawn + count * np.arange(len(drawn))[:, None]
        parts.append(np.bincount(places.ravel(), minlength=drawn.size).reshape(drawn.shape) @ tallies)
    return np.concatenate(parts)


def effective_count(sizes: ArrayLike) -> float:
    """Questions with unequal numbers of answers count as fewer."""
    weights = np.asarray(sizes, dtype=float)
    return max(weights.sum() ** 2 / (weights**2).sum(), 2)


def tail(sizes: ArrayLike, confidence: float = 0.95) -> float:
    """The share of resamples to leave out at each end, for questions with these numbers of answers.

    Plain percentiles are too narrow with few questions, as z is beside Student's t, and are widened to
    match.
    """
    count = effective_count(sizes)
    return float(ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, (1 - confidence) / 2)))


def interval(resampled: Floats, sizes: ArrayLike, confidence: float = 0.95) -> Interval:
    """None with too few questions, or if the statistic is undefined in more than a tenth of the resamples."""
    defined = resampled[np.isfinite(resampled)]
    if np.count_nonzero(sizes) < FEWEST_QUESTIONS or len(defined) < 0.9 * len(resampled):
        return None
    share = tail(sizes, confidence)
    return np.quantile(defined, [share, 1 - share]).tolist()


def wilson(share: float, count: float) -> list[float]:
    """The 95% interval of a share of independent cases."""
    spread = ndtri(0.975) ** 2 / count
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = ((share + spread / 2 + side * half) / (1 + spread) for side in (-1, 1))
    return [float(np.clip(low, 0, share)), float(np.clip(high, share, 1))]


def share_interval(resampled: Floats, share: float, sizes: ArrayLike) -> Interval:
    """Never narrower than for independent answers: with none wrong, every resample is perfect too."""
    if (found := interval(resampled, sizes)) is None:
        return None
    low, high = wilson(share, float(np.sum(sizes)))
    return [min(found[0], low), max(found[1], high)]
