"""Which trials' networks join the winner's grader, with what weights, and how the sum does on validation.

Networks that join a network count equally. Those that join a stack get weights for known and new questions.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from ..modeling.calibration import fit_temperature, nll, probabilities
from ..training.records import Average, Coefficients, Job, Trial
from ..training.validation import FOLDS, Validation
from .selection import earns_its_cost

Floats = NDArray[np.float64]
_LEAST_GAIN = 0.005
"""The share of the validation loss that a partner must save. Each one adds to the cost of every grade."""
_PULL_TO_EQUAL, _PULL_TOGETHER = 2.0, 10.0
"""Penalties that keep few answers from giving odd weights, or very different ones for new questions."""
_PULL_TO_BEFORE = 50.0
"""About as much as a few hundred answers tell."""


def choose_average(
    job: Job, winner: Trial, trials: Sequence[Trial], candidates: Sequence[Coefficients]
) -> Average | None:
    """None if no trial improves on the winner alone. `job` is the winner's own, not its refit."""
    scored = {t.number: t for t in trials if t.value is not None and t.best and t.best.logits}
    if winner.number not in scored:
        return None
    validation = Validation(job.data(), job.config.search)
    counted = {number: _calibrated(trial)[validation.counted] for number, trial in scored.items()}
    levels = validation.truth.levels[validation.counted]
    members = [scored[n] for n in choose_members(counted, levels, winner.number, job.config.search.average)]
    if len(members) == 1:
        return None
    logits = np.mean([_calibrated(trial) for trial in members], axis=0)
    return _average(job, members, logits, np.full((1, len(members)), 1 / len(members)), candidates)


def choose_members(logits: dict[int, Floats], levels: NDArray[np.intp], first: int, most: int) -> list[int]:
    """Add whichever trial lowers the log loss most, while one does. Accuracy is too noisy to choose by."""

    def loss(members: list[int]) -> float:
        mean = np.mean([logits[number] for number in members], axis=0)
        return float(nll(mean, fit_temperature(mean, levels), levels).mean())

    members = [first]
    while len(members) < min(most, len(logits)):
        best = min(([*members, number] for number in logits if number not in members), key=loss)
        if loss(best) >= loss(members) * (1 - _LEAST_GAIN):
            break
        members = best
    return members


def choose_partners(job: Job, stack: Trial, networks: Sequence[Trial], most_seconds: float) -> list[Trial]:
    """Add whichever network lowers the stack's log loss most, while it earns its cost.

    `most_seconds` is how long all the members together may take to grade an answer.
    """
    validation, members = Validation(job.data(), job.config.search), [stack]
    answers = np.bincount(validation.blocks)
    # Where few questions make few blocks, the noise is judged answer by answer.
    blocks = validation.blocks if len(answers) >= 2 * FOLDS else np.arange(len(validation.blocks))
    answers = np.bincount(blocks)

    def losses(trials: Sequence[Trial]) -> Floats:
        each = nll(_cross_fitted(trials, validation), 1.0, validation.truth.levels)
        return np.bincount(blocks, each[validation.counted]) / answers

    while len(members) <= job.config.search.average:
        seconds = sum(trial.grading_seconds or 0 for trial in members)
        rivals = [
            t for t in networks if t not in members and seconds + (t.grading_seconds or 0) <= most_seconds
        ]
        before, after = losses(members), {trial.number: losses([*members, trial]) for trial in rivals}
        worthy = [
            t
            for t in rivals
            if earns_its_cost(
                before, after[t.number], answers, (seconds, seconds + (t.grading_seconds or 0)), len(rivals)
            )
        ]
        if not worthy:
            break
        members.append(min(worthy, key=lambda trial: after[trial.number] @ answers))
    return members[1:]


def with_partners(
    job: Job, stack: Trial, partners: Sequence[Trial], candidates: Sequence[Coefficients]
) -> Average:
    """Alone, the stack keeps what cross-validation chose for it."""
    assert stack.best
    members, validation = [stack, *partners], Validation(job.data(), job.config.search)
    average = Average(trials=(stack.number,), weights=(), fit=stack.best, metrics=stack.epochs[0].metrics)
    steps = [average.metrics]
    for count in range(2, len(members) + 1):
        weights = fit_weights(*_by_member(members[:count], validation))
        average = _average(
            job, members[:count], _cross_fitted(members[:count], validation), weights, candidates
        )
        steps.append(average.metrics)
    return average.model_copy(update={"steps": tuple(steps)})


def fit_weights(
    logits: Floats, levels: NDArray[np.intp], is_new: NDArray[np.intp], before: Floats | None = None
) -> Floats:
    """The weights, [known and new, members], under which the members' calibrated logits add up best.

    They are drawn toward those `before`, which other answers have set, or else toward equal ones.
    """
    members = len(logits)
    start = np.full((2, members), 1 / members) if before is None else before
    pull = _PULL_TO_EQUAL if before is None else _PULL_TO_BEFORE

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(2, members)
        summed = np.einsum("am,mak->ak", weights[is_new], logits)
        errors = probabilities(summed, 1.0) - np.eye(logits.shape[2])[levels]
        slope = np.eye(2)[is_new].T @ np.einsum("ak,mak->am", errors, logits)
        off = weights - start
        apart = off - off[::-1]
        penalty = pull * (off**2).sum() / 2 + _PULL_TOGETHER * (apart**2).sum() / 4
        gradient = slope + pull * off + _PULL_TOGETHER * apart
        return float(nll(summed, 1.0, levels).sum() + penalty), gradient.ravel()

    return minimize(loss_and_gradient, start.ravel(), jac=True, bounds=[(0, None)] * start.size).x.reshape(
        2, members
    )


def _by_member(
    members: Sequence[Trial], validation: Validation
) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp]]:
    is_new = validation.parts["validation_questions"].astype(np.intp)
    return np.array([_calibrated(trial) for trial in members]), validation.truth.levels, is_new


def _cross_fitted(members: Sequence[Trial], validation: Validation) -> Floats:
    """The members' sum on validation. Each answer's weights are fitted without it."""
    logits, levels, is_new = _by_member(members, validation)
    folds, summed = np.arange(len(levels)) % FOLDS, np.empty_like(logits[0])
    for held in (folds == fold for fold in range(FOLDS)):
        weights = fit_weights(logits[:, ~held], levels[~held], is_new[~held])
        summed[held] = np.einsum("am,mak->ak", weights[is_new[held]], logits[:, held])
    return summed


def _calibrated(trial: Trial) -> Floats:
    assert trial.best
    return np.array(trial.best.logits) / trial.best.calibration.temperature


def _average(
    job: Job, members: Sequence[Trial], logits: Floats, weights: Floats, candidates: Sequence[Coefficients]
) -> Average:
    """`weights` are on the calibrated logits, with a second row if new questions have their own."""
    from ..training.features import Features

    fits = [trial.best for trial in members if trial.best]
    fit, metrics = Validation(job.data(), job.config.search).fit(
        fits[0].epoch, logits, Features.of(job).validation, candidates or (job.config.nssc.coefficients,)
    )
    known, *new = (weights / [one.calibration.temperature for one in fits]).tolist()
    return Average(
        trials=tuple(trial.number for trial in members),
        weights=known,
        new_weights=new[0] if new else (),
        fit=fit.model_copy(update={"logits": ()}),
        metrics=metrics,
    )
