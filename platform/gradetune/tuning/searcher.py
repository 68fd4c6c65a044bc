"""What Tune runs next: unfinished trials, new ones, the winner's refit, and its finished grader.

The refit and the finalizing are Tune trials too, so they reuse a warm actor and restart like any other.
"""

import math
import time
from dataclasses import replace
from typing import Any

from ray.tune import Callback
from ray.tune.search import Searcher

from ..cluster.layout import Capacity, lay_out
from ..cluster.ray_train import release_workers
from ..config.loading import with_overrides
from ..errors import GradetuneError, InputError
from ..training.records import Average, Job, Trial
from ..training.stop_signal import has_stop_signal, set_stop_signal
from .averaging import choose_average
from .sampler import Sampler, mode
from .space import Space
from .study import Study
from .trainable import BEST, LAST_ERROR, STOP_IS_INPUT, STOP_STUDY, Result, Task

_WITHOUT_ENSEMBLE = "Resume with search.average=1 to register the winner alone."


class ExperimentSearcher(Searcher):
    """What the driver needs beside Tune's own `suggest` and `on_trial_complete`. Other threads call these."""

    failure: GradetuneError | None = None
    """Why it stopped early, unless it was asked to."""
    interrupted = False
    reuses_actors = True

    def begun(self) -> list["StudySearcher"]:
        """Of each study that this driver has run so far."""
        raise NotImplementedError

    def study_of(self, trial_id: str) -> Study:
        """The study of a running task."""
        raise NotImplementedError

    def callbacks(self) -> list[Callback]:
        return []

    def interrupt(self) -> None:
        self.interrupted = True
        self.watch()

    def should_stop(self) -> bool:
        return self.interrupted

    def watch(self) -> None:
        """Once it should stop, have all trials write a checkpoint and end, also those begun meanwhile."""
        for one in self.begun() if self.should_stop() else ():
            if not one.ended:
                set_stop_signal(one.study.folder, True)

    def save_clocks(self) -> None:
        for one in self.begun():
            if not one.ended:
                one.study.set_seconds(one.seconds)

    def get_state(self) -> dict[str, Any]:
        """The folder holds all the state."""
        return {}


class StudySearcher(ExperimentSearcher):
    def __init__(
        self, study: Study, capacity: Capacity, neighbours: int | None = None, began: float | None = None
    ) -> None:
        """In a sweep, `neighbours` is how many trials of all its studies share the cluster's CPUs.

        `began` is the `time.time()` at which the command started.
        """
        super().__init__(BEST, mode(study.config.search))
        self.study, self.capacity, self._neighbours = study, capacity, neighbours
        self.ended = False
        set_stop_signal(study.folder, False)
        self._space = Space(study.config, study.data().train)
        self._sampler = Sampler(self._space) if self._space.outer else None
        self._clock_started = time.monotonic() - study.seconds()
        minutes = study.config.search.total_minutes or math.inf
        self.deadline = (began or time.time()) + minutes * 60 - study.seconds()
        self._running: dict[str, tuple[Task, int]] = {}
        """By Tune's id: the task, and how many of its size the cluster takes at once."""
        trials = self.past = study.trials()
        self._started = len(trials)
        self._waiting = [trial for trial in trials if trial.state == "running"]
        for trial in trials:
            self._introduce(trial)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._clock_started

    def seconds_left(self) -> float:
        """Of `search.total_minutes`. Infinite without it."""
        return self.deadline - time.time()

    def begun(self) -> list["StudySearcher"]:
        return [self]

    def study_of(self, trial_id: str) -> Study:
        return self.study

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """None makes Tune ask again later."""
        if any(len(self._running) >= at_once for _, at_once in self._running.values()):
            return None
        # Only a refit can start beside others once the budget is spent.
        busy = any(task.winner_folder or not task.job.refit_of for task, _ in self._running.values())
        if not self._waiting and busy and not self._has_budget():
            return None
        if self.failure or has_stop_signal(self.study.folder):
            self.interrupted = not self.failure
            return self.FINISHED
        while not self._waiting and self._has_budget():
            self._add_trial()
        prunable, search = False, self.study.config.search
        if self._waiting:
            trial = self._waiting.pop(0)
            task = self._trial_task(trial)
            prunable = search.prune and not trial.baseline and trial.params not in search.first_trials
        elif busy:
            return None
        elif (final := self._final_task()) is None:
            return None if self._running else self.FINISHED
        else:
            task = final
        self.study.pin_layout(task.job)
        job, at_once = self._laid_out(task.job, alone=bool(task.ensemble_members))
        self._running[trial_id] = replace(task, job=job), at_once
        return {"task": self._running[trial_id][0], "prunable": prunable}

    def on_trial_complete(self, trial_id: str, result: Result | None = None, error: bool = False) -> None:
        task, _ = self._running.pop(trial_id)
        job, result = task.job, result or {}
        if STOP_STUDY in result:
            self._stop((InputError if result[STOP_IS_INPUT] else GradetuneError)(result[STOP_STUDY]))
            return
        trial = job.trial()
        if error:
            if task.on_workers:
                release_workers()
            last = job.folder.read(LAST_ERROR)
            cause = (
                f"{last['cause']} (see {job.folder}/{LAST_ERROR})"
                if last
                else "its process was killed, perhaps for lack of memory, or its node was lost"
            )
            reason = f"It stopped {job.config.cluster.max_failures + 1} times: {cause}."
            if task.winner_folder or (job.refit_of and not self.study.stacks):
                remedy = f" {_WITHOUT_ENSEMBLE}" * (job.config.search.average > 1 and not self.study.stacks)
                self._stop(GradetuneError(f"The winner's grader could not be made. {reason}{remedy}"))
                return
            if trial.state == "running":
                trial = trial.write(job.folder, state="failed", reason=reason, lost=True)
        elif trial.state == "running" and BEST in result:
            trial = trial.write(job.folder, state="pruned")
        if trial.state != "running" and not task.winner_folder:
            if not trial.lost:
                (job.folder / "checkpoints").remove()
            if not job.refit_of:
                self._tell(trial)
                self._drop_losing_exports()

    def withdraw(self, trial_id: str) -> None:
        """Forget a task that was suggested and never started. A resume takes it up."""
        del self._running[trial_id]

    def _has_budget(self) -> bool:
        return self.study.has_budget(self._started, self.seconds)

    def _trial_task(self, trial: Trial) -> Task:
        candidates = () if trial.baseline else self._space.candidates
        leader = self.study.winner() if self.study.config.search.average == 1 else None
        return Task(self.study.job(trial, candidates=candidates, to_beat=leader.value if leader else None))

    def _add_trial(self) -> None:
        number = self._started
        if point := self._set_point():
            params, baseline = point
            draws = {} if "method" in params else self._space.placed(params)
            trial = Trial(number=number, params=params, draws=draws, baseline=baseline)
            self._introduce(trial)
        else:
            draws = self._sampler.ask(number) if self._sampler else {}
            trial = Trial(number=number, params=self._space.params(draws), draws=draws)
        try:
            self._laid_out(self.study.job(trial))
        except InputError as error:  # values that are each valid, but not together
            trial = trial.model_copy(update={"state": "failed", "reason": str(error)})
            self._tell(trial)
        else:
            self._waiting.append(trial)
        trial.write(self.study.trial_folder(number))
        self._started += 1

    def _set_point(self) -> tuple[dict[str, Any], bool] | None:
        """The next trial's, unless it is to be drawn."""
        return next(iter(self._set_points()[self._started :]), None)

    def _set_points(self) -> list[tuple[dict[str, Any], bool]]:
        """The first trials' settings, and whether each is the paper's."""
        about = self.study.description
        points = [(self._space.baseline(), True)] if about.config.search.baseline else []
        if about.start is not None:
            start = self._space.nearest(about.start)
            if all(
                with_overrides(about.config, start) != with_overrides(about.config, params)
                for params, _ in points
            ):
                points.insert(0, (start, False))
        points += [(dict(params), False) for params in about.config.search.first_trials]
        return points if about.command == "tune" else []

    def _final_task(self) -> Task | None:
        """A refit that is neither done nor running, and after all of them the finalizing."""
        study, winner = self.study, self.study.winner()
        if winner is None or not study.finalizes or study.test_scores(winner) is not None:
            return None
        if not study.stacks and len(study.members(winner)) > study.config.search.average:
            study.winner_folder(winner).remove()  # the first release's resume lowered it
        if not (self._running or study.average(winner)) and (average := self._average(winner)):
            average.write(study.winner_folder(winner))
        members, running = study.members(winner), [task.job.folder for task, _ in self._running.values()]
        jobs = [study.final_job(member) for member in members]
        for member, job in zip(members, jobs, strict=True):
            if job.folder in running or not job.refit_of:
                continue
            trial = Trial.read(job.folder) or Trial(number=member.number, params=member.params).write(
                job.folder
            )
            if trial.state == "running":
                return Task(job)
            if trial.state == "failed":
                own = f"`gradetune train` can train its settings: {study.params(member)}."
                remedy = own if member == winner else _WITHOUT_ENSEMBLE
                self._stop(
                    GradetuneError(f"The refit of trial {member.number} failed: {trial.reason} {remedy}")
                )
                return None
        return (
            None
            if running
            else Task(jobs[0], study.winner_folder(winner), study.average(winner), (*jobs[1:],))
        )

    def _average(self, winner: Trial) -> Average | None:
        if self.study.config.search.average == 1:
            return None
        return choose_average(self.study.job(winner), winner, self.study.trials(), self._space.candidates)

    def _laid_out(self, job: Job, alone: bool = False) -> tuple[Job, int]:
        """Testing an average takes long and runs `alone`, so it gets the CPUs that the trials shared."""
        search = job.config.search
        concurrency = 1 if alone else search.concurrency
        cluster, at_once = lay_out(job.config.cluster, self.capacity, concurrency, search.trials)
        if self._neighbours:
            cluster, _ = lay_out(job.config.cluster, self.capacity, self._neighbours, None)
            at_once = search.concurrency or lay_out(cluster, self.capacity, self._neighbours, None)[1]
        config = job.config.model_copy(update={"cluster": cluster})
        return replace(job, config=config, neighbours=self._neighbours or at_once), at_once

    def _introduce(self, trial: Trial) -> None:
        if self._sampler and trial.draws:
            self._sampler.ask(trial.number, trial.draws)
            self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        if self._sampler and trial.draws and trial.state != "running":
            self._sampler.tell(trial)

    def _drop_losing_exports(self) -> None:
        """In a study that averages, any trial may yet join the ensemble."""
        winner, keeps = self.study.winner(), self.study.refits or self.study.config.search.average > 1
        for trial in () if keeps else self.study.trials():
            if trial.state != "running" and not trial.lost and trial != winner:
                (self.study.trial_folder(trial.number) / "graders").remove()

    def _stop(self, failure: GradetuneError) -> None:
        self.failure = self.failure or failure
        if self._running:
            set_stop_signal(self.study.folder, True)
