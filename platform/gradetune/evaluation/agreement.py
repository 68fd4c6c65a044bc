"""Every metric that `evaluate` reports, from sums that add up over questions. See docs/evaluation.md."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bootstrap import FEWEST_QUESTIONS, Interval, interval, resample, share_interval, tail
from .metrics import METRICS, Floats, compute
from .predictions import Predictions

SHARES = ("accuracy", "exact_agreement", "adjacent_agreement", "over_scored")
AGREEMENT = (*METRICS, *SHARES[1:], "pearson_r", "smd")
SMD_LIMIT = 0.15
CONFIDENCE_BINS = 10
_OWN_SUMS = 8
_WHY_UNDEFINED = {
    "qwk": "The true and the predicted grades are all the same one.",
    "pearson_r": "The true grades, or the predicted ones, do not vary.",
    "smd": "The true grades do not vary.",
    "calibration_error": "Not every grade comes with a confidence.",
}


def sums(graded: Predictions, groups: NDArray[np.intp]) -> Floats:
    """One row per group: the tally of `metrics`, then what the further metrics need."""
    truth, given = graded.truth, graded.given
    true, guess = truth.values - graded.scale.values[0], given.values - graded.scale.values[0]
    steps = given.levels - truth.levels
    agreements = abs(true - guess) < 1e-9, abs(steps) <= 1, steps > 0
    moments = true, guess, true**2, guess**2, true * guess
    tallies = truth.tally(given.levels, groups, given.values)
    more = [np.bincount(groups, column, len(tallies)) for column in (*agreements, *moments)]
    return np.column_stack([tallies, *more])


def measure(totals: Floats, between_people: bool = False) -> dict[str, Floats]:
    """Each of `AGREEMENT`, for each row of `sums`. NaN where it is undefined.

    Neither of two people is the truth, so their SMD pools both variances.
    """
    tally, answers = totals[..., :-_OWN_SUMS], _per_grade(totals)[0].sum(-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.moveaxis(totals[..., -_OWN_SUMS:], -1, 0) / answers
        exact, adjacent, over, true, guess, true_square, guess_square, product = means
        true_variance, guess_variance = _variance(true, true_square), _variance(guess, guess_square)
        pooled = (np.nan_to_num(true_variance) + np.nan_to_num(guess_variance)) / 2
        spread = np.where(pooled > 0, pooled, np.nan) if between_people else true_variance
        return {metric: compute(metric, tally) for metric in METRICS} | {
            "exact_agreement": exact,
            "adjacent_agreement": adjacent,
            "over_scored": over,
            "pearson_r": np.clip((product - true * guess) / np.sqrt(true_variance * guess_variance), -1, 1),
            "smd": (guess - true) / np.sqrt(spread * answers / (answers - 1)),
        }


def agreement(graded: Predictions, between_people: bool = False) -> dict[str, Any]:
    """The metrics, their 95% intervals, and under `undefined` the reason for each that is None."""
    tallies = sums(graded, graded.questions)
    sizes, total = np.bincount(graded.questions), tallies.sum(0)
    values = {metric: defined(value) for metric, value in measure(total, between_people).items()}
    resampled = resample(tallies) if len(sizes) >= FEWEST_QUESTIONS else None
    intervals: dict[str, Interval] = dict.fromkeys(values)
    for metric, spread in measure(resampled, between_people).items() if resampled is not None else ():
        if (value := values[metric]) is not None:
            found = share_interval(spread, value, sizes) if metric in SHARES else interval(spread, sizes)
            # Resamples that all agree show that the questions are alike, not that the value is certain.
            intervals[metric] = found if found and found[1] - found[0] > 1e-9 else None
    values["calibration_error"], intervals["calibration_error"] = _calibration(graded)
    undefined = {
        metric: _WHY_UNDEFINED[metric] if len(graded) else "There are no answers."
        for metric, value in values.items()
        if value is None
    }
    if resampled is None:
        undefined["intervals"] = f"There are fewer than {FEWEST_QUESTIONS} questions to resample."
    elif lacking := [m for m, value in values.items() if value is not None and intervals[m] is None]:
        undefined["intervals"] = f"The resamples of {', '.join(lacking)} are all equal, or often undefined."
    return values | {
        "smd_flagged": None if values["smd"] is None else abs(values["smd"]) > SMD_LIMIT,
        "answers": len(graded),
        "questions": len(sizes),
        "macro_f1_classes": [graded.scale.names[level] for level in np.unique(graded.truth.levels)],
        "per_grade": {
            name: _of_grade(level, tallies, resampled) for level, name in enumerate(graded.scale.names)
        },
        "intervals": intervals,
        "undefined": undefined,
    }


def defined(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def confidence_bins(confidence: Floats) -> NDArray[np.intp]:
    """Tenths, each with its upper bound."""
    return np.searchsorted(np.arange(1, CONFIDENCE_BINS) / CONFIDENCE_BINS, confidence)


def _variance(mean: Floats, mean_square: Floats) -> Floats:
    """NaN where there is none but rounding error."""
    return np.where(mean_square - mean**2 > 1e-12 * mean_square, mean_square - mean**2, np.nan)


def _per_grade(totals: Floats) -> list[Floats]:
    """How many answers have each level, were given it, and both."""
    return np.split(totals[..., : -_OWN_SUMS - 5], 3, axis=-1)


def _of_grade(level: int, tallies: Floats, resampled: Floats | None) -> dict[str, Any]:
    true, guessed, hits = (counts[:, level] for counts in _per_grade(tallies))
    found: dict[str, Any] = {"answers": int(true.sum()), "predicted": int(guessed.sum())}
    intervals: dict[str, Interval] = {"precision": None, "recall": None}
    undefined = {}
    for metric, place, sizes, why in (
        ("precision", 1, guessed, "No answer was given this grade."),
        ("recall", 0, true, "No answer has this grade."),
    ):
        found[metric] = float(hits.sum() / sizes.sum()) if sizes.any() else None
        if found[metric] is None:
            undefined[metric] = why
        elif resampled is not None:
            counts = [part[:, level] for part in _per_grade(resampled)]
            with np.errstate(invalid="ignore"):
                intervals[metric] = share_interval(counts[2] / counts[place], found[metric], sizes)
    return found | {"intervals": intervals, "undefined": undefined}


def _calibration(graded: Predictions) -> tuple[float | None, Interval]:
    """The expected calibration error.

    Noise alone raises a sum of absolute gaps, so its own resamples lie too high. The interval is instead
    the estimate, give or take how far the gaps of a resample move in all.
    """
    if not len(graded) or np.isnan(graded.confidence).any():
        return None, None
    sizes = np.bincount(graded.questions)
    cells = graded.questions * CONFIDENCE_BINS + confidence_bins(graded.confidence)
    gaps = np.bincount(cells, graded.right - graded.confidence, len(sizes) * CONFIDENCE_BINS)
    gaps = gaps.reshape(len(sizes), CONFIDENCE_BINS)
    overall = gaps.sum(0) / len(graded)
    error = float(abs(overall).sum())
    if len(sizes) < FEWEST_QUESTIONS:
        return error, None
    resampled = resample(np.column_stack([gaps, sizes]))
    moved = abs(resampled[:, :-1] / resampled[:, -1:] - overall).sum(1)
    reach = float(np.quantile(moved, 1 - 2 * tail(sizes)))
    return error, [max(error - reach, 0.0), min(error + reach, 1.0)] if reach > 1e-9 else None
