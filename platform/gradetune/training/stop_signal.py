"""Asking all of a study's trials to stop at their next step, wherever they run."""

import time

from ..storage import Folder

_FILE = "halt.json"


def set_stop_signal(study: Folder, stop: bool) -> None:
    study.write(_FILE, stop)


def has_stop_signal(study: Folder) -> bool:
    return bool(study.read(_FILE))


class Heartbeat:
    """Shows a trial's step to the driver and looks for the stop signal, at most once a second."""

    def __init__(self, study: Folder, trial: Folder) -> None:
        self._study, self._trial, self._due = study, trial, 0.0

    def stopped(self, step: int, steps: int, loss: float | None = None) -> bool:
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + 1
        self._trial.write("step.json", {"step": step, "steps": steps, "loss": loss})
        return has_stop_signal(self._study)
