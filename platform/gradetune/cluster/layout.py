"""What a cluster has, and how trials are laid out on it."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..config.schema import ClusterConfig
from ..errors import InputError

_UNLIMITED = 10_000
_MOST_CPU_TRIALS = 4
"""More trials at once leave the sampler little to learn from, and CPU trials gain from threads."""


class Nodes(NamedTuple):
    cpus: int
    gpus: int
    number: int = 1

    def workers(self, cpus: int, gpus: float) -> int:
        return min(self.cpus // cpus, self.gpus * math.floor(1 / gpus + 1e-9) if gpus else self.cpus)


@dataclass(frozen=True)
class Capacity:
    """The nodes that a cluster has, or can autoscale to."""

    nodes: Sequence[Nodes]

    @property
    def cpus(self) -> int:
        return sum(kind.cpus * kind.number for kind in self.nodes)

    @property
    def gpus(self) -> int:
        return sum(kind.gpus * kind.number for kind in self.nodes)

    def on_gpus(self, config: ClusterConfig) -> bool:
        """Whether workers get GPUs: there are some, and the config does not turn them down."""
        return self.gpus > 0 and config.gpus_per_worker != 0

    def workers(self, cpus: int, gpus: float) -> int:
        """How many workers of this size fit. A worker cannot span nodes, nor a fraction two GPUs."""
        return sum(kind.number * kind.workers(cpus, gpus) for kind in self.nodes)

    def on_one_node(self, workers: int, cpus: int, gpus: float) -> bool:
        """Whether some node holds so many. They then wait for one, since the network is far slower."""
        return any(kind.number and kind.workers(cpus, gpus) >= workers for kind in self.nodes)

    def trials(self, workers: int, cpus: int, gpus: float) -> int:
        """How many trials of so many such workers run at once."""
        if not self.on_one_node(workers, cpus, gpus):
            return self.workers(cpus, gpus) // workers
        return sum(kind.number * (kind.workers(cpus, gpus) // workers) for kind in self.nodes)


def read_capacity() -> Capacity:
    """Of the cluster that this process is connected to."""
    import ray

    def nodes(resources: dict[str, float], number: int = 1) -> Nodes:
        return Nodes(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), number)

    present = Capacity([nodes(node["Resources"]) for node in ray.nodes() if node["Alive"]])
    # Ray has no public way to ask for the autoscaler's node types.
    autoscaler = ray._private.state.state.get_cluster_config()
    groups = autoscaler.node_group_configs if autoscaler else []
    possible = Capacity(
        [nodes(dict(g.resources), _UNLIMITED if g.max_count < 0 else g.max_count) for g in groups]
    )
    return max(present, possible, _declared(), key=lambda capacity: (capacity.gpus, capacity.cpus))


def _declared() -> Capacity:
    """Open-source Ray's autoscaler reports no node types, so a cluster that grows names its own."""
    try:
        return Capacity(TypeAdapter(list[Nodes]).validate_json(os.environ.get("GRADETUNE_MAX_NODES") or "[]"))
    except ValidationError as error:
        raise InputError(
            f"GRADETUNE_MAX_NODES: {error.errors()[0]['msg']}. "
            'Write it as [{"number": 4, "cpus": 96, "gpus": 8}], or unset it.'
        ) from error


def waiting_for_a_node() -> set[int]:
    """The widths of the groups of workers for which no node has room yet."""
    import ray

    groups = ray.util.placement_group_table().values() if ray.is_initialized() else ()
    return {len(g["bundles"]) for g in groups if (g["strategy"], g["state"]) == ("STRICT_PACK", "PENDING")}


def described(config: ClusterConfig) -> str:
    """Of a config that `lay_out` has filled in."""
    zero = f" under ZeRO-{config.stage}" * config.uses_deepspeed
    return f"{config.workers} x ({config.cpus_per_worker} CPUs, {config.gpus_per_worker:g} GPUs){zero}"


def lay_out(
    config: ClusterConfig, capacity: Capacity, concurrency: int | None, trials: int | None
) -> tuple[ClusterConfig, int]:
    """`config` with each worker's CPUs and GPUs filled in, and how many such trials run at once."""
    gpus = float(capacity.gpus > 0) if config.gpus_per_worker is None else config.gpus_per_worker
    least = config.cpus_per_worker or 1
    fitting = capacity.trials(config.workers, least, gpus)
    if not fitting:
        raise InputError(
            f"cluster.workers: a trial needs {config.workers} workers with {least} CPUs and {gpus:g} GPUs "
            f"each. The cluster has at most {capacity.cpus} CPUs and {capacity.gpus} GPUs, which hold "
            f"{capacity.workers(least, gpus)} such workers. Lower cluster.workers, cluster.cpus_per_worker "
            "or cluster.gpus_per_worker, or add nodes."
        )
    usual = fitting if gpus else min(max(capacity.cpus // (2 * config.workers), 1), _MOST_CPU_TRIALS)
    at_once = min(concurrency or usual, fitting, trials or fitting)
    # On GPUs, a worker leaves each of the node's other GPUs its share of the CPUs.
    needed = capacity.workers(1, gpus) if gpus else 0
    most = max(kind.cpus for kind in capacity.nodes)
    cpus = config.cpus_per_worker or next(
        c
        for c in range(most, 0, -1)
        if capacity.workers(c, gpus) >= needed and capacity.trials(config.workers, c, gpus) >= at_once
    )
    return config.model_copy(update={"cpus_per_worker": cpus, "gpus_per_worker": gpus}), at_once
