"""Which task a study runs next. It is a pure function of the plan and the state, with no clock and no Ray.

A trial times its own first steps, and lowers its work or gives up if it would not end in the time that it is
given. So the plan's estimates only rank the trials, and leave out those that measured speeds rule out.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..members import LEARNERS
from ..members.base import Cost
from ..modeling.calibration import Calibration
from ..training.encoding import GRACE
from ..training.records import Epoch, Fit, Screening, Trial
from .plan import ROUND, Plan, Task, key_of

CLOSING_SECONDS = 30
"""To assemble the grader, load it, take the intervals and register it."""
_START_SECONDS, _BUDGETS = 30, (*range(1, 10), *range(10, 60, 5), *range(60, 1441, 30))
_LOADING_SECONDS = 12
"""No trial of a model is shorter."""
_FITTING = 2.0
"""A member that cross-validates takes up to this many times as long to fit as the first trial."""
_MOST_FAILURES = 4
"""Where only time limits the search, so many trials that fail in a row end it."""
_CLOSING_ROUNDS = 4
"""Measuring the effects, and fitting the best head, take about as long as so many rounds of heads."""
_ENOUGH_HEADS = 7 * ROUND
ROUNDS_WANTED, _MOST_FOR_HEADS = 11 + _CLOSING_ROUNDS, 1 / 4
"""The frozen model leaves time for these, up to this share of the budget."""


@dataclass(frozen=True)
class StudyState:
    trials: Sequence[Trial] = ()
    members: Sequence[Trial] = ()
    """Those that the grader has, or would have if the search ended now. The lead comes first."""
    running: Collection[tuple[str, int | None]] = ()
    """The step and the number of each task that has begun and not ended."""
    seconds: float = 0.0
    """Spent on the search."""
    seconds_left: float = float("inf")
    searched: int = 0
    """How many trials there were when a resume last changed the budget."""
    is_closed: bool = False
    """The members are selected."""
    exported: Collection[int] = ()
    """The members that can do without a refit, since their trials kept their weights."""
    refitted: Collection[int] = ()
    """The members whose refit has ended."""
    is_tested: bool = False
    base: int | None = None
    """The trial whose frozen model's outputs the heads read."""
    measured: int | None = None
    """How many of its heads there were when their effects were measured."""
    can_draw_heads: bool = True
    """False once their space has run out."""


def next_task(plan: Plan, state: StudyState) -> Task | None:
    """Trials, then the selection, the refits and the test. None if nothing can start until a task ends."""
    if not state.is_closed:
        task = next(_trials(plan, state), None)
        if not (task and task.runs_alone and not LEARNERS[task.member].reads_tag and not _is_second(task)):
            task = _of_heads(plan, state, task) or task
        return (
            task if task or state.running or not (state.members and plan.tests) else Task("select", "select")
        )
    if state.is_tested or ("test", None) in state.running:
        return None
    for trial in _to_refit(plan, state):
        if trial.number not in state.exported or _refit_seconds(plan, trial) <= _spare(plan, state):
            return Task("refit", f"refit of {plan.task_of(trial).name}", trial.member, number=trial.number)
    return None if state.running else Task("test", "assemble, test and register the grader")


def _is_second(task: Task) -> bool:
    return LEARNERS[task.member].complements


def _of_heads(plan: Plan, state: StudyState, waiting: Task | None) -> Task | None:
    """Rounds, for as long as time is left to measure the effects after them. Then that.

    Once there are enough heads, they also leave the time for a second stack that is `waiting`.
    """
    if plan.heads is None or state.base is None or any(step != "trial" for step, _ in state.running):
        return None
    heads, spare = [t for t in state.trials if t.screening and t.base == state.base], _spare(plan, state)
    if not heads:
        return plan.heads if spare + GRACE * plan.total_seconds > 0 and state.can_draw_heads else None
    each = ROUND * (heads[-1].screening or Screening()).seconds
    goes_on = state.measured != len(heads) or heads[-1].number < state.searched
    has_room = len(heads) < plan.most_heads and state.can_draw_heads and heads[-1].state != "failed"
    for_rounds = spare - _CLOSING_ROUNDS * each
    if waiting and _is_second(waiting) and len(heads) >= _ENOUGH_HEADS:
        speed = _measured_over_planned(plan, state, waiting)
        needed = _least_seconds(plan, waiting, speed) + _fitting_seconds(state)
        for_rounds -= needed * (needed < for_rounds)
    has_time = for_rounds > each and state.seconds < plan.search_seconds
    if any(trial.state == "running" for trial in heads) or (goes_on and has_room and has_time):
        return plan.heads
    if state.measured == len(heads) or not any(trial.state == "complete" for trial in heads):
        return None
    cost = Cost(fitting=_CLOSING_ROUNDS * each)
    return Task(
        "effects", "effects of the heads' settings", plan.heads.member, cost=cost, seconds_left=spare - each
    )


def _trials(plan: Plan, state: StudyState) -> Iterator[Task]:
    """Those that may start now, best first."""
    state = replace(state, trials=[trial for trial in state.trials if not trial.screening])
    for trial in state.trials:
        if trial.state == "running" and ("trial", trial.number) not in state.running:
            yield _timed(plan, state, replace(plan.task_of(trial), number=trial.number))
    # A longer budget tries again what a shorter one cut short, and what failed.
    recent = [trial for trial in state.trials if trial.number >= state.searched]
    earlier = [
        t
        for t in state.trials
        if t.number < state.searched and not (t.out_of_time or t.limits or t.state == "failed")
    ]
    tried = Counter(key_of(trial.member, trial.params, trial.baseline) for trial in (*earlier, *recent))
    for planned in (*plan.trials, *filter(None, [plan.drawn])):
        tried[planned.key] -= 1
        if tried[planned.key] < 0 and _is_wanted(plan, state, planned, recent):
            task, speed = _timed(plan, state, planned), _measured_over_planned(plan, state, planned)
            if task.seconds_left > _least_seconds(plan, task, speed):
                yield task


def _is_wanted(plan: Plan, state: StudyState, task: Task, recent: Sequence[Trial]) -> bool:
    """Whatever the time left."""
    own = [trial for trial in state.trials if trial.member == task.member]
    if plan.heads and task.member == plan.heads.member:
        return state.measured is not None
    if _is_second(task):  # one is tried, and only beside a lead that had time for all the answers
        leads = [
            plan.task_of(t).cost.grading for t in state.members[:1] if t.number == state.base and not t.limits
        ]
        return any(task.cost.grading < one for one in leads) and all(trial.out_of_time for trial in own)
    if LEARNERS[task.member].cross_validates:
        # These are alternatives. A smaller one is for when a larger is too slow, and not the other way round.
        scored = [plan.task_of(trial).cost.grading for trial in own if trial.value is not None]
        too_slow = [
            plan.task_of(trial).cost.grading for trial in own if trial.out_of_time and trial in recent
        ]
        return all(one <= task.cost.grading for one in scored) and all(
            one > task.cost.grading for one in too_slow
        )
    if not own:
        return state.seconds < plan.search_seconds or not state.members
    last = [trial for trial in own if trial.number >= state.searched]
    late = [plan.task_of(trial) for trial in last if trial.out_of_time]
    if any(
        one is task or (plan.drawn not in (one, task) and one.cost.least <= task.cost.least) for one in late
    ):
        return False  # one that is no slower has given up already
    if plan.most_trials is None and [t.state for t in last[-_MOST_FAILURES:]] == ["failed"] * _MOST_FAILURES:
        return False
    return len(own) < (plan.most_trials or len(own) + 1) and state.seconds < plan.search_seconds


def _timed(plan: Plan, state: StudyState, task: Task) -> Task:
    """With the time that it may take. The first lead, and what runs no model, have no limit."""
    learner, spare = LEARNERS[task.member], _spare(plan, state)
    others = [
        trial for trial in state.trials if trial.number != task.number and LEARNERS[trial.member].method
    ]
    if (learner.cross_validates and not task.cost.passes) or not others:
        return task
    if learner.leads_out_of_fold:  # it would replace the lead, so no time is kept to test that
        spare = state.seconds_left - CLOSING_SECONDS - 2 * _fitting_seconds(state)
        if plan.heads:
            spare -= min(ROUNDS_WANTED * plan.heads.cost.fitting, _MOST_FOR_HEADS * plan.total_seconds)
    elif task.params is None:  # a drawn trial is worth less than the members' refits
        spare -= sum(_refit_seconds(plan, trial) for trial in _to_refit(plan, state))
    return replace(task, seconds_left=spare)


def _least_seconds(plan: Plan, task: Task, speed: float) -> float:
    return _LOADING_SECONDS + speed * (task.cost.least + task.cost.grading * plan.size.to_test)


def _measured_over_planned(plan: Plan, state: StudyState, like: Task) -> float:
    """The least of its kind's trials, or of the lead's if it complements that. 0 if none was timed."""
    member = state.members[0].member if _is_second(like) else like.member
    pairs = ((t.grading_seconds, plan.task_of(t)) for t in state.trials if t.member == member)
    ratios = (
        own / task.cost.grading for own, task in pairs if own and task.cost.grading and task is not plan.drawn
    )
    return min(ratios, default=0.0)


def _spare(plan: Plan, state: StudyState) -> float:
    """The time left, less what it takes to deliver the members so far."""
    return state.seconds_left - delivery_seconds(plan, state)


def delivery_seconds(plan: Plan, state: StudyState) -> float:
    grading = sum(trial.grading_seconds or 0 for trial in state.members)
    joined = sum(
        _fitting_seconds(state)
        if one.grading_seconds
        else one.epochs[0].seconds  # its passes are not repeated
        for one in state.members[1:]
        if LEARNERS[one.member].cross_validates
    )
    return CLOSING_SECONDS + _fitting_seconds(state) + joined + plan.size.to_test * grading


def _fitting_seconds(state: StudyState) -> float:
    first = [trial for trial in state.trials[:1] if LEARNERS[trial.member].cross_validates]
    return _FITTING * sum(epoch.seconds for trial in first for epoch in trial.epochs)


def _to_refit(plan: Plan, state: StudyState) -> list[Trial]:
    """Members that cross-validate are refitted as the grader is assembled."""
    slow = [trial for trial in state.members if plan.refits and not LEARNERS[trial.member].cross_validates]
    return [t for t in slow if t.number not in state.refitted and ("refit", t.number) not in state.running]


def _refit_seconds(plan: Plan, trial: Trial) -> float:
    seconds = sum(epoch.seconds for epoch in trial.epochs[: trial.best.epoch if trial.best else 0])
    return _LOADING_SECONDS + (1 + plan.size.validation / plan.size.answers) * seconds


class Scheduled(NamedTuple):
    task: Task
    start: float
    seconds: float


def simulate(plan: Plan, at_once: int = 1) -> list[Scheduled]:
    """What `next_task` would run if every estimate were right, and the first trial of each kind joined.

    `at_once` trials fit the cluster. A trial that would give up for lack of time is left out.
    """
    state, now, done = StudyState(seconds_left=plan.total_seconds), 0.0, list[Scheduled]()
    running: list[tuple[float, Task, Trial | None]] = []
    while True:
        is_full = len(running) >= at_once or any(task.runs_alone for _, task, _ in running)
        task = None if is_full else next_task(plan, state)
        if task is None:
            if not running:
                return done
            running.remove(ended := min(running, key=lambda one: one[0]))
            now, state = ended[0], _after(state, *ended[1:])
        elif task.step == "select":
            state = replace(state, is_closed=True, exported=[trial.number for trial in state.members])
        elif task.step in ("heads", "effects"):  # these run alone, so they can end at once
            done.append(Scheduled(task, now, task.cost.fitting))
            now, state = now + task.cost.fitting, _after_heads(state, task)
        else:
            seconds, result = _as_planned(plan, state, task)
            if result:
                task = replace(task, number=result.number)
                state = replace(
                    state, trials=[*state.trials, Trial(**dict(result) | {"state": "running", "best": None})]
                )
            running.append((now + seconds, task, result))
            done += [Scheduled(task, now, seconds)] * (not (result and result.out_of_time))
        begun = [(task.step, task.number) for _, task, _ in running]
        state = replace(state, running=begun, seconds=now, seconds_left=plan.total_seconds - now)


def minutes_for_a_model(plan: Plan) -> int | None:
    """The least budget in which, by the estimates, a stack gets a frozen model. None if none would."""

    def is_frozen(task: Task) -> bool:
        return bool(task.model and task.runs_alone)

    short = replace(
        plan,
        trials=[task for task in plan.trials if task.runs_alone and not _is_second(task)],
        drawn=None,
        most_heads=0,
    )
    for minutes in _BUDGETS if any(map(is_frozen, plan.trials)) else ():
        if any(
            is_frozen(one.task)
            for one in simulate(replace(short, total_seconds=60 * minutes - _START_SECONDS))
        ):
            return minutes
    return None


def _as_planned(plan: Plan, state: StudyState, task: Task) -> tuple[float, Trial | None]:
    """How long it takes, and a trial's record."""
    if task.step == "test":
        return delivery_seconds(plan, state), None
    if task.number is not None:
        return _refit_seconds(plan, state.trials[task.number]), None
    cost, number = task.cost, len(state.trials)
    params = {"drawn": number} if task.params is None else task.params
    trial = Trial(number=number, member=task.member, params=params, baseline=task.baseline)
    if task.seconds_left <= _least_seconds(plan, task, 1.0):
        return _LOADING_SECONDS, trial.model_copy(update={"state": "pruned", "reason": "time"})
    work = cost.fitting + min(
        cost.passes, task.seconds_left - _LOADING_SECONDS - cost.grading * plan.size.to_test
    )
    fit = Fit(epoch=1, value=0, coefficients=(1, 0, 0), calibration=Calibration(), predictions=())
    ended = {
        "epochs": (Epoch(number=1, losses={}, seconds=work),),
        "best": fit,
        "grading_seconds": cost.grading,
    }
    return _LOADING_SECONDS + work, trial.model_copy(update=ended | {"state": "complete"})


def _after(state: StudyState, task: Task, result: Trial | None) -> StudyState:
    if result is None:
        return replace(state, is_tested=task.step == "test", refitted=[*state.refitted, task.number or 0])
    members = {trial.member: trial for trial in state.members}
    if result.best and (result.member not in members or LEARNERS[result.member].cross_validates):
        members[result.member] = result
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
