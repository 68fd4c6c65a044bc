"""Handing the scheduler's tasks to Ray Tune, and recording how they end.

Refits and the test are Tune trials too, so they reuse a warm actor and restart like any other.
"""

import logging
import math
import time
from dataclasses import replace
from functools import partial
from typing import Any

from ray.tune import Callback
from ray.tune.search import Searcher

from ..cluster.bulk import fill_feature_store, predictions_on_cluster
from ..cluster.layout import Capacity
from ..cluster.ray_train import release_workers
from ..config.schema import ClusterConfig
from ..errors import GradetuneError, InputError
from ..fitting.finalize import finalize
from ..fitting.screening import screen
from ..grader.blend import Blend
from ..members import LEARNERS
from ..members.base import Speeds
from ..modeling.feature_store import shared_folder
from ..storage import Folder
from ..training.records import Job, Measured, Selection, Trial
from ..training.stop_signal import has_stop_signal, set_stop_signal
from .closing import close_search
from .contenders import blend_so_far, drop_losing_exports, value_to_beat
from .heads import HeadSearch
from .measuring import measure
from .placement import Placer
from .plan import ROUND, Task, data_size, make_plan
from .sampler import Sampler, mode
from .scheduler import CLOSING_SECONDS, StudyState, delivery_seconds, next_task, testers
from .space import Space
from .study import Study, read_test_answers
from .trainable import BEST, LAST_ERROR, STOP_IS_INPUT, STOP_STUDY, Result, TuneTask

log = logging.getLogger(__name__)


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
        self.study, self._placer = study, Placer(study.config, capacity, study.sizing, neighbours)
        self.ended = False
        set_stop_signal(study.folder, False)
        self._space = Space(study.config, study.data().train)
        self._sampler = Sampler(self._space) if self._space.outer else None
        self._clock_started = time.monotonic() - study.seconds()
        minutes = study.config.search.total_minutes or math.inf
        self.deadline = (began or time.time()) + minutes * 60 - study.seconds()
        about, placer = study.description, self._placer
        size = data_size(study.config, study.data(), read_test_answers(study.folder))
        speeds = Speeds.of(about.sizes, placer.on_gpus, placer.of_one_device.cpus_per_worker or 1)
        self._planned = partial(
            make_plan,
            study.config,
            size,
            speeds,
            study.command == "tune",
            about.start,
            study.finalizes,
            placer=placer,
        )
        self._encoded: list[str] = []
        self._features = shared_folder(study.config.cluster.storage)
        self._heads: HeadSearch | None = None
        self._can_draw_heads = True
        self._plan_again()
        self._running: dict[str, tuple[Task, TuneTask]] = {}
        """By Tune's id: the task as planned and as sent."""
        self._must_wait = False
        self.past, self._blend = study.trials(), self._select()
        for trial in self.past:
            self._introduce(trial)

    def _plan_again(self) -> None:
        """Heads read the lead's frozen model, or where the lead has none, another stack's."""
        study = self.study
        frozen = [t for t in study.scored() if t.grading_seconds and LEARNERS[t.member].leads_out_of_fold]
        self._base = next((t.number for t in (study.winner(), *frozen[::-1]) if t and t in frozen), None)
        self._measured = None if self._base is None else Measured.read(study.trial_folder(self._base))
        self.plan = self._planned(self._measured)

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
        if self._running and self._must_wait:
            return None
        if self.failure or has_stop_signal(self.study.folder):
            self.interrupted = not self.failure
            return self.FINISHED
        while not self.failure and (task := next_task(self.plan, self._state())):
            if sent := self._prepare(task):
                self.study.pin_layout(sent.job)
                job, at_once = self._laid_out(sent.job, task)
                share = 1.0 if sent.spreads else 1 / at_once
                task = replace(task, number=None if sent.work else job.trial().number, share=share)
                self._running[trial_id] = task, (sent := replace(sent, job=job, features=self._features))
                is_drawn = task.step == "trial" and task.params is None
                return {"task": sent, "prunable": self.study.config.search.prune and is_drawn}
        self._must_wait = True  # only the end of a task can let another start
        return None if self._running else self.FINISHED

    def on_trial_complete(self, trial_id: str, result: Result | None = None, error: bool = False) -> None:
        (task, sent), self._must_wait = self._running.pop(trial_id), False
        job, result = sent.job, result or {}
        if STOP_STUDY in result:
            self._stop((InputError if result[STOP_IS_INPUT] else GradetuneError)(result[STOP_STUDY]))
            return
        if task.step == "encode":  # its trial does whatever is missing
            self._encoded.append(task.model)
            return
        trial = job.trial()
        if error:
            if sent.on_workers:
                release_workers()
            last = job.folder.read(LAST_ERROR)
            cause = (
                f"{last['cause']} (see {job.folder}/{LAST_ERROR})"
                if last
                else "its process was killed, perhaps for lack of memory, or its node was lost"
            )
            reason = f"It stopped {job.config.cluster.max_failures + 1} times: {cause}."
            if task.step == "test":
                self._stop(GradetuneError(f"The winner's grader could not be made. {reason}"))
            elif sent.work:
                self._give_up_heads(task, reason)
            elif trial.state == "running":
                trial = trial.write(job.folder, state="failed", reason=reason, lost=True)
        elif trial.state == "running" and BEST in result:
            trial = trial.write(job.folder, state="pruned")
        if task.step == "heads" and self._heads:
            for head in self._screened():
                self._heads.tell(head)
        elif task.step == "effects":
            self._plan_again()
        elif trial.state != "running" and not sent.work:
            if not trial.lost:
                (job.folder / "checkpoints").remove()
            if task.step == "trial":
                self._tell(trial)
                self._plan_again()
                self._blend = self._select()
                drop_losing_exports(self.study, self._members())

    def withdraw(self, trial_id: str) -> None:
        """Forget a task that was suggested and never started. A resume takes it up."""
        del self._running[trial_id]
        self._must_wait = False

    def _members(self) -> list[Trial]:
        study, trials = self.study, self.study.trials()
        if study.is_closed() and (winner := study.winner()):
            return study.members(winner)
        return [trials[int(name)] for name in self._blend.names] if self._blend else []

    def _state(self) -> StudyState:
        study, members = self.study, self._members()
        running = [task for task, _ in self._running.values()]
        state = StudyState(
            study.trials(),
            members,
            [(task.step, task.number) for task in running],
            self.seconds,
            self.seconds_left(),
            study.description.searched,
            exported=[member.number for member in members if study.has_export(member)],
            refitted=[refit.number for refit in study.refitted(members) if refit.state != "running"],
            busy=sum(task.share for task in running),
            encoded=self._encoded,
        )
        if study.is_closed():
            return replace(state, is_closed=True, is_tested=study.test_scores(members[0]) is not None)
        measured = self._measured.trials if self._measured else None
        return replace(state, base=self._base, measured=measured, can_draw_heads=self._can_draw_heads)

    def _select(self) -> Blend | None:
        """Members must have time to grade the test answers. Half of the margin may go to that."""
        return blend_so_far(self.study, (self.seconds_left() - CLOSING_SECONDS / 2) / self.plan.size.to_test)

    def _prepare(self, task: Task) -> TuneTask | None:
        """What a worker needs to run the task. None if there is nothing for one to do."""
        study = self.study
        if task.step == "select":
            self._close()
            return None
        if task.step == "test":
            return self._test(self._members())
        if task.step in ("heads", "effects"):
            return self._of_heads(task)
        if task.step == "encode":
            unwritten = Trial(number=0, member=task.member, params=task.params or {})
            job = study.job(
                unwritten, folder=study.folder / "encoding", deadline=time.time() + task.seconds_left
            )
            work = partial(fill_feature_store, job, self._on_devices(self.plan.devices), self._features)
            return TuneTask(job, work, spreads=True)
        trial = self._add_trial(task) if task.number is None else study.trials()[task.number]
        if task.step == "refit":
            if not study.refitted([trial]):
                Trial(number=trial.number, member=trial.member, params=trial.params).write(
                    study.refit_folder(trial)
                )
            return TuneTask(study.refit_job(trial))
        if trial.state != "running":
            return None
        winner, is_timed = study.winner(), bool(study.config.search.total_minutes)
        leads = [winner] if winner else [t for t in study.trials()[: trial.number] if t.state == "running"]
        is_optional = any(LEARNERS[one.member].leads_out_of_fold for one in leads)
        job = study.job(
            trial,
            candidates=() if trial.baseline else self._space.candidates,
            exports=not study.refits or is_timed or (is_optional and not self._placer.on_gpus),
            to_beat=value_to_beat(study, trial),
            deadline=time.time() + task.seconds_left,
            answers_to_grade=self.plan.size.to_test,
            is_optional=is_optional,
            has_fallback=task.has_fallback,
        )
        return TuneTask(job)

    def _on_devices(self, count: int) -> ClusterConfig:
        return self._placer.of_one_device.model_copy(
            update={"workers": count, "storage": self.study.folder.root}
        )

    def _screened(self) -> list[Trial]:
        return [trial for trial in self.study.trials() if trial.screening and trial.base == self._base]

    def _of_heads(self, task: Task) -> TuneTask | None:
        study, heads = self.study, self._screened()
        assert self._base is not None
        job = study.job(study.trials()[self._base])
        if task.step == "effects":
            return TuneTask(job, partial(measure, study.folder, self._base, time.time() + task.seconds_left))
        if not self._heads or self._heads.base != self._base:
            self._heads = HeadSearch(study.config, study.data(), self._base, heads)
        if not (running := [trial for trial in heads if trial.state == "running"]):
            drawn = self._heads.draw(len(study.trials()), min(ROUND, self.plan.most_heads - len(heads)))
            running = [trial.write(study.trial_folder(trial.number)) for trial in drawn]
            self._can_draw_heads = len(running) == ROUND
        params = {study.trial_folder(trial.number): trial.params for trial in running}
        return TuneTask(job, partial(screen, job, study.config, params)) if running else None

    def _give_up_heads(self, task: Task, reason: str) -> None:
        """The study can register a grader without them."""
        log.warning("The %s failed. %s", task.name, reason)
        for trial in (heads := self._screened()):
            if trial.state == "running":
                trial.write(self.study.trial_folder(trial.number), state="failed", reason=reason, lost=True)
        if task.step == "effects" and self._base is not None:
            Measured(trials=len(heads)).write(self.study.trial_folder(self._base))

    def _add_trial(self, task: Task) -> Trial:
        number, params = len(self.study.trials()), task.params
        if params is None:
            draws = self._sampler.ask(number) if self._sampler else {}
            trial = Trial(number=number, member=task.member, params=self._space.params(draws), draws=draws)
        else:
            is_larger = any(task.model == size.model for size in self.plan.larger)
            draws = {} if task.is_quick or is_larger else self._space.placed(params)
            base = self._base if task.is_quick and LEARNERS[task.member].reads_tag else None
            trial = Trial(
                number=number,
                member=task.member,
                params=params,
                draws=draws,
                baseline=task.baseline,
                base=base,
            )
            self._introduce(trial)
        try:
            self._laid_out(self.study.job(trial), task)
        except InputError as error:  # values that are each valid, but not together
            trial = trial.model_copy(update={"state": "failed", "reason": str(error)})
            self._tell(trial)
        return trial.write(self.study.trial_folder(number))

    def _close(self) -> None:
        study, self._blend = self.study, self._select()
        assert self._blend
        is_new = close_search(study, self._blend, self.plan, self._space, self._measured)
        if is_new and study.config.search.total_minutes:
            minutes = delivery_seconds(self.plan, self._state()) / 60
            log.info("The search has ended. Testing the grader will take about %.1f minutes.", minutes)

    def _test(self, members: list[Trial]) -> TuneTask | None:
        study = self.study
        for member in members:
            for refit in study.refitted([member]):
                if refit.state == "failed" and not study.has_export(member):
                    remedy = f"`gradetune train` can train its settings: {study.params(member)}."
                    remedy = (
                        remedy if member == members[0] else "Resume with search.average=1 to go without it."
                    )
                    self._stop(
                        GradetuneError(f"The refit of trial {member.number} failed: {refit.reason} {remedy}")
                    )
                    return None
        jobs = tuple(map(study.final_job, members))
        selection, folder = study.selection(members[0]), study.winner_folder(members[0])
        seconds = self.plan.size.to_test * sum(
            member.grading_seconds or self.plan.task_of(member).cost.grading for member in members
        )
        spread = self._on_devices(others) if (others := testers(self.plan, seconds)) else None
        return TuneTask(jobs[0], partial(_finalize, jobs, selection, folder, study.refits, spread))

    def _laid_out(self, job: Job, task: Task) -> tuple[Job, int]:
        """With how many such tasks fit the cluster at once."""
        has_model = bool(task.model or not task.is_quick or task.step == "test")
        cluster, at_once = self._placer.laid_out(job.config, task.is_quick, has_model)
        neighbours = self._placer.neighbours or min(at_once, job.config.search.trials or at_once)
        return replace(
            job, config=job.config.model_copy(update={"cluster": cluster}), neighbours=neighbours
        ), at_once

    def _introduce(self, trial: Trial) -> None:
        if self._sampler and trial.draws and not trial.screening:
            self._sampler.ask(trial.number, trial.draws)
            self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        if self._sampler and trial.draws and trial.state != "running":
            self._sampler.tell(trial)

    def _stop(self, failure: GradetuneError) -> None:
        self.failure = self.failure or failure
        if self._running:
            set_stop_signal(self.study.folder, True)


def _finalize(
    jobs: tuple[Job, ...], selection: Selection, folder: Folder, refits: bool, spread: ClusterConfig | None
) -> None:
    """In a worker, so that no test answer passes through Tune's files."""
    finalize(
        jobs,
        selection,
        folder,
        read_test_answers(jobs[0].study),
        refits,
        partial(predictions_on_cluster, spread) if spread else None,
    )
