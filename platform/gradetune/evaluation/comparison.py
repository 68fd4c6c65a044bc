"""Whether graders differ by more than noise, from resampling the same questions for all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from .agreement import AGREEMENT, defined, measure, sums
from .bootstrap import FEWEST_QUESTIONS, effective_count, interval, resample, tail
from .metrics import Floats, compute, sign
from .predictions import Predictions


def _units(graded: Predictions) -> tuple[str, NDArray[np.intp]]:
    """With few questions, answers are resampled instead. The result then holds for those questions alone."""
    if graded.questions.max(initial=0) + 1 >= FEWEST_QUESTIONS:
        return "questions", graded.questions
    return "answers", np.arange(len(graded))


def paired(a: Predictions, b: Predictions, confidence: float = 0.95) -> dict[str, Any]:
    """Each metric of both, `b` minus `a` with its interval, and which is better if that excludes 0."""
    unit, groups = _units(a)
    of_a, of_b = sums(a, groups), sums(b, groups)
    values = measure(of_a.sum(0)), measure(of_b.sum(0))
    resampled = [measure(half) for half in np.hsplit(resample(np.hstack([of_a, of_b])), 2)]
    metrics = {}
    for metric in AGREEMENT:
        difference = defined(values[1][metric] - values[0][metric])
        spread = resampled[1][metric] - resampled[0][metric]
        bounds = None if difference is None else interval(spread, np.bincount(groups), confidence)
        better = {"better": "b", "worse": "a"}.get(verdict(bounds, metric))
        metrics[metric] = {
            "a": defined(values[0][metric]),
            "b": defined(values[1][metric]),
            "difference": difference,
            "interval": bounds,
            "better": None if metric == "smd" else better,  # SMD is best at 0
        }
    return {
        "answers": len(a),
        "questions": len(np.unique(a.questions)),
        "resampled": unit,
        "differing": int(differ(a, b).sum()),
        "only_a_right": int((a.right & ~b.right).sum()),
        "only_b_right": int((b.right & ~a.right).sum()),
        "metrics": metrics,
    }


def with_slices(a: Predictions, b: Predictions) -> dict[str, Any]:
    return paired(a, b) | {"slices": {name: paired(a[rows], b[rows]) for name, rows in a.slices.items()}}


def differ(a: Predictions, b: Predictions) -> NDArray[np.bool_]:
    return abs(a.given.values - b.given.values) > 1e-9


def lead_of_the_best(
    baseline: Predictions, rivals: Sequence[Predictions], best: int, metric: str
) -> dict[str, Any]:
    """A rival minus the baseline, with a 95% interval that allows for its being picked as the best.

    The best of many leads through luck alone. So the interval is as wide, in standard errors, as it must be
    to hold for all the rivals at once.
    """
    unit, groups = _units(baseline)
    tallies = [sums(graded, groups) for graded in (baseline, *rivals)]
    values = np.array([measure(one.sum(0))[metric] for one in tallies])
    resampled = np.array([measure(resample(one))[metric] for one in tallies])
    leads = values[1:] - values[0]
    errors = resampled[1:] - resampled[0] - leads[:, None]
    errors = errors[:, np.isfinite(errors).all(0)]
    bounds = None
    if groups.max(initial=0) + 1 >= FEWEST_QUESTIONS and errors.shape[1] >= 0.9 * resampled.shape[1]:
        spread = np.maximum(errors.std(1), 1e-12)
        widest = abs(errors / spread[:, None]).max(0)
        reach = np.quantile(widest, 1 - 2 * tail(np.bincount(groups))) * spread[best]
        bounds = [float(leads[best] - reach), float(leads[best] + reach)]
    return {
        "difference": defined(leads[best]),
        "interval": bounds,
        "beyond_noise": None if bounds is None else min(sign(metric) * bound for bound in bounds) > 1e-9,
        "rivals": len(rivals),
        "answers": len(baseline),
        "resampled": unit,
    }


def spread(values: Floats) -> dict[str, Any]:
    """Of one value for each seed. If any is undefined, so are their mean and deviation."""
    whole = bool(np.isfinite(values).all())
    return {
        "mean": float(values.mean()) if whole else None,
        "sd": float(values.std(ddof=1)) if whole and len(values) > 1 else None,
        "values": [defined(value) for value in values],
    }


class Paired:
    """Two cells' tallies, each [seeds, questions, sums], for the same seeds and questions."""

    def __init__(self, first: Floats, second: Floats, sizes: Floats, seeded: bool = True) -> None:
        """`seeded` is false where no seed changes either cell, so that the questions are all the noise."""
        self._seeded = seeded
        both = np.stack([first, second])
        self._sizes, self._totals = sizes, both.sum(2)
        drawn = resample(np.moveaxis(both, 2, 0).reshape(len(sizes), -1))
        self._resampled = drawn.reshape(len(drawn), *self._totals.shape)

    def difference(self, metric: str) -> dict[str, Any]:
        """The second's mean over seeds minus the first's.

        `question_interval` holds these very graders fixed. `interval` adds the variances over seeds to that
        over questions, with Welch's degrees of freedom, and decides the verdict.
        """
        values = compute(metric, self._totals)
        seeds = spread(values[1] - values[0])
        resampled = np.diff(compute(metric, self._resampled), axis=1).mean(axis=(1, 2))
        mean, count, bounds = seeds["mean"], len(seeds["values"]), None
        questions = None if mean is None else interval(resampled, self._sizes)
        if not self._seeded:
            bounds = questions
        elif questions and count > 1:
            units = effective_count(self._sizes)
            # A few seeds' differences often agree by luck, so each cell's own spread counts instead.
            variances = np.array([np.nanvar(resampled) * units / (units - 1), *values.var(1, ddof=1) / count])
            half = _half_width(variances, np.array([units - 1, count - 1, count - 1]))
            bounds = [min(mean - half, questions[0]), max(mean + half, questions[1])]
        return {
            "difference": mean,
            "seed_sd": seeds["sd"],
            "by_seed": seeds["values"],
            "question_interval": questions,
            "interval": bounds,
            "verdict": verdict(bounds, metric),
        }


def _half_width(variances: Floats, freedoms: Floats) -> float:
    """Of the 95% interval of a sum of independent errors, by Welch and Satterthwaite."""
    if (total := variances.sum()) < 1e-24:
        return 0.0
    return float(stdtrit(total**2 / (variances**2 / freedoms).sum(), 0.975) * np.sqrt(total))


def verdict(bounds: list[float] | None, metric: str) -> str:
    if bounds is None:
        return "unknown"
    if bounds[0] > 1e-12 or bounds[1] < -1e-12:
        return "better" if sign(metric) * bounds[0] > 0 else "worse"
    return "within noise"
