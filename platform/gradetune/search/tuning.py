"""Running a study's agenda on Ray Tune, until it is done or asked to stop."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ray import tune

from ..cluster.layout import Capacity
from ..environment import temporarily
from ..errors import Interrupted
from ..training.halting import is_halted, set_halt
from .agenda import Agenda
from .mirror import Mirror
from .progress import showing_progress
from .pruner import Pruner
from .runner import Runner
from .study import Study

log = logging.getLogger(__name__)
_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints its table even when not verbose
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a task's last result says only that it is done
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a study is resumed from its own record, never from Tune's
}


def run_agenda(study: Study, capacity: Capacity, mirror: Mirror) -> None:
    set_halt(study.folder, False)
    agenda = Agenda(study, capacity)
    filesystem, path = study.folder.filesystem()
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # failures are on each trial's record
    with (
        temporarily(_TUNE),
        warnings.catch_warnings(),
        _halting_on_signals(study),
        showing_progress(study) as show,
        _repeating(show, 0.5),
        _repeating(mirror.try_sync, 3),
        _repeating(lambda: study.set_seconds(agenda.seconds), 5),
    ):
        warnings.simplefilter("ignore", FutureWarning)
        tune.Tuner(
            Runner,
            tune_config=tune.TuneConfig(
                search_alg=agenda,
                scheduler=Pruner(study),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="ray",
                storage_path=path,
                storage_filesystem=filesystem,
                failure_config=tune.FailureConfig(max_failures=study.config.cluster.max_failures),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    if agenda.failure:
        raise agenda.failure
    (study.folder / "ray").remove()
    if is_halted(study.folder):
        raise Interrupted("Stopped. Running trials wrote a checkpoint.")


@contextmanager
def _halting_on_signals(study: Study) -> Iterator[None]:
    """The first Ctrl-C, or a scheduler's SIGTERM, lets trials checkpoint. The second stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def halt(*_: object) -> None:
        for number in before:
            signal.signal(number, signal.default_int_handler)
        log.warning("Stopping after the current step. Press Ctrl-C again to stop at once.")
        set_halt(study.folder, True)

    before = {number: signal.signal(number, halt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Do something that the study does not depend on, now and then, and once more at the end."""
    ended = threading.Event()

    def repeat() -> None:
        last = False
        while not last:
            last = ended.wait(seconds)
            try:
                action()
            except Exception:
                log.debug("A background update failed.", exc_info=True)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
