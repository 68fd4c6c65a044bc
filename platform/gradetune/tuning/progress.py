"""Showing a study's progress on standard error: bars on a terminal, lines in a log."""

import logging
import math
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from ..evaluation.metrics import sign
from ..members import LEARNERS
from ..storage import Folder
from ..training.records import Trial
from ..training.worker_logs import read_worker_logs
from .labels import brief, described
from .study import Study

if TYPE_CHECKING:
    from .searcher import StudySearcher

log = logging.getLogger(__name__)
_LINE_SECONDS, _HEADS_A_LINE = 60, 64
_PATIENCE_SECONDS = 90
_BUDGET = "budget"


class ProgressDisplay:
    def __init__(self) -> None:
        console = Console(stderr=True)
        name = TextColumn("{task.description}", markup=False)  # a sweep's labels are the user's text
        columns = name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        self.bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.tasks: dict[str, TaskID] = {}
        self.told: dict[str, tuple[int, str | None]] = {}
        self.has_ended: dict[Study, bool] = {}
        self.waiting: dict[str, float] = {}
        self.notes: set[str] = set()
        self.line_due: dict[str, float] = {}
        self.ended = self.heads_told = 0

    def update(self, searchers: Iterable["StudySearcher"]) -> None:
        """Each study is shown while it runs, and once more after it has ended."""
        for searcher in searchers:
            study = searcher.study
            if study not in self.has_ended:
                self.told |= {_label(study, past): (len(past.epochs), past.state) for past in searcher.past}
            if not self.has_ended.get(study):
                self.has_ended[study] = searcher.ended
                self._show_study(study)
                self._show_budget(study, searcher.seconds_left())

    def _show_budget(self, study: Study, left: float) -> None:
        """The time left and the best so far: as a bar, or as a line each minute and after each trial."""
        minutes, winner, metric = (
            study.config.search.total_minutes,
            study.winner(),
            study.config.search.metric,
        )
        if not minutes:
            return
        text = f"{max(left, 0) / 60:.1f} of {minutes:g} minutes left."
        if winner:
            scored = [trial for trial in study.trials() if trial.value is not None]
            best = max(scored, key=lambda trial: sign(metric) * (trial.value or 0))
            text += f" Best so far: trial {best.number}, with validation {metric} {best.value:.4f}."
        if _BUDGET not in self.tasks:
            self.tasks[_BUDGET] = self.bars.add_task(text, total=round(minutes * 60))
        self.bars.update(self.tasks[_BUDGET], completed=round(minutes * 60 - max(left, 0)), description=text)
        now, ended = time.monotonic(), sum(state != "running" for _, state in self.told.values())
        if self.bars.disable and (ended != self.ended or now > self.line_due.get(_BUDGET, 0)):
            self.ended, self.line_due[_BUDGET] = ended, now + _LINE_SECONDS
            log.info("%s", text)

    def _show_study(self, study: Study) -> None:
        trials = study.trials()
        for trial in trials:
            if not trial.screening:
                self._show(study, _label(study, trial), trial, study.trial_folder(trial.number))
        heads = [(trial.state, trial.screening) for trial in trials if trial.screening]
        losses = [scores.log_loss for state, scores in heads if state == "complete"]
        if (
            losses
            and (ended := sum(state != "running" for state, _ in heads)) >= self.heads_told + _HEADS_A_LINE
        ):
            self.heads_told = ended
            log.info(
                "%d DiffCL heads are scored. With the best, the blend's log loss is %.4f.", ended, min(losses)
            )
        if study.refits and all(t.state != "running" for t in trials) and (winner := study.winner()):
            for refit in study.refitted(study.members(winner)):
                self._show(study, f"Refit of trial {refit.number}", refit, study.refit_folder(refit))

    def _show(self, study: Study, label: str, trial: Trial, folder: Folder) -> None:
        epochs, state = self.told.get(label, (0, None))
        self.told[label] = len(trial.epochs), trial.state
        metric = study.config.search.metric
        if state is None:
            settings = " ".join(f"{key}={brief(value)}" for key, value in trial.params.items())
            settings = (
                f"It fits the {described(study, trial)}."
                if LEARNERS[trial.member].cross_validates
                else settings
            )
            log.info("%s starts%s. %s", label, " (the paper's setting)" * trial.baseline, settings)
        for note in read_worker_logs(folder) if trial.state == "running" or state != trial.state else ():
            if note not in self.notes:
                self.notes.add(note)
                log.warning("%s", note)
        for epoch in (epoch for epoch in trial.epochs[epochs:] if epoch.losses):
            score = "" if epoch.value is None else f", validation {metric} {epoch.value:.4f}"
            log.info("%s, epoch %d: loss %.4f%s", label, epoch.number, epoch.losses["loss"], score)
        if trial.state == "running":
            self._show_step(label, folder.read("step.json"))
        elif state != trial.state:
            if label in self.tasks:
                self.bars.remove_task(self.tasks.pop(label))
            if trial.state == "failed":
                log.warning("%s failed. %s", label, trial.reason)
            elif trial.out_of_time:
                log.info("%s is stopped. %s", label, trial.reason)
            elif trial.epochs[-1].value is not None:  # a refit has none
                log.info("%s is %s, with %s %.4f.", label, trial.state, metric, trial.value)

    def _show_step(self, label: str, at: dict[str, Any] | None) -> None:
        if at is None:
            if time.monotonic() > self.waiting.setdefault(label, time.monotonic() + _PATIENCE_SECONDS):
                import ray

                self.waiting[label], free = math.inf, ray.available_resources()
                log.warning(
                    "%s has not begun to train. It is loading its model, or waiting for resources: "
                    "%g CPUs and %g GPUs are free. If other work holds some, lower cluster.cpus_per_worker.",
                    label,
                    free.get("CPU", 0),
                    free.get("GPU", 0),
                )
            return
        if label not in self.tasks:
            self.tasks[label] = self.bars.add_task(label, total=at["steps"])
        doing = "reading the answers" if at["loss"] is None else f"loss {at['loss']:.3f}"
        self.bars.update(
            self.tasks[label], completed=at["step"], total=at["steps"], description=f"{label}, {doing}"
        )
        now = time.monotonic()
        if self.bars.disable and now > self.line_due.setdefault(label, now + _LINE_SECONDS):
            self.line_due[label] = now + _LINE_SECONDS
            log.info("%s is at step %d of %d.", label, at["step"], at["steps"])


def _label(study: Study, trial: Trial) -> str:
    if not study.label:
        return f"Trial {trial.number}"
    is_alone = study.command == "train" and not trial.number  # a head may follow a stack
    return study.label if is_alone else f"{study.label}, trial {trial.number}"
