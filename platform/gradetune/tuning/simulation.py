"""The scheduler on a made-up clock: what a study would run if every estimate were right."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..members import LEARNERS
from ..modeling.calibration import Calibration
from ..training.records import Epoch, Fit, Screening, Trial
from .climb import larger_trials
from .plan import ROUND, Plan, Task
from .scheduler import (
    LOADING_SECONDS,
    StudyState,
    delivery_seconds,
    is_second,
    least_seconds,
    next_task,
    refit_seconds,
    testers,
)

_START_SECONDS, _BUDGETS = 30, (*range(1, 10), *range(10, 60, 5), *range(60, 1441, 30))


class Scheduled(NamedTuple):
    task: Task
    start: float
    seconds: float


def simulate(plan: Plan, size_helps: bool = True) -> list[Scheduled]:
    """The first trial of each kind joins the grader, and so does the first of a larger size.

    If `size_helps`, each larger frozen model scores better. A trial that would give up for lack of time is
    left out.
    """
    state, now, done = StudyState(seconds_left=plan.total_seconds), 0.0, list[Scheduled]()
    running: list[tuple[float, Task, Trial | None]] = []
    while True:
        if (task := next_task(plan, state)) is None:
            if not running:
                return done
            running.remove(ended := min(running, key=lambda one: one[0]))
            now, state = ended[0], _after(plan, state, *ended[1:])
        elif task.step == "select":
            state = replace(state, is_closed=True)
        else:
            seconds, result = _as_planned(plan, state, task, size_helps)
            if result:
                task, begun = replace(task, number=result.number), {"state": "running", "best": None}
                state = replace(state, trials=[*state.trials, result.model_copy(update=begun)])
            running.append((now + seconds, task, result))
            done += [Scheduled(task, now, seconds)] * (not (result and result.out_of_time))
        state = replace(
            state,
            running=[(task.step, task.number) for _, task, _ in running],
            busy=sum(task.share for _, task, _ in running),
            exported=[trial.number for trial in state.members],
            seconds=now,
            seconds_left=plan.total_seconds - now,
        )


def gpu_seconds(schedule: Sequence[Scheduled]) -> float:
    """For which models hold GPUs. Heads and n-grams compute on CPUs, and do not count."""
    return sum(one.seconds * one.task.devices for one in schedule if one.task.model)


def minutes_for_a_model(plan: Plan) -> int | None:
    """The least budget in which, by the estimates, a stack gets a frozen model. None if none would."""

    def is_frozen(task: Task) -> bool:
        return bool(task.model and task.is_quick)

    short = replace(
        plan,
        trials=[task for task in plan.trials if task.is_quick and not is_second(task)],
        drawn=None,
        devices=1,
        most_heads=0,
    )
    for minutes in _BUDGETS if any(map(is_frozen, plan.trials)) else ():
        if any(
            is_frozen(one.task)
            for one in simulate(replace(short, total_seconds=60 * minutes - _START_SECONDS))
        ):
            return minutes
    return None


def _as_planned(plan: Plan, state: StudyState, task: Task, size_helps: bool) -> tuple[float, Trial | None]:
    """How long it takes, and a trial's record."""
    if task.step == "test":
        grading = plan.size.to_test * sum(trial.grading_seconds or 0 for trial in state.members)
        spread = LOADING_SECONDS + grading / devices if (devices := testers(plan, grading)) else grading
        return delivery_seconds(plan, state) - grading + spread, None
    if task.step == "encode":
        return LOADING_SECONDS + min(task.cost.passes, task.seconds_left), None
    if task.step in ("heads", "effects"):
        return task.cost.fitting, None
    if task.number is not None:
        return refit_seconds(plan, state.trials[task.number]), None
    cost, number = task.cost, len(state.trials)
    if task.is_quick and task.model in state.encoded:
        cost = cost._replace(passes=0)
    params = {"train.seed": number} if task.params is None else task.params
    trial = Trial(number=number, member=task.member, params=params, baseline=task.baseline)
    if task.seconds_left <= least_seconds(plan, task, 1.0):
        return LOADING_SECONDS, trial.model_copy(update={"state": "pruned", "reason": "time"})
    work = cost.fitting + min(
        cost.passes, task.seconds_left - LOADING_SECONDS - cost.grading * plan.size.to_test
    )
    fit = Fit(epoch=1, value=0, coefficients=(1, 0, 0), calibration=Calibration(), predictions=())
    metrics = {"cross_validation.log_loss": 1 / cost.grading if size_helps and cost.grading else 1.0}
    ended = {
        "epochs": (Epoch(number=1, losses={}, metrics=metrics, seconds=work),),
        "best": fit,
        "grading_seconds": cost.grading,
    }
    return LOADING_SECONDS + work, trial.model_copy(update=ended | {"state": "complete"})


def _after(plan: Plan, state: StudyState, task: Task, result: Trial | None) -> StudyState:
    if task.step == "encode":
        return replace(state, encoded=[*state.encoded, task.model])
    if task.step in ("heads", "effects"):
        return _after_heads(state, task)
    if result is None:
        return replace(state, is_tested=task.step == "test", refitted=[*state.refitted, task.number or 0])

    def kind(trial: Trial) -> tuple[str, bool]:
        return trial.member, bool(larger_trials(plan, [trial]))

    members = {kind(trial): trial for trial in state.members}
    if result.best and (kind(result) not in members or LEARNERS[result.member].cross_validates):
        members[kind(result)] = result
    trials = [result if trial.number == result.number else trial for trial in state.trials]
    base = (
        result.number
        if result.best and result.grading_seconds and LEARNERS[result.member].leads_out_of_fold
        else state.base
    )
    return replace(state, trials=trials, members=list(members.values()), base=base)


def _after_heads(state: StudyState, task: Task) -> StudyState:
    if task.step == "effects":
        return replace(state, measured=sum(trial.base == state.base for trial in state.trials))
    first, screening = len(state.trials), Screening(seconds=task.cost.fitting / ROUND)
    own = Trial(number=first, member=task.member, base=state.base, screening=screening, state="complete")
    return replace(
        state, trials=[*state.trials, *(own.model_copy(update={"number": first + n}) for n in range(ROUND))]
    )
