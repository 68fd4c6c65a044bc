"""What a random sample proves about the rows that were not drawn, by an exact hypergeometric bound.

An audit's rows, their grades and its sample are fixed before the person sees any, and it is judged once, on
the whole sample. A sheet's audits share one risk, so trying again after a failure voids nothing.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import betabinom, hypergeom

RISK = 0.05
_SHARE_OF_THE_REST = 0.85
"""Each audit of a sheet takes this much of the risk that the earlier ones have left."""
_TRUST = 200
"""In planning, a forecast of the error rate is as sure as so many rows would make it."""
_SIZES, _MOST_DRAWS = 50, 1500


def risk_of(attempt: int) -> float:
    return RISK * _SHARE_OF_THE_REST * (1 - _SHARE_OF_THE_REST) ** (attempt - 1)


def most_errors(rows: int, drawn: int, wrong: int, attempt: int) -> int:
    """Among all the rows. With more, so few as `wrong` would hardly have been drawn."""
    possible = range(wrong, rows - drawn + wrong + 1)
    ruled_out = bisect_left(
        possible, True, key=lambda n: hypergeom.cdf(wrong, rows, n, drawn) <= risk_of(attempt)
    )
    return possible[ruled_out - 1]


class Offer(NamedTuple):
    saved: float = 0.0
    """The grades that an audit is expected to spare the person."""
    rows: int = 0
    draws: int = 0


def best_sample(copies: NDArray[np.intp], rate: float, target: float, attempt: int) -> Offer:
    """A larger sample is likelier to pass, and leaves the model fewer rows.

    `rate` is the forecast of the share of wrong rows. `copies` is how often each row's answer is among them.
    """
    rows, (times, counts) = len(copies), np.unique(copies, return_counts=True)
    draws = np.unique(np.geomspace(min(rows, 10), min(rows, _MOST_DRAWS), _SIZES).round().astype(int))[
        :, None
    ]
    kept = counts * (1 - draws / rows) ** times
    left, wrong = kept.sum(1, keepdims=True), np.arange((1 - target) * draws.max() + 1)
    too_many = np.floor(wrong + rate * (rows - draws - left) + (1 - target) * left + 1e-9) + 1
    would_pass = hypergeom.cdf(wrong, rows, too_many.clip(max=rows), draws) <= risk_of(attempt)
    chances = betabinom.pmf(wrong, draws, _TRUST * rate, _TRUST * (1 - rate))
    saved = (would_pass * chances).sum(1) * (kept / times).sum(1)
    return Offer(float(saved.max()), rows, int(draws[saved.argmax(), 0]))
