"""Which task a study runs next. It is a pure function of the plan and the state, with no clock and no Ray.

A trial times its own first steps, and lowers its work or gives up if it would not end in the time that it is
given. So the plan's estimates only rank the trials, and leave out those that measured speeds rule out.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ..members import LEARNERS
from ..members.base import Cost
from ..training.encoding import GRACE
from ..training.records import Screening, Trial
from .climb import larger_trials, pairs_to_climb
from .plan import RANDOM_TRIALS, ROUND, Plan, Task, key_of

CLOSING_SECONDS = 30
"""To assemble the grader, load it, take the intervals and register it."""
WORTH_SPREADING = 120
"""Seconds on one device. With less work, starting a worker on each would save little."""
_WHOLE = 1 + 1e-9
LOADING_SECONDS = 12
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
    busy: float = 0.0
    """The share of the cluster that the running tasks take."""
    encoded: Collection[str] = ()
    """The frozen models whose encoding has been spread over the cluster."""


def next_task(plan: Plan, state: StudyState) -> Task | None:
    """Trials, then the selection, the refits and the test. None if nothing can start until a task ends.

    No task passes a more urgent one that waits for room, or a wide one would never get any.
    """
    task = _after_the_search(plan, state) if state.is_closed else _of_the_search(plan, state)
    return task if task and (not state.running or state.busy + task.share <= _WHOLE) else None


def _of_the_search(plan: Plan, state: StudyState) -> Task | None:
    task = next(wanted := _trials(plan, state), None)
    if task and task.is_quick and not LEARNERS[task.member].reads_tag and not is_second(task):
        # Where stacks run side by side, the slow ones' encoding would have to wait for them all.
        return _encoding(plan, state, [task, *wanted] if task.share < 1 else [task]) or task
    # A larger model's refit is the longest task, so it starts while draws can still fill the other GPUs.
    # The other members' start on the GPUs that the last draws leave idle.
    larger = larger_trials(plan, state.trials)
    has_climbed = larger and all(trial.state != "running" for trial in larger) and not _climbs(plan, task)
    refit = _refit(plan, state, larger if task else state.members) if has_climbed else None
    if task := _of_heads(plan, state, task) or refit or task:
        return _encoding(plan, state, [task]) or task
    has_ended = all(step == "refit" for step, _ in state.running)
    return Task("select", "select", share=0.0) if has_ended and state.members and plan.tests else None


def _after_the_search(plan: Plan, state: StudyState) -> Task | None:
    if state.is_tested or ("test", None) in state.running:
        return None
    test = None if state.running else Task("test", "assemble, test and register the grader")
    return _refit(plan, state, state.members) or test


def _refit(plan: Plan, state: StudyState, among: Sequence[Trial]) -> Task | None:
    """The longest first."""
    for trial in sorted(_to_refit(plan, state), key=lambda trial: -refit_seconds(plan, trial)):
        has_time = trial.number not in state.exported or refit_seconds(plan, trial) <= _spare(plan, state)
        if has_time and trial in among:
            own = plan.task_of(trial)
            return replace(own, step="refit", name=f"refit of {own.name}", number=trial.number)
    return None


def _encoding(plan: Plan, state: StudyState, tasks: Sequence[Task]) -> Task | None:
    """Every device fills the feature store for the first of these that is worth loading its model on each."""
    for task in tasks if plan.devices > 1 else ():
        if task.is_quick and task.cost.passes > WORTH_SPREADING and task.model not in state.encoded:
            name = f"encoding for the {task.name}"
            cost, left = Cost(task.cost.passes / plan.devices), min(task.seconds_left, state.seconds_left / 2)
            own = replace(task, step="encode", name=name, cost=cost, number=None, seconds_left=left)
            return replace(own, share=1.0, devices=task.devices * plan.devices)
    return None


def _climbs(plan: Plan, task: Task | None) -> bool:
    return bool(task and not task.is_quick and any(task.model == size.model for size in plan.larger))


def _is_early(state: StudyState) -> bool:
    """Whether stacks or heads still run, whose results decide the networks that are not drawn."""
    running = {number for step, number in state.running if step == "trial"}
    return any(step in ("encode", "heads", "effects") for step, _ in state.running) or any(
        LEARNERS[trial.member].leads_out_of_fold for trial in state.trials if trial.number in running
    )


def is_second(task: Task) -> bool:
    return LEARNERS[task.member].complements


def _of_heads(plan: Plan, state: StudyState, waiting: Task | None) -> Task | None:
    """Rounds, for as long as time is left to measure the effects after them. Then that.

    Once there are enough heads, they also leave the time for a second stack that is `waiting`.
    """
    if plan.heads is None or state.base is None or _is_early(state):
        return None
    heads, spare = [t for t in state.trials if t.screening and t.base == state.base], _spare(plan, state)
    if not heads:
        return plan.heads if spare + GRACE * plan.total_seconds > 0 and state.can_draw_heads else None
    each = ROUND * (heads[-1].screening or Screening()).seconds
    goes_on = state.measured != len(heads) or heads[-1].number < state.searched
    has_room = len(heads) < plan.most_heads and state.can_draw_heads and heads[-1].state != "failed"
    for_rounds = spare - _CLOSING_ROUNDS * each
    if waiting and is_second(waiting) and len(heads) >= _ENOUGH_HEADS:
        speed = _measured_over_planned(plan, state, waiting)
        needed = least_seconds(plan, waiting, speed) + _fitting_seconds(state)
        for_rounds -= needed * (needed < for_rounds)
    has_time = for_rounds > each and state.seconds < plan.search_seconds
    if any(trial.state == "running" for trial in heads) or (goes_on and has_room and has_time):
        return plan.heads
    if state.measured == len(heads) or not any(trial.state == "complete" for trial in heads):
        return None
    cost = Cost(fitting=_CLOSING_ROUNDS * each)
    return replace(
        plan.heads,
        step="effects",
        name="effects of the heads' settings",
        cost=cost,
        seconds_left=spare - each,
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
    waiting = 0
    for planned in (*plan.trials, *_climb(plan, state), *filter(None, [plan.drawn])):
        tried[planned.key] -= 1
        if tried[planned.key] >= 0 or not _is_wanted(plan, state, planned, recent):
            continue
        if planned is plan.drawn and not _may_draw(plan, state, waiting):
            continue
        if (
            plan.heads
            and _is_early(state)
            and not (planned.is_quick or planned.baseline or planned is plan.drawn)
        ):
            waiting += 1
            continue
        task, speed = _timed(plan, state, planned), _measured_over_planned(plan, state, planned)
        if task.seconds_left > least_seconds(plan, task, speed):
            yield task


def _climb(plan: Plan, state: StudyState) -> list[Task]:
    """It begins once half of the trials have, or two waves of them, or a third of the time has passed."""
    if not (plan.larger and plan.drawn) or _is_early(state):
        return []
    own = [trial for trial in state.trials if trial.member == plan.drawn.member]
    is_due = (
        len(own) >= (plan.most_trials // 2 if plan.most_trials else 2 / plan.drawn.share)
        or state.seconds >= min(plan.search_seconds, plan.total_seconds) / 3
    )
    # The small network's own pair has the heads' best settings, which may be the ones to take.
    has_pair = not any(t.state == "running" and plan.task_of(t) in plan.trials for t in own)
    is_ready = larger_trials(plan, own) or (is_due and has_pair)
    return pairs_to_climb(plan, state.trials, _spare(plan, state)) if is_ready else []


def _may_draw(plan: Plan, state: StudyState, waiting: int) -> bool:
    """Draws leave trials for those that are `waiting` and for the climb. At most a third are blind."""
    if not (plan.most_trials and plan.drawn):
        return True
    own = [trial for trial in state.trials if trial.member == plan.drawn.member]
    ended = sum(trial.state != "running" for trial in own)
    if ended < RANDOM_TRIALS and len(own) - ended >= max(RANDOM_TRIALS, plan.most_trials // 3):
        return False
    return len(own) + waiting + (0 if larger_trials(plan, own) else 2 * plan.pairs) < plan.most_trials


def _is_wanted(plan: Plan, state: StudyState, task: Task, recent: Sequence[Trial]) -> bool:
    """Whatever the time left."""
    own = [trial for trial in state.trials if trial.member == task.member]
    if task.is_quick and LEARNERS[task.member].reads_tag:  # a head
        return (state.measured if plan.heads else state.base) is not None and not _is_early(state)
    if is_second(task):  # one is tried, and only beside a lead that had time for all the answers
        leads = [
            plan.task_of(t).cost.grading for t in state.members[:1] if t.number == state.base and not t.limits
        ]
        is_smaller = any(task.cost.grading < one for one in leads)
        return is_smaller and all(trial.out_of_time for trial in own) and not _is_early(state)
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
        spare -= sum(refit_seconds(plan, trial) for trial in _to_refit(plan, state))
    return replace(task, seconds_left=spare)


def least_seconds(plan: Plan, task: Task, speed: float) -> float:
    return LOADING_SECONDS + speed * (task.cost.least + task.cost.grading * plan.size.to_test)


def _measured_over_planned(plan: Plan, state: StudyState, like: Task) -> float:
    """The least of its kind's trials, or of the lead's if it complements that. 0 if none was timed."""
    member = state.members[0].member if is_second(like) else like.member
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


def testers(plan: Plan, seconds: float) -> int:
    """The devices over which Ray Data spreads so much grading, or 0. The test's own task holds another."""
    return (plan.devices - 1) * (plan.devices > 2 and seconds > WORTH_SPREADING)


def _fitting_seconds(state: StudyState) -> float:
    first = [trial for trial in state.trials[:1] if LEARNERS[trial.member].cross_validates]
    return _FITTING * sum(epoch.seconds for trial in first for epoch in trial.epochs)


def _to_refit(plan: Plan, state: StudyState) -> list[Trial]:
    """Members that cross-validate are refitted as the grader is assembled."""
    slow = [trial for trial in state.members if plan.refits and not LEARNERS[trial.member].cross_validates]
    return [t for t in slow if t.number not in state.refitted and ("refit", t.number) not in state.running]


def refit_seconds(plan: Plan, trial: Trial) -> float:
    seconds = sum(epoch.seconds for epoch in trial.epochs[: trial.best.epoch if trial.best else 0])
    return LOADING_SECONDS + (1 + plan.size.validation / plan.size.answers) * seconds
