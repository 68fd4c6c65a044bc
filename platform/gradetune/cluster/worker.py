"""A Ray worker process: preparing it to train, and recording where it ran."""

import gc
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..config.schema import ClusterConfig
from ..environment import NO_TELEMETRY, set_defaults
from ..storage import Folder

log = logging.getLogger(__name__)


def prepare_process(config: ClusterConfig) -> None:
    set_defaults(NO_TELEMETRY | {"TOKENIZERS_PARALLELISM": "false"})
    # Or each worker would start up to 32 processes to compile.
    set_defaults({"TORCHINDUCTOR_COMPILE_THREADS": str(config.cpus_per_worker or 1)})
    if not config.gpus_per_worker:
        hide_gpus()
    import torch

    torch.set_num_threads(config.cpus_per_worker or 1)


def hide_gpus() -> None:
    """Ray leaves them in sight of a worker that has reserved none."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", DS_ACCELERATOR="cpu")


@contextmanager
def importing() -> Iterator[None]:
    """For a new worker's large imports. Their objects all stay, so collecting garbage only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def record_placement(trial: Folder, config: ClusterConfig, rank: int = 0) -> None:
    """Call it in each worker. A restart overwrites it."""
    import ray
    import torch

    if not ray.is_initialized():  # asking for its context would start a Ray, with none of our safeguards
        return
    context = ray.get_runtime_context()
    gpu_ids = context.get_accelerator_ids().get("GPU", [])
    if gpu_ids and not torch.cuda.is_available():
        log.warning("Ray gave a worker a GPU that torch cannot use, so it trains on CPUs. Check its CUDA.")
    place = {"node": context.get_node_id(), "gpu_ids": gpu_ids, "since": time.time()}
    held = {"gpus": config.gpus_per_worker or 0, "cpus": config.cpus_per_worker or 1}
    (trial / "workers").write(f"{rank:04d}.json", place | held)


def read_placement(trial: Folder) -> list[dict[str, Any]]:
    workers = trial / "workers"
    return [workers.read(name) for name in workers.names() if not name.startswith(".")]
