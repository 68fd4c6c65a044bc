"""Which trials' networks are averaged with the winner's, and how the average does on validation."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..grader.calibration import fit_temperature, probabilities
from ..training.records import Average, Coefficients, Job, Trial
from ..training.validation import Validation

_LEAST_GAIN = 0.005
"""The share of the validation loss that a partner must save. Each one adds to the cost of every grade."""


def choose_average(
    job: Job, winner: Trial, trials: Sequence[Trial], candidates: Sequence[Coefficients]
) -> Average | None:
    """None if no trial improves on the winner alone. `job` is the winner's own, not its refit."""
    from ..training.features import Features

    fits = {t.number: t.best for t in trials if t.value is not None and t.best and t.best.logits}
    if winner.number not in fits:
        return None
    validation = Validation(job.data(), job.config.search)
    calibrated = {n: np.array(fit.logits) / fit.calibration.temperature for n, fit in fits.items()}
    counted = {number: logits[validation.counted] for number, logits in calibrated.items()}
    levels = validation.truth.levels[validation.counted]
    members = choose_members(counted, levels, winner.number, job.config.search.average)
    if len(members) == 1:
        return None
    fit, metrics = validation.fit(
        fits[winner.number].epoch,
        np.mean([calibrated[number] for number in members], axis=0),
        Features.of(job).validation,
        candidates or (job.config.nssc.coefficients,),
    )
    return Average(
        trials=tuple(members),
        weights=tuple(1 / (len(members) * fits[number].calibration.temperature) for number in members),
        fit=fit.model_copy(update={"logits": ()}),
        metrics=metrics,
    )


def choose_members(
    logits: dict[int, NDArray[np.float64]], levels: NDArray[np.intp], first: int, most: int
) -> list[int]:
    """Add whichever trial lowers the log loss most, while one does. Accuracy is too noisy to choose by."""

    def loss(members: list[int]) -> float:
        mean = np.mean([logits[number] for number in members], axis=0)
        of_truth = probabilities(mean, fit_temperature(mean, levels))[np.arange(len(levels)), levels]
        return float(-np.log(of_truth.clip(min=1e-12)).mean())

    members = [first]
    while len(members) < min(most, len(logits)):
        best = min(([*members, number] for number in logits if number not in members), key=loss)
        if loss(best) >= loss(members) * (1 - _LEAST_GAIN):
            break
        members = best
    return members
