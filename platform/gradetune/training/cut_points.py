"""The cut points that turn NSSC's score into grades."""

import numpy as np

from ..evaluation.metrics import Floats, Labels, merit

_PLACES = 64


def fit_cut_points(scores: Floats, truth: Labels, metric: str) -> tuple[float, ...]:
    """Start from the cuts that reproduce the grades' shares, then move each while the metric improves."""
    k = len(truth.scale)
    if np.ptp(truth.values) == 0:
        metric = "accuracy"  # on a single grade, QWK is undefined just where every answer is right
    inner = np.unique(np.quantile(scores, np.linspace(0, 1, _PLACES + 1)[1:-1]))
    # The outer places lie beyond any score that is likely, so that a level can go unused.
    places = np.concatenate([[scores.min() - 1], inner, [scores.max() + 1]])
    bins = np.searchsorted(places, scores + 1e-9, side="right")
    # [level, bin]: the tally of a bin's answers if they were all given that level.
    tallies = np.array([truth.tally(np.full(len(scores), level), bins) for level in range(k)])
    every_bin = np.arange(tallies.shape[1])

    def merit_of(cuts: list[int]) -> float:
        return float(merit(metric, tallies[np.searchsorted(cuts, every_bin), every_bin].sum(0)))

    shares_below = np.cumsum(np.bincount(truth.levels, minlength=k))[:-1] / len(scores)
    cuts = [int(abs(places - np.quantile(scores, min(share, 1))).argmin()) for share in shares_below]
    best, improved = merit_of(cuts), True
    while improved:
        improved = False
        for moved in range(k - 1):
            for place in range(len(places)):
                below, above = cuts[:moved], cuts[moved + 1 :]
                passing = sorted([*below, place, *above])
                # The cuts around an unused level coincide, and gain only by moving together.
                pushing = [*(min(cut, place) for cut in below), place, *(max(cut, place) for cut in above)]
                for trial in (passing, pushing):
                    if (found := merit_of(trial)) > best + 1e-12:
                        cuts, best, improved = trial, found, True
    return tuple(places[cuts].tolist())
