"""One trial on a group of Ray Train workers, under DeepSpeed."""

import logging
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import closing, nullcontext, suppress
from functools import partial
from threading import Thread
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.queue import Empty, Queue

from ..config.schema import ClusterConfig
from ..environment import set_defaults
from ..storage import Folder
from ..training.failures import TrialFailure
from ..training.records import Job, Trial
from ..training.worker_logs import capturing_logs
from .layout import read_capacity
from .worker import importing, prepare_process, record_placement

_RELEASE_SECONDS = 10
_TRAIN = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}


def run_on_workers(function: Callable[[], None], config: ClusterConfig, scratch: Folder) -> None:
    """Call `function` on each worker of a new group. Raises what the first failed worker raised."""
    set_defaults(_TRAIN)
    from ray.train import RunConfig, ScalingConfig, WorkerGroupError
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    from .rendezvous import GroupConfig

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    filesystem, path = scratch.filesystem()
    use_gpu, cpus = bool(config.gpus_per_worker), config.cpus_per_worker or 1
    together = read_capacity().on_one_node(config.workers, cpus, use_gpu)
    trainer = DataParallelTrainer(
        lambda: _in_worker(function, config),
        backend_config=GroupConfig(use_gpu),
        scaling_config=ScalingConfig(
            num_workers=config.workers,
            use_gpu=use_gpu,
            resources_per_worker={"CPU": cpus} | ({"GPU": 1} if use_gpu else {}),
            placement_strategy="STRICT_PACK" if together else "PACK",
        ),
        # No retries here: the search restarts any trial from its checkpoint, however it is run.
        run_config=RunConfig(name=uuid.uuid4().hex, storage_path=path, storage_filesystem=filesystem),
    )
    try:
        trainer.fit()
    except WorkerGroupError as error:
        # When one rank fails, the others fail too, but only for having lost it.
        failures = sorted(error.worker_failures.values(), key=lambda failure: "by peer" in str(failure))
        raise (failures[0] if failures else error) from None


def epochs_on_workers(job: Job) -> Generator[Trial, None, None]:
    """Like `run_trial`, from outside the workers. Closing it ends them, and frees their resources.

    The workers wait after each epoch until the next is asked for, so a pruned trial does no more.
    """
    # On this node, the queues outlive any worker's. Outside Tune's group, they need none of its resources.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    options = {"num_cpus": 0, "label_selector": here, "scheduling_strategy": "DEFAULT"}
    paused, goes_on = Queue(actor_options=options), Queue(actor_options=options)

    def run() -> None:
        try:
            run_on_workers(partial(_train, job, paused, goes_on), job.config.cluster, job.study / "ray")
        finally:
            paused.put(False)

    group = in_background(run)
    try:
        while _next(paused):
            yield job.trial()
            goes_on.put(True)
    except GeneratorExit:
        goes_on.put(False)
        wait([group], 60)
        raise
    finally:
        paused.shutdown(force=True)
        goes_on.shutdown(force=True)
    if job.trial().state == "running":
        group.result()
    else:
        yield job.trial()


def _next(queue: Queue) -> bool:
    while True:
        release_workers()  # again and again, since an earlier attempt's controller may take a while to die
        with suppress(Empty):
            return bool(queue.get(timeout=_RELEASE_SECONDS))


def release_workers() -> None:
    """Free what the controllers of killed trials had reserved, even if their workers never started.

    Ray's own cleaner needs a dashboard, and its public table of groups does not say who made one.
    """
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData

    state, job = ray._private.state.state, ray.JobID.from_hex(ray.get_runtime_context().get_job_id())
    dead = state.actor_table(None, job, "DEAD")
    for group in map(
        PlacementGroupTableData.FromString, state._connect_and_get_accessor().get_placement_group_table()
    ):
        maker = dead.get(group.creator_actor_id.hex(), {})
        if group.state != group.REMOVED and maker.get("ActorClassName") == "TrainController":
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))


def _in_worker(function: Callable[[], None], config: ClusterConfig) -> None:
    prepare_process(config)
    import torch
    from ray.train.torch import get_device

    if torch.distributed.get_backend() == "nccl":
        torch.cuda.set_device(get_device())  # it holds for one thread, and this is the one that trains
    function()


def _train(job: Job, paused: Queue, goes_on: Queue) -> None:
    first = ray.train.get_context().get_world_rank() == 0
    with importing():
        from ..fitting.trial import run_trial
        from ..training import collectives
        from .zero import ZeroEngine

    try:
        with (
            capturing_logs(job.folder) if first else nullcontext(),
            closing(run_trial(job, ZeroEngine)) as epochs,
        ):
            record_placement(job.folder, job.config.cluster, collectives.rank())
            for trial in epochs:
                if asks := first and trial.state == "running":
                    paused.put(True)
                if not collectives.broadcast(asks and goes_on.get()):
                    return
    except TrialFailure:
        pass  # every rank meets it at the same step, and it is on record


def in_background(function: Callable[[], Any]) -> Future[Any]:
    """An executor's thread would keep the process alive while a group waits for nodes."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
