"""Ending long work cleanly on Ctrl-C."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def stopping_on_signals(stop: Callable[[], None], after: str) -> Iterator[None]:
    """The first Ctrl-C, or a scheduler's SIGTERM, calls `stop`. The second stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(*_: object) -> None:
        for number in before:
            signal.signal(number, signal.default_int_handler)
        log.warning("Stopping after %s. Press Ctrl-C again to stop at once.", after)
        stop()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
