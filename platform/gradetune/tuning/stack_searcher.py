"""The order of a study that stacks: cheap trials first, and each only if there is time to test it."""

import logging
import math
import time
from dataclasses import replace
from typing import Any

from ..cluster.layout import Capacity
from ..data.answers import Answer
from ..evaluation.recorded_grades import probes_for
from ..training.records import Average, Job, Trial
from .averaging import choose_partners, with_partners
from .searcher import StudySearcher
from .study import CLOSING_SECONDS, Study, read_test_answers
from .trainable import Task

log = logging.getLogger(__name__)
Point = tuple[dict[str, Any], bool]
_LOADING_SECONDS = 12
"""No trial is shorter."""
_FITTING = 2.0
"""A stack with a frozen model takes up to this many times as long to fit as the one without."""
_MINUTES_FOR_LARGER = 30
"""On CPUs, a larger frozen model grades only a few answers a second. Who asks for a short wait gets none."""
_SHARE_FOR_LARGER = 0.8
_MOST_FAILURES = 4
"""So many networks that fail in a row end the search."""
_KEPT_NETWORKS = 4
"""Exports kept beside the partners', since a later network may change which are best together."""


class StackSearcher(StudySearcher):
    def __init__(self, study: Study, capacity: Capacity, began: float | None = None) -> None:
        super().__init__(study, capacity, began=began)
        data, test = study.data(), read_test_answers(study.folder)
        graded = [*test, *(probe.answer for probe in probes_for(test, data.train, data.scale))]
        self._to_grade = sum(map(_length, graded)) / sum(map(_length, data.train)) * len(data.train)
        """What finalizing grades, in training answers of the mean length."""
        self._refit_share = 1 + len(data.validation) / len(data.train)
        self._partners: list[Trial] = []
        self._update_partners()

    def _has_budget(self) -> bool:
        study, trials = self.study, self.study.trials()
        if not trials:
            return True
        if study.is_closed() or trials[0].state == "failed":
            return False
        if self._next_stack(trials):
            return True
        networks = [trial for trial in trials if not trial.is_stack]
        if study.config.method == "stack" or not study.within_limits(len(networks), self.seconds):
            return False
        if [trial.state for trial in self._recent(networks)[-_MOST_FAILURES:]].count(
            "failed"
        ) == _MOST_FAILURES:
            return False
        is_drawn = self._set_point() is None
        timed_out = any(trial.out_of_time and self._was_drawn(trial) for trial in self._recent(networks))
        return self._deadline(is_drawn) - time.time() > _LOADING_SECONDS and not (is_drawn and timed_out)

    def _set_point(self) -> Point | None:
        trials = self.study.trials()
        if stack := self._next_stack(trials):
            return stack, False
        tried = [trial.params for trial in self._settled(trials)]
        return next((point for point in self._set_points() if point[0] not in tried), None)

    def _set_points(self) -> list[Point]:
        """The paper's setting comes last, since it is there to compare with."""
        return sorted(super()._set_points(), key=lambda point: point[1])

    def _next_stack(self, trials: list[Trial]) -> dict[str, Any] | None:
        config, sizes = self.study.config, self.study.description.sizes
        stacks = [trial for trial in self._settled(trials) if trial.is_stack]
        scored = [trial for trial in trials if trial.is_stack and trial.value is not None]
        largest = max(scored, key=lambda trial: sizes.get(trial.params["model.name"], 0), default=None)
        too_slow = [sizes[trial.params["model.name"]] for trial in stacks if trial.out_of_time]
        for model in ("", *config.stack.models):
            if any(trial.params["model.name"] == model for trial in stacks):
                continue
            if model and sizes[model] >= min(too_slow, default=math.inf):
                continue
            if model and self._stack_deadline() - time.time() < _LOADING_SECONDS:
                break
            if not (largest and largest.params["model.name"]) or self._is_worth_trying(model, largest):
                # Its settings say that it has no contrastive loss, under the keys that a network's have.
                loss = {"loss.lambda": 0.0, "loss.tau": config.loss.tau}
                thresholds = list(config.tagger.thresholds)
                return {"method": "stack", "model.name": model, **loss, "tagger.thresholds": thresholds}
        return None

    def _is_worth_trying(self, model: str, largest: Trial) -> bool:
        sizes, minutes = self.study.description.sizes, self.study.config.search.total_minutes
        ratio = sizes[model] / sizes[largest.params["model.name"]]
        if ratio <= 1:
            return ratio == 1
        seconds = ratio * (largest.epochs[0].seconds + self._grading_seconds([largest]))
        if model == self.study.config.stack.models[0]:
            return True  # a shorter budget fell back on a smaller one
        is_patient = self.capacity.gpus > 0 or (minutes or 0) >= _MINUTES_FOR_LARGER
        return is_patient and seconds < _SHARE_FOR_LARGER * self.seconds_left()

    def _recent(self, trials: list[Trial]) -> list[Trial]:
        return [trial for trial in trials if trial.number >= self.study.description.searched]

    def _settled(self, trials: list[Trial]) -> list[Trial]:
        """All but those that failed or were cut short before the budget was raised."""
        return [
            t for t in trials if self._recent([t]) or not (t.out_of_time or t.limits or t.state == "failed")
        ]

    def _was_drawn(self, trial: Trial) -> bool:
        return not (trial.is_stack or trial.baseline or trial.params in self.study.config.search.first_trials)

    def _trial_task(self, trial: Trial) -> Task:
        deadline = self._stack_deadline() if trial.is_stack else self._deadline(self._was_drawn(trial))
        job = super()._trial_task(trial).job
        return Task(replace(job, to_beat=None, deadline=deadline, answers_to_grade=self._to_grade))

    def _stack_deadline(self) -> float:
        """A stack replaces the grader so far, so no time is kept for that one."""
        first = self.study.trials()[:1]
        fitting = _FITTING * sum(epoch.seconds for trial in first for epoch in trial.epochs)
        return self.deadline - CLOSING_SECONDS - fitting

    def _deadline(self, after_refits: bool) -> float:
        """By when a network must have trained and graded. A drawn one is worth less than the refits."""
        winner = self.study.winner()
        grading = self._grading_seconds([winner, *self._partners] if winner else [])
        refits = sum(map(self._refit_seconds, self._partners)) if after_refits and self.study.refits else 0
        return self.deadline - CLOSING_SECONDS - grading - refits

    def _grading_seconds(self, members: list[Trial]) -> float:
        return self._to_grade * sum(trial.grading_seconds or 0 for trial in members)

    def _refit_seconds(self, trial: Trial) -> float:
        if (refit := Trial.read(self.study.refit_folder(trial))) and refit.state != "running":
            return 0.0
        epochs = trial.epochs[: trial.best.epoch if trial.best else 0]
        return _LOADING_SECONDS + self._refit_share * sum(epoch.seconds for epoch in epochs)

    def _laid_out(self, job: Job, alone: bool = False) -> tuple[Job, int]:
        return super()._laid_out(job, alone or job.config.method == "stack")

    def _update_partners(self) -> None:
        """They must be able to grade the test answers in the time left. Half of the margin may go to that."""
        if (winner := self.study.winner()) is None:
            return
        seconds = (self.seconds_left() - CLOSING_SECONDS / 2) / self._to_grade
        self._partners = choose_partners(self.study.job(winner), winner, self._networks(), seconds)

    def _networks(self) -> list[Trial]:
        """Those that have ended, and still have their weights."""
        ended = [t for t in self.study.trials() if not t.is_stack and t.state != "running"]
        return [
            t
            for t in ended
            if t.best and t.value is not None and self.study.job(t).export(t.best.epoch).sealed
        ]

    def _drop_losing_exports(self) -> None:
        self._update_partners()
        for trial in sorted(self._networks(), key=_log_loss)[_KEPT_NETWORKS:]:
            if trial not in self._partners:
                (self.study.trial_folder(trial.number) / "graders").remove()

    def _average(self, winner: Trial) -> Average:
        self._update_partners()
        left, refits = self._deadline(after_refits=False) - time.time(), []
        for trial in self._partners if self.study.refits else ():
            if self._refit_seconds(trial) <= max(left, 0):
                refits.append(trial.number)
                left -= self._refit_seconds(trial)
        seconds = self._grading_seconds([winner, *self._partners])
        log.info("The search has ended. Testing the grader will take about %.1f minutes.", seconds / 60)
        average = with_partners(self.study.job(winner), winner, self._partners, self._space.candidates)
        return average.model_copy(update={"refits": tuple(refits)})


def _length(answer: Answer) -> int:
    return len(answer.student_answer) + len(answer.references[0]) + 1


def _log_loss(trial: Trial) -> float:
    assert trial.best
    return trial.epochs[trial.best.epoch - 1].metrics.get("validation.log_loss", math.inf)
