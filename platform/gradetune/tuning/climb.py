"""Which larger model a study fine-tunes, and with which settings. Like the scheduler, this is pure."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..config.loading import Settings
from ..config.search import LAMBDA
from ..members import LEARNERS
from ..training.records import Trial
from .plan import Plan, Task

_MODEL, _RATE = "model.name", "train.learning_rate"
_FIRST_RATE, _RATES = 0.5, (1, 0.5, 2, 0.25)
"""The first pair's learning rate over the best small network's, and each pair's over the first's."""
_GAIN = 0.01
"""The share of the log loss that a size must save, read frozen, to be taken in place of a smaller one."""


def larger_trials(plan: Plan, trials: Sequence[Trial]) -> list[Trial]:
    models = {task.model for task in plan.larger}
    return [t for t in trials if LEARNERS[t.member].distributed and t.params.get(_MODEL) in models]


def pairs_to_climb(plan: Plan, trials: Sequence[Trial], seconds: float) -> list[Task]:
    """Each with DiffCL's loss, and then its twin with λ = 0. Once one has begun, later trials change none."""
    if begun := larger_trials(plan, trials):
        size, first = plan.task_of(begun[0]), begun[0].params
    else:
        small = [trial for trial in trials if LEARNERS[trial.member].distributed and trial.value is not None]
        if not (small and (found := _size(plan, trials, seconds))):
            return []
        size, first = found, _settings(plan, found, small)
    pairs = min(plan.pairs, max(math.floor(1 / size.share + 1e-9) // 2, 1))
    return [
        replace(
            size,
            name=size.name + " with λ = 0" * bool(twin),
            params=first | {_RATE: first[_RATE] * times} | twin,
        )
        for times in _RATES[:pairs]
        for twin in ({}, {LAMBDA: 0.0})
    ]


def _size(plan: Plan, trials: Sequence[Trial], seconds: float) -> Task | None:
    """The next size up is always tried. A further one must have shown a gain as a frozen model."""
    frozen = {
        trial.params.get(_MODEL): trial.log_loss("cross_validation")
        for trial in trials
        if LEARNERS[trial.member].leads_out_of_fold
    }
    chosen = None
    for size in plan.larger:
        in_time = (
            size.cost.passes * math.ceil(2 * size.share) + size.cost.grading * plan.size.to_test < seconds
        )
        if in_time and (
            chosen is None
            or frozen.get(size.model, math.inf) < (1 - _GAIN) * frozen.get(chosen.model, math.inf)
        ):
            chosen = size
    return chosen


def _settings(plan: Plan, size: Task, small: Sequence[Trial]) -> Settings:
    """Of the best small network with λ > 0, apart from those that depend on its depth or set its cost."""
    assert size.params
    best = min(small, key=lambda trial: (trial.params.get(LAMBDA) == 0, trial.log_loss("validation")))
    own = {
        k: v
        for k, v in best.params.items()
        if not k.startswith(("model.", "train.epochs", "train.group_size"))
    }
    own = size.params | own | {LAMBDA: own.get(LAMBDA) or size.params[LAMBDA]}
    return own | {_RATE: own[_RATE] * _FIRST_RATE}
