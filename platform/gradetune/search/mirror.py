"""A study's record, as MLflow shows it: a parent run, and a child run for each trial.

Only the driver writes to MLflow, and only what the study's folder already holds. So trials need no
access to the server, and whatever it missed is sent when it is next reached.
"""

import logging
from typing import Any

from ..config.loading import settings_of
from ..errors import InputError, first_line
from ..registry.tracking import Run, Status, Tracker
from ..signals.tagger import Tagger
from ..training.records import Trial
from .space import COEFFICIENTS
from .study import Study

log = logging.getLogger(__name__)
_STATUS: dict[str, Status] = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


class Mirror:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.tracker = Tracker(study.description.name, study.description.id)
        self._reachable = True
        self._closed: set[int] = set()

    def sync(self, status: Status = "RUNNING", **outcome: Any) -> str:
        """Bring all runs up to date, and return the parent's id. An unfinished trial takes `status`."""
        about = self.study.description
        tags = {"data_fingerprint": about.data_fingerprint, "code_version": about.code_version}
        parent = Run(
            "study",
            about.name,
            "RUNNING",
            settings_of(about.config),
            tags | {"study_folder": str(self.study.folder)},
        )
        parent_id = self.tracker.log(parent)
        for trial in self.study.trials():
            if trial.number not in self._closed:
                self.tracker.log(self._child(trial, tags, status), parent_id)
                if trial.state != "running":
                    self._closed.add(trial.number)
        if status != "RUNNING":
            self.tracker.log(parent._replace(status=status, **outcome))
        return parent_id

    def try_sync(self, status: Status = "RUNNING") -> None:
        try:
            self.sync(status)
        except Exception as error:
            if self._reachable:
                log.warning(
                    "MLflow cannot be written to (%s). It will be sent what it misses.", first_line(error)
                )
            self._reachable = False
            self.tracker.forget()
        else:
            self._reachable = True

    def _child(self, trial: Trial, tags: dict[str, str], unfinished: Status) -> Run:
        try:
            config = self.study.job(trial).config
            tags = tags | {"tagger_version": Tagger(config.tagger).version}
        except InputError:  # its values do not go together, so it never had a tagger
            config = self.study.config
        params, ended = settings_of(config) | self.study.params(trial), trial.state != "running"
        if not ended:  # the inner search may yet choose others
            params = {key: value for key, value in params.items() if key not in COEFFICIENTS}
        curves = [
            {f"train.{name}": value for name, value in epoch.losses.items()}
            | epoch.metrics
            | {"objective": epoch.value or 0.0, "seconds": epoch.seconds}
            for epoch in trial.epochs
        ]
        more = {"state": trial.state, "reason": trial.reason, "baseline": str(trial.baseline).lower()}
        return Run(
            key=f"trial-{trial.number}",
            name=f"trial-{trial.number}",
            status=_STATUS.get(trial.state, unfinished),
            params=params,
            tags=tags | more,
            curves=curves,
            metrics={"best_value": trial.best.value, "best_epoch": trial.best.epoch}
            if ended and trial.best
            else {},
        )
