"""How much of the cluster each of a study's tasks takes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..cluster.layout import Capacity, lay_out
from ..config.loading import Settings, with_overrides
from ..config.schema import ClusterConfig, Config
from ..errors import InputError
from ..planning.choice import SHARE
from ..planning.sizing import Sizing, chosen_settings
from ..storage import Folder

ONE_PROCESS: Settings = {
    f"cluster.{key}": getattr(ClusterConfig(), key)
    for key in ("workers", "zero_stage", "offload_optimizer", "ray_train")
}


class Place(NamedTuple):
    share: float = 1.0
    """Of the cluster. Tasks run together while their shares add up to 1 at most."""
    devices: float = 0.0
    """GPUs, or on CPUs cores."""
    seconds: float | None = None
    """A network's, by the GPU planner."""


@dataclass(frozen=True)
class Placer:
    config: Config
    capacity: Capacity
    sizing: Sizing | None = None
    neighbours: int | None = None
    """In a sweep, how many trials of all its studies share the cluster's CPUs."""

    @property
    def on_gpus(self) -> bool:
        return self.capacity.on_gpus(self.config.cluster)

    def laid_out(self, config: Config, is_quick: bool, has_model: bool = True) -> tuple[ClusterConfig, int]:
        """With how many such tasks fit at once. On CPUs a quick one takes them all, and so runs alone."""
        search, cluster = config.search, config.cluster
        if self.neighbours:
            cluster, _ = lay_out(cluster, self.capacity, self.neighbours, None)
            return cluster, search.concurrency or lay_out(cluster, self.capacity, self.neighbours, None)[1]
        if not self.on_gpus:
            return lay_out(cluster, self.capacity, 1 if is_quick else search.concurrency, search.trials)
        if not has_model:
            cluster = cluster.model_copy(update={"gpus_per_worker": self._least_of_a_gpu})
        return lay_out(cluster, self.capacity, search.concurrency, None)

    def place(self, config: Config, is_quick: bool, has_model: bool) -> Place | None:
        """None if it does not fit."""
        try:
            own = with_overrides(config, ONE_PROCESS if is_quick else chosen_settings(config, self.sizing))
            cluster, at_once = self.laid_out(own, is_quick, has_model)
        except InputError:
            return None
        devices = cluster.workers * (cluster.gpus_per_worker or cluster.cpus_per_worker or 1)
        is_timed = self.sizing and self.sizing.hardware.bf16_tflops and self.on_gpus and not is_quick
        return Place(
            1 / at_once, devices, self.sizing.choice(config).seconds if self.sizing and is_timed else None
        )

    @cached_property
    def of_one_device(self) -> ClusterConfig:
        """A GPU, or else a node's cores unless the user has said how many."""
        return self.laid_out(with_overrides(self.config, ONE_PROCESS), is_quick=True)[0]

    @property
    def devices(self) -> int:
        """Over which Ray Data can spread a task. They share no feature store through an object store."""
        one, storage = self.of_one_device, self.config.cluster.storage
        if self.neighbours or (storage and not Folder.at(storage).is_local):
            return 1
        return self.capacity.workers(one.cpus_per_worker or 1, one.gpus_per_worker or 0)

    @cached_property
    def _least_of_a_gpu(self) -> float | None:
        """What a small trial gets. Work that runs no model takes the place of one."""
        with suppress(InputError):
            return chosen_settings(self.config, self.sizing).get(SHARE, self.config.cluster.gpus_per_worker)
        return None
