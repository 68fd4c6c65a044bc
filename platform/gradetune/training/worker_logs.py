"""Warnings from wherever a trial runs, left in its folder for the driver to show."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ..storage import Folder

_FILE = "notes.json"


def read_worker_logs(trial: Folder) -> list[str]:
    return list(trial.read(_FILE) or ())


@contextmanager
def capturing_logs(trial: Folder) -> Iterator[None]:
    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            trial.write(_FILE, list(dict.fromkeys([*read_worker_logs(trial), record.getMessage()])))

    logger, handler = logging.getLogger("gradetune"), Notes(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
