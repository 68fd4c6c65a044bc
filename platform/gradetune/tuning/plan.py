"""A study's plan: the trials that it would like to run, with their costs, and its budget."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..config.loading import Settings, with_overrides
from ..config.schema import Config
from ..data.answers import Answer
from ..data.splits import TrainingData
from ..errors import InputError
from ..evaluation.recorded_grades import probes_for
from ..members import LEARNERS, learner_of
from ..members.base import Cost, DataSize, Learner, Speeds
from ..planning.workload import CHARACTERS_PER_TOKEN
from ..training.defences import made_up_count
from ..training.records import Trial
from .space import Space


@dataclass(frozen=True)
class Task:
    step: Literal["trial", "select", "refit", "test"]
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

    def task_of(self, trial: Trial) -> Task:
        key = key_of(trial.member, trial.params, trial.baseline)
        unplanned = self.drawn if self.drawn and self.drawn.member == trial.member else None
        found = next((task for task in self.trials if task.key == key), unplanned)
        return found or Task("trial", trial.member, trial.member, params=trial.params)


def make_plan(
    config: Config,
    size: DataSize,
    speeds: Speeds,
    tunes: bool,
    start: Settings | None = None,
    tests: bool = True,
) -> Plan:
    """`start` is another search's best settings. Without `tunes`, it is the plan of `gradetune train`."""

    def trial(learner: Learner, params: Settings | None, baseline: bool = False) -> Task:
        try:
            own = with_overrides(config, params or {})
        except InputError:  # the trial will fail, and say why
            own = config
        name = learner.label(own) + " (the paper's setting)" * baseline
        name = "a trial that Optuna draws" if params is None and tunes else name
        model, cost = own.model.name or "", learner.estimate(own, size, speeds)
        return Task("trial", name, learner.kind, model if cost.grading else "", cost, params, baseline)

    trials = [trial(one, params) for one in LEARNERS.values() for params in one.trials(config, speeds)]
    trials.sort(key=lambda task: bool(task.cost.passes))
    searched, search, drawn = learner_of(config.method), config.search, None
    if not searched.cross_validates:
        points = Space(config, []).set_points(start) if tunes else []
        if any(LEARNERS[task.member].method for task in trials):
            points.sort(key=lambda point: point[1])  # the paper's setting is then there only to compare with
        trials, drawn = [*trials, *(trial(searched, *point) for point in points)], trial(searched, None)
    searching, total = (60 * (limit or math.inf) for limit in (search.minutes, search.total_minutes))
    return Plan(trials, drawn, size, search.trials, searching, total, tunes and search.refit, tests)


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
