"""Whether a slower grader is worth it: the one rule for a stack's frozen model and for its networks."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..training.records import Trial

_GAIN_PER_DOUBLING = 0.01
"""The share of the log loss that a member must save, each time that it doubles the time to grade."""
_FREE_SECONDS = 0.02
"""Per answer. Any grader that is faster than this counts as this fast."""
_FEWER_MISSED = 0.05
"""Flags that catch this much more of the made-up tricks are worth a frozen model's time by themselves."""


def earns_its_cost(
    before: ArrayLike, after: ArrayLike, answers: ArrayLike, seconds: tuple[float, float], rivals: int = 1
) -> bool:
    """`before` and `after` are mean log losses in blocks of so many `answers`, and `seconds` their costs.

    The gain must exceed its standard error, and by more if it is the luckiest of several `rivals`.
    """
    shares = np.asarray(answers) / max(np.sum(answers), 1)
    gains, blocks = np.subtract(before, after), np.count_nonzero(shares)
    if blocks < 2:
        return False
    gain = shares @ gains
    error = math.sqrt(shares**2 @ (gains - gain) ** 2 * blocks / (blocks - 1))
    doublings = math.log2(max(seconds[1], _FREE_SECONDS) / max(seconds[0], _FREE_SECONDS))
    luck = max(1.0, math.sqrt(2 * math.log(rivals)))
    return bool(gain > max(luck * error, _GAIN_PER_DOUBLING * doublings * (shares @ np.asarray(before))))


def best_stack(trials: Sequence[Trial]) -> Trial | None:
    """The fastest, unless a slower one earns its cost in cross-validation, and again on fresh folds.

    One whose flags catch clearly more need only grade no worse.
    """
    stacks = [trial for trial in trials if trial.is_stack and trial.state == "complete"]
    best = None
    for trial in sorted(stacks, key=lambda trial: trial.grading_seconds or 0):
        if best is None or _improves(trial, best):
            best = trial
    return best


def _improves(trial: Trial, best: Trial) -> bool:
    assert trial.best and best.best
    seconds = best.grading_seconds or 0, trial.grading_seconds or 0
    folds = zip(np.array(best.best.fold_losses), np.array(trial.best.fold_losses), strict=True)
    rounds = [(one[:, 1], other[:, 1], np.minimum(one[:, 0], other[:, 0])) for one, other in folds]
    missed, still_missed = best.best.missed_by_flags, trial.best.missed_by_flags
    if missed is not None and still_missed is not None and missed - still_missed >= _FEWER_MISSED:
        return not any(earns_its_cost(after, before, answers, (0, 0)) for before, after, answers in rounds)
    return all(earns_its_cost(*losses, seconds) for losses in rounds)
