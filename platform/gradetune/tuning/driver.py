"""The one driver. It takes a study, or a sweep of studies, from its request to its registered graders."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from ..cluster.connection import connected
from ..cluster.interrupts import stopping_on_signals
from ..cluster.layout import read_capacity
from ..diagnosis.nodes import download_first, require_ready
from ..environment import home, temporarily
from ..errors import GradetuneError, InputError, Interrupted, first_line, full_disk
from ..registry.store import reaching_mlflow, require_mlflow
from . import presence
from .experiment import Experiment, new_identity
from .mlflow_sync import MlflowSync
from .progress import ProgressDisplay
from .request import E, Request

if TYPE_CHECKING:
    from .searcher import ExperimentSearcher

log = logging.getLogger(__name__)
_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints its table even when not verbose
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a task's last result says only that it is done
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a study is resumed from its own record, never from Tune's
    # Tune would start one process at a time, and show the autoscaler one trial's demand.
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
}


def run_study(request: Request[E], resume: bool) -> tuple[E, dict[str, Any]]:
    """Nothing is stored until the lock is held and the request is accepted."""
    experiment = request.find() if resume else None
    if experiment is None:
        request.check_data()
    identity = experiment.description.id if experiment else new_identity()
    require_mlflow()
    with _sole_driver(identity, experiment), ExitStack() as closing:
        if experiment:
            # Another driver may have changed it before the lock was taken.
            request.apply(experiment := experiment.open(experiment.folder) or experiment)
            closing.enter_context(_present(experiment))
        with ExitStack() as ray:
            capacity = None
            if experiment is None or experiment.has_work():
                ray.enter_context(connected())
                capacity = read_capacity()
                require_ready(experiment.config.cluster if experiment else request.cluster, capacity)
                if experiment is None:
                    with storing():
                        experiment = request.begin(capacity, identity)
                    closing.enter_context(_present(experiment))
                request.announce(experiment, capacity)
            mlflow = closing.enter_context(_closing_runs(experiment))
            experiment.reopen()
            if capacity:
                with reaching_mlflow():
                    mlflow.sync(experiment.studies())
                download_first(experiment.hub_models(), experiment.config.cluster, capacity)
                _run_tune(experiment, request.searcher(experiment, capacity), mlflow)
        return experiment, request.register(experiment, mlflow)


def _run_tune(experiment: Experiment, searcher: "ExperimentSearcher", mlflow: MlflowSync) -> None:
    """Run the searcher's tasks until it has no more, or is told to stop."""
    from ray import tune

    from .pruner import ResumableASHA
    from .trainable import TrialTrainable

    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # failures are on each trial's record
    filesystem, path = experiment.folder.filesystem()
    tune_config = tune.TuneConfig(
        search_alg=searcher,
        scheduler=ResumableASHA(searcher.study_of),
        num_samples=-1,
        reuse_actors=searcher.reuses_actors,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    run_config = tune.RunConfig(
        name="ray",
        storage_path=path,
        storage_filesystem=filesystem,
        failure_config=tune.FailureConfig(max_failures=experiment.config.cluster.max_failures),
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        callbacks=searcher.callbacks(),
        verbose=0,
    )
    with (
        stopping_on_signals(searcher.interrupt, "the current step"),
        (display := ProgressDisplay()).bars,
        _repeating(lambda: display.update(searcher.begun()), 0.5),
        _repeating(lambda: mlflow.try_sync([one.study for one in searcher.begun()]), 3),
        _repeating(searcher.watch, 0.5),
        _repeating(lambda: searcher.interrupt() if presence.is_asked_to_stop(experiment.folder) else None, 1),
        _repeating(searcher.save_clocks, 5),
        temporarily(_TUNE),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", FutureWarning)
        tune.Tuner(TrialTrainable, tune_config=tune_config, run_config=run_config).fit()
    if searcher.failure:
        raise searcher.failure
    (experiment.folder / "ray").remove()
    if searcher.interrupted:
        raise Interrupted("Stopped. Running trials wrote a checkpoint.")


@contextmanager
def _present(experiment: Experiment) -> Iterator[None]:
    """Meanwhile `studies`, `stop` and `delete` see that it runs."""
    with storing():
        if not presence.arrive(experiment.folder):
            raise InputError(
                f"{experiment.title} is running elsewhere. Stop that first, with `gradetune stop "
                f"{experiment.description.name}`. If it was killed, wait {presence.SILENT_SECONDS} s."
            )
    try:
        with _repeating(partial(presence.beat, experiment.folder), presence.BEAT_SECONDS):
            yield
    finally:
        with suppress(OSError):  # it must not hide why the storage failed
            presence.leave(experiment.folder)


def _sole_driver(identity: str, experiment: Experiment | None) -> AbstractContextManager[object]:
    with storing():
        try:
            return FileLock(home() / "locks" / f"{identity}.lock", timeout=0).acquire()
        except Timeout as error:
            title = experiment.title if experiment else "It"
            raise InputError(f"{title} is running in another process. Stop that first.") from error


@contextmanager
def _closing_runs(experiment: Experiment) -> Iterator[MlflowSync]:
    """However the work ends, close its MLflow runs and say how to go on."""
    mlflow, resume = MlflowSync(), f"To go on:\n  {experiment.resume_command()}"
    try:
        with storing():
            yield mlflow
    except (Interrupted, KeyboardInterrupt) as error:
        mlflow.try_sync(experiment.studies(), "KILLED")
        raise Interrupted(f"{str(error) or 'Stopped.'} {resume}") from None
    except BaseException as error:
        mlflow.try_sync(experiment.studies(), "FAILED")
        if not isinstance(error, GradetuneError) or isinstance(error, InputError):
            raise
        trials = [trial for study in experiment.studies() for trial in study.trials()]
        if trials and all(trial.state == "failed" and not trial.lost for trial in trials):
            raise  # a resume would change nothing
        raise GradetuneError(f"{error}\nFinished work is kept. {resume}") from error


@contextmanager
def storing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise full_disk(error) or GradetuneError(
            f"The study's storage failed ({first_line(error)}). Check cluster.storage and GRADETUNE_HOME."
        ) from error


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
