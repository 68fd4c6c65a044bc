"""Asking all of a study's trials to stop at their next step, wherever they run."""

import time

from ..storage import Folder

_FILE = "halt.json"


def set_halt(study: Folder, halt: bool) -> None:
    study.write(_FILE, halt)


def is_halted(study: Folder) -> bool:
    return bool(study.read(_FILE))


class Heartbeat:
    """Shows a trial's step to the driver and looks for a halt, at most once a second."""

    def __init__(self, study: Folder, trial: Folder) -> None:
        self._study, self._trial, self._due = study, trial, 0.0

    def halted(self, step: int, steps: int, loss: float) -> bool:
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + 1
        self._trial.write("step.json", {"step": step, "steps": steps, "loss": loss})
        return is_halted(self._study)
