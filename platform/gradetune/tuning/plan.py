"""A study's plan: the trials that it would like to run, with their costs, and its budget."""

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ..config.loading import Settings, with_overrides
from ..config.network import PAPER_LAMBDA
from ..config.schema import Config
from ..config.search import LAMBDA, THRESHOLDS
from ..data.answers import Answer, by_split
from ..data.splits import TrainingData, shuffled
from ..errors import InputError
from ..evaluation.recorded_grades import probes_for
from ..members import LEARNERS, learner_of
from ..members.base import Cost, DataSize, Learner, Speeds
from ..members.head import HeadLearner
from ..planning.workload import CHARACTERS_PER_TOKEN
from ..training.defences import made_up_count
from ..training.records import Measured, Trial
from .placement import Place, Placer
from .space import Space

ROUND, _FEWEST_FOR_HEADS, _MOST_PAIRS = 32, 40, 4
RANDOM_TRIALS = 6
"""Trials before TPE starts to follow the scores. Optuna's own 10 would be most of a small budget."""
_SHARE_FOR_THE_TEST, _FEWEST_TESTED = 1 / 8, 1000
_ROUND_OVER_ONE, _DRAWING_SECONDS = 3.0, 4.0
"""A round takes about so many times as long as one head's own trial, and more to draw and record."""


@dataclass(frozen=True)
class Task:
    step: Literal["encode", "trial", "heads", "effects", "select", "refit", "test"]
    name: str
    member: str = ""
    """The kind of member that it fits."""
    model: str = ""
    cost: Cost = Cost()  # noqa: RUF009
    params: Settings | None = None
    """A trial's own settings. None if Optuna is to draw them."""
    baseline: bool = False
    number: int | None = None
    """Of the trial that it goes on with, or refits."""
    seconds_left: float = math.inf
    """Within this time a trial must end, and its member grade the test answers."""
    has_fallback: bool = False
    """The plan has a faster model for the same kind of member."""
    share: float = 1.0
    """Of the cluster."""
    devices: float = 0.0
    """GPUs, or on CPUs cores."""

    @property
    def is_quick(self) -> bool:
        """It trains no network."""
        return not self.member or LEARNERS[self.member].cross_validates

    @cached_property
    def key(self) -> str:
        return key_of(self.member, self.params, self.baseline)


def key_of(member: str, params: Settings | None, baseline: bool) -> str:
    """Equal for a planned trial and the trial that ran it."""
    return json.dumps([member, params, baseline], sort_keys=True)


@dataclass(frozen=True)
class Plan:
    trials: Sequence[Task]
    """In the order in which they are tried."""
    drawn: Task | None
    """What follows them, again and again, while the budget lasts."""
    size: DataSize
    most_trials: int | None = None
    """Of learners that do not cross-validate."""
    search_seconds: float = math.inf
    """No such trial starts after this time."""
    total_seconds: float = math.inf
    refits: bool = True
    tests: bool = True
    """A sweep's search only finds settings, and makes no grader."""
    heads: Task | None = None
    """A round of heads, which are trained side by side. Rounds follow the stack."""
    most_heads: int = 0
    larger: Sequence[Task] = ()
    """The sizes that the study may climb to, smallest first."""
    pairs: int = 0
    """The most pairs of trials at that size."""
    devices: int = 1
    """Over which encoding can be spread."""

    def task_of(self, trial: Trial) -> Task:
        key = key_of(trial.member, trial.params, trial.baseline)
        own = (task for task in self.larger if task.model == trial.params.get("model.name"))
        unplanned = next(own, self.drawn) if self.drawn and self.drawn.member == trial.member else None
        found = next((task for task in self.trials if task.key == key), unplanned)
        return found or Task("trial", trial.member, trial.member, params=trial.params)


def make_plan(
    config: Config,
    size: DataSize,
    speeds: Speeds,
    tunes: bool,
    start: Settings | None = None,
    tests: bool = True,
    measured: Measured | None = None,
    placer: Placer | None = None,
) -> Plan:
    """`start` is another search's best settings. Without `tunes`, it is the plan of `gradetune train`.

    A study plans again once its heads are `measured`, since their settings decide the trials that follow.
    Without a `placer`, each task takes the whole cluster.
    """

    def trial(learner: Learner, params: Settings | None, baseline: bool = False) -> Task:
        try:
            own = with_overrides(config, params or {})
        except InputError:  # the trial will fail, and say why
            own = config
        name = learner.label(own) + " (the paper's setting)" * baseline
        name += " with λ = 0" * (learner.distributed and (params or {}).get(LAMBDA) == 0)
        name = "a trial that Optuna draws" if params is None and tunes else name
        cost = learner.estimate(own, size, speeds)
        model = (own.model.name or "") if cost.grading else ""
        place = (placer and placer.place(own, learner.cross_validates, bool(model))) or Place()
        if place.seconds:
            cost = cost._replace(passes=place.seconds)
        elif place.devices and not speeds.on_gpus:
            cost = learner.estimate(
                own,
                size,
                speeds.on_cores(
                    place.devices / own.cluster.workers if learner.distributed else place.devices
                ),
            )
        return Task(
            "trial",
            name,
            learner.kind,
            model,
            cost,
            params,
            baseline,
            share=place.share,
            devices=place.devices,
        )

    trials = [trial(one, params) for one in LEARNERS.values() for params in one.trials(config, speeds)]
    trials.sort(key=lambda task: bool(task.cost.passes))
    models = [task.cost.grading for task in trials if task.cost.passes]
    trials = [replace(task, has_fallback=task.cost.grading > min(models, default=0)) for task in trials]
    has_heads = bool(tunes and tests and config.search.stack and config.head.trials)
    found, heads = measured or Measured(trials=0, best={}, contrastive={LAMBDA: PAPER_LAMBDA}), None
    if has_heads and models and size.answers >= _FEWEST_FOR_HEADS:
        best = trial(HeadLearner(), found.best)
        cost = Cost(fitting=_DRAWING_SECONDS + _ROUND_OVER_ONE * best.cost.fitting)
        heads = replace(best, step="heads", name=f"{ROUND} DiffCL heads", cost=cost, params=None)
        trials += [best] * (found.best is not None)
    elif config.head.trials and models and not tunes:
        trials.append(trial(HeadLearner(), {}))
    trials.sort(key=lambda task: LEARNERS[task.member].complements)  # the best head goes before it
    searched, search, drawn, larger, pairs = learner_of(config.method), config.search, None, [], 0
    if not searched.cross_validates:
        points = Space(config, []).set_points(start) if tunes else []
        if any(LEARNERS[task.member].method for task in trials):
            points.sort(key=lambda point: point[1])  # the paper's setting is then there only to compare with
        if has_heads:
            points = [(own, is_paper) for params, is_paper in points for own in _paired(params, found)]
        trials, drawn = [*trials, *(trial(searched, *point) for point in points)], trial(searched, None)
        most = search.trials or sys.maxsize
        if tests and searched.distributed and (pairs := min(most_pairs(most), (most - len(points)) // 2)) > 0:
            own = {
                LAMBDA: config.loss.lambda_ or PAPER_LAMBDA,
                "train.learning_rate": config.train.learning_rate,
            }
            sizes = (trial(searched, own | {"model.name": model}) for model in search.larger_models)
            larger = [task for task in sizes if task.devices or not placer]
    searching, total = (60 * (limit or math.inf) for limit in (search.minutes, search.total_minutes))
    refits = tunes and search.refit
    plan = Plan(
        trials, drawn, size, search.trials, searching, total, refits, tests, heads, config.head.trials
    )
    # A speed limit changes the frozen model's depth, which only its own trial finds out.
    devices = placer.devices if placer and not search.answers_per_second else 1
    return replace(plan, larger=larger, pairs=pairs if larger else 0, devices=devices)


def most_pairs(trials: int) -> int:
    """At the larger size."""
    return min(_MOST_PAIRS, max(trials // 8, 1))


def _paired(params: Settings, found: Measured) -> list[Settings]:
    """A network with λ = 0 gets a twin with the best head's loss. That goes first if it helped the head."""
    if params.get(LAMBDA) != 0 or not found.contrastive:
        return [params]
    own = {key: value for key, value in found.contrastive.items() if not key.startswith("head.")}
    control = {key: value for key, value in own.items() if key == THRESHOLDS} | params
    helps = any(effect.setting == LAMBDA and effect.log_loss.high < 0 for effect in found.effects)
    return [control, own | params | {LAMBDA: own[LAMBDA]}][:: -1 if helps else 1]


def data_size(config: Config, data: TrainingData, test: Sequence[Answer]) -> DataSize:
    def tokens(answers: Sequence[Answer]) -> float:
        return sum(
            len(a.student_answer) + len(a.references[0]) for a in answers
        ) / CHARACTERS_PER_TOKEN + 3 * len(answers)

    count, probes = len(data.train), [probe.answer for probe in probes_for(test, data.train, data.scale)]
    mean, asked = (
        tokens(data.train) / count,
        sum(len(a.question) for a in data.train) / CHARACTERS_PER_TOKEN / count,
    )
    made_up = made_up_count(count, config.defence)
    return DataSize(count, len(data.validation), made_up, mean, asked, tokens([*test, *probes]) / mean)


def answers_to_test(
    config: Config, data: TrainingData, test: Sequence[Answer], speeds: Speeds
) -> list[Answer]:
    """All, unless that would take the time in which the frozen model could read the training answers.

    The largest splits are then sampled. That hardly widens an interval, which is mostly over questions.
    """
    size, model = data_size(config, data, test), next(iter(config.stack.models), None)
    each, minutes = size.tokens * speeds.per_token(model), config.search.total_minutes
    most = config.search.test_answers
    if most is None and config.search.stack and minutes and each:
        sizes = [len(own) for own in by_split(test).values()]
        spare = 60 * minutes * _SHARE_FOR_THE_TEST / each - (size.to_test - len(test))
        fitting = (
            n
            for n in range(max(sizes, default=0), _FEWEST_TESTED, -1)
            if sum(min(n, own) for own in sizes) <= spare
        )
        most = next(fitting, _FEWEST_TESTED)
    kept = {id(answer) for own in by_split(test).values() for answer in shuffled(own)[:most]}
    return [answer for answer in test if id(answer) in kept]
