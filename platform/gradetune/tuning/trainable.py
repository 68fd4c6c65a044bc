"""The Tune actor. It takes one task after another, so torch is imported once, not once per trial."""

import gc
import logging
import math
import sys
import traceback
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune

from ..cluster.ray_train import epochs_on_workers
from ..cluster.worker import prepare_process, record_placement
from ..config.loading import fields
from ..environment import temporarily
from ..errors import InputError, first_line
from ..evaluation.metrics import sign
from ..members import LEARNERS
from ..modeling.feature_store import SHARED
from ..modeling.pretrained import DownloadFailed
from ..training.failures import PassTooLarge, study_failure, trial_failure
from ..training.records import Job, Trial
from ..training.worker_logs import capturing_logs

log = logging.getLogger(__name__)
EPOCH, BEST = "epoch", "best"
"""What a result tells the search: the number of an epoch, and the best value up to it."""
RANK = "rank"
"""BEST, with ties broken by the epoch's validation loss. ASHA stops no trial that ties with the median,
and on a small validation set most early trials do."""
_TIE_BREAK = 1e-9
STOP_STUDY, STOP_IS_INPUT = "stop_study", "stop_is_input"
SURVIVED = "survived"
LAST_ERROR = "error.json"
_MICRO_BATCH = "micro_batch.json"
Result = dict[str, Any]
Epochs = Generator[Trial, None, None]


@dataclass(frozen=True)
class TuneTask:
    """Train `job`. Or do other `work`, with that job's resources."""

    job: Job
    work: Callable[[], None] | None = None
    spreads: bool = False
    """The work only waits for Ray Data, which takes every device."""
    features: str = ""
    """The feature store that all nodes share."""

    @property
    def on_workers(self) -> bool:
        return (
            not self.work and LEARNERS[self.job.member].distributed and self.job.config.cluster.uses_deepspeed
        )


def results(trial: Trial, metric: str) -> list[Result]:
    direction, lead, told = sign(metric), -math.inf, []
    for epoch in trial.epochs:
        if epoch.value is not None:
            lead = max(lead, direction * epoch.value)
            rank = lead - _TIE_BREAK * epoch.metrics.get("validation.log_loss", 0)
            told.append({EPOCH: epoch.number, BEST: direction * lead, RANK: direction * rank})
    return told


class TrialTrainable(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        task: TuneTask = config["task"]
        cluster = task.job.config.cluster
        if task.on_workers or task.spreads:
            # Ray Train or Ray Data reserves the workers. This actor only waits for them: with a CPU it could
            # starve them, and on the driver's node it outlives any of theirs.
            here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            return tune.PlacementGroupFactory([{"memory": 1 << 20}], bundle_label_selector=[here])
        return tune.PlacementGroupFactory([{"CPU": cluster.cpus_per_worker, "GPU": cluster.gpus_per_worker}])

    def setup(self, config: dict[str, Any]) -> None:
        self._results = perform(config["task"])

    def step(self) -> Result:
        return next(self._results)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self._results.close()


def perform(task: TuneTask) -> Generator[Result, None, None]:
    """A result for each epoch but the last, then `done`. An exception makes Tune start the task again."""
    job = task.job
    try:
        if not (task.on_workers or task.spreads):
            prepare_process(job.config.cluster)
            if job.config.cluster.gpus_per_worker:
                release_memory()
        with temporarily({SHARED: task.features}):
            if task.work:
                task.work()
            else:
                yield from _train(task)
    except Exception as error:
        stop, reason = study_failure(error), None if task.work else trial_failure(error)
        # A value that the search drew is that trial's own fault. Messages open with their key.
        if isinstance(stop, InputError) and not task.work and _blames_a_param(job, stop):
            reason = str(stop)
        elif isinstance(stop, DownloadFailed):
            stop = None  # the driver found this model, so the fault is the hub's or this node's, and may pass
        if reason:
            job.trial().write(job.folder, state="failed", reason=reason)
        elif stop:
            yield {"done": True, STOP_STUDY: str(stop), STOP_IS_INPUT: isinstance(stop, InputError)}
        else:
            with suppress(OSError):
                job.folder.write(
                    LAST_ERROR, {"cause": first_line(error), "traceback": traceback.format_exc()}
                )
            raise
    yield {"done": True}


def _train(task: TuneTask) -> Generator[Result, None, None]:
    job = task.job
    # A resumed trial first tells its old epochs again, so that ASHA ranks others against them.
    past = job.trial()
    if past.state != "running":
        return
    for result in results(past, job.config.search.metric):
        yield result | {SURVIVED: result[EPOCH] < len(past.epochs)}
    epochs = with_smaller_passes(job, epochs_on_workers if task.on_workers else _epochs_here)
    with capturing_logs(job.folder), closing(epochs):
        for trial in epochs:
            if trial.state == "running":
                yield from results(trial, job.config.search.metric)[-1:]


def _epochs_here(job: Job) -> Epochs:
    from ..fitting.trial import run_trial
    from ..training.engine import TorchEngine

    record_placement(job.folder, job.config.cluster)
    return run_trial(job, TorchEngine)


def _blames_a_param(job: Job, error: InputError) -> bool:
    trial = Trial.read(job.folder)
    key = str(error).partition(":")[0]
    if isinstance(error, DownloadFailed):
        return job.is_optional
    # A fixed setting, such as loss.layer, can also be wrong for just the model that was drawn.
    return (
        trial is not None and key in fields() and bool({key, "model.name", "model.lora"} & set(trial.params))
    )


def with_smaller_passes(job: Job, attempt: Callable[[Job], Epochs]) -> Epochs:
    """`attempt`'s epochs. Each retry starts from the checkpoint, with half the tokens that did not fit.

    A step's gradient does not depend on its passes, so the result stays the same. The whole trial starts
    again, since the other ranks wait in a collective for the one that failed.
    """
    while True:
        if tokens := job.folder.read(_MICRO_BATCH):
            train = job.config.train.model_copy(update={"tokens_per_micro_batch": tokens})
            job = replace(job, config=job.config.model_copy(update={"train": train}))
        try:
            yield from attempt(job)
            return
        except PassTooLarge as error:
            tokens = max(min(error.tokens, job.config.train.tokens_per_micro_batch) // 2, 1)
            job.folder.write(_MICRO_BATCH, tokens)
            log.warning(
                "%s ran out of memory in a pass of %d tokens. "
                "It goes on with train.tokens_per_micro_batch=%d.",
                job.label,
                error.tokens,
                tokens,
            )
        release_memory()  # only now has the error let go of the network


def release_memory() -> None:
    """A network that only a reference cycle holds would share the device with the next one."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
