"""Choosing a trial's layout, and what to change when none fits."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product
from typing import Any, NamedTuple

from ..cluster.layout import Capacity, Nodes
from ..config.loading import Settings, with_overrides
from ..config.schema import Config
from .hardware import GIB, Hardware
from .memory import HostMemory, MemoryEstimate, ParallelLayout, Training, estimate, on_host
from .timing import Times, trial_times

KEYS = {
    "workers": "cluster.workers",
    "zero_stage": "cluster.zero_stage",
    "offload_optimizer": "cluster.offload_optimizer",
    "activation_checkpointing": "train.activation_checkpointing",
    "tokens_per_micro_batch": "train.tokens_per_micro_batch",
}
SHARE = "cluster.gpus_per_worker"
"""The plan chooses it only where it is set to `auto`."""
_MOST_ON_A_GPU = 4
_HEADROOM = 1.15
_CONTEXT_GIB = 1.5
_WELL_FED = 2048
"""A trial gets more workers than it needs only if each still has this many tokens in a step."""
_BUDGETS = tuple(2**power for power in range(16, 7, -1))
_MOST_NODES = 64
ASSUMPTIONS = (
    f"A layout fits if its tensors, with {_HEADROOM - 1:.0%} more for error and fragmentation and "
    f"{_CONTEXT_GIB} GiB for CUDA, stay within a GPU. The memory model was checked on CPUs only.",
    "The cheapest layout in GPU-hours is chosen. Idle GPUs join a trial only while each keeps "
    f"{_WELL_FED} tokens in a step.",
)


class Choice(NamedTuple):
    layout: ParallelLayout
    memory: MemoryEstimate
    host: HostMemory
    host_gib: float
    """A node's peak, when it is full of such trials."""
    times: Times
    gpus: float
    """Of one trial."""
    at_once: int
    fits: bool
    gpu_share: float | None = None
    """The value of `cluster.gpus_per_worker`, where that is left to the plan."""

    @property
    def seconds(self) -> float:
        return self.times.total

    @property
    def gib(self) -> float:
        return self.memory.peak * _HEADROOM / GIB + _CONTEXT_GIB

    @property
    def settings(self) -> Settings:
        return {KEYS[name]: value for name, value in self.layout._asdict().items()} | {SHARE: self.gpu_share}


def open_keys(config: Config) -> list[str]:
    """The settings that are left to the plan."""
    return [KEYS.get(name, SHARE) for name in (*config.cluster.auto, *config.train.auto)]


def choose(training: Training, hardware: Hardware, trials: int | None) -> Choice:
    """The best layout that the settings allow. If none fits, the one that comes nearest.

    `trials` is how many want the cluster, or None if there are enough to fill it.
    """
    choice = _on_whole_gpus(training, hardware, trials)
    if SHARE not in open_keys(training.config):
        return choice
    # Trials that share a GPU fill each other's waits. A search keeps two rounds, so that it can learn.
    most = min(
        _MOST_ON_A_GPU, math.floor(1 / choice.times.busy_share), (trials or sys.maxsize) // hardware.gpus // 2
    )
    for count in range(most if choice.layout.zero_stage is None else 0, 1, -1):
        share = math.floor(100 / count) / 100
        sharing = replace(training, config=with_overrides(training.config, {SHARE: share}))
        if (shared := _weighed(sharing, choice.layout, hardware, trials)).fits:
            return shared._replace(gpu_share=share)
    return choice._replace(gpu_share=1)


def _on_whole_gpus(training: Training, hardware: Hardware, trials: int | None) -> Choice:
    choices = [_weighed(training, layout, hardware, trials) for layout in _layouts(training, hardware)]
    fitting = [choice for choice in choices if choice.fits]
    if not fitting:
        return min(choices, key=lambda choice: (round(choice.gib, 1), choice.seconds))
    cheapest = min(fitting, key=lambda choice: choice.seconds * choice.layout.workers)
    if trials is None:
        return cheapest
    most = training.batch.tokens / _WELL_FED
    wider = [choice for choice in fitting if cheapest.layout.workers < choice.layout.workers <= most]
    return min([cheapest, *wider], key=lambda choice: math.ceil(trials / choice.at_once) * choice.seconds)


def retry_would_fit(training: Training, hardware: Hardware) -> bool:
    """Whether a trial that runs out of memory gets by once its micro-batches have shrunk."""
    smallest = with_overrides(training.config, {KEYS["tokens_per_micro_batch"]: "auto"})
    return choose(replace(training, config=smallest), hardware, None).fits


def remedy(training: Training, hardware: Hardware) -> str:
    """The smallest change that fits: to the layout alone, else to the cluster, else to what is trained."""
    everything: Settings = dict.fromkeys(KEYS.values(), "auto") | {"cluster.gpus_per_worker": None}

    def fit(changes: Settings, on: Hardware = hardware) -> Choice | None:
        config = with_overrides(training.config, changes)
        bf16 = training.bf16 or config.train.precision == "bf16"
        choice = choose(replace(training, config=config, bf16=bf16), on, None)
        return choice if choice.fits else None

    fixed = [key for key in reversed(KEYS.values()) if key not in open_keys(training.config)]
    shares = (training.config.cluster.gpus_per_worker or 1) < 1
    if shares and fit({"cluster.gpus_per_worker": 1}):
        return "It fits with cluster.gpus_per_worker=1."
    whole = {"cluster.gpus_per_worker": 1} if shares else {}
    for keys in (keys for size in range(len(fixed) + 1) for keys in combinations(fixed, size)):
        if choice := fit(dict.fromkeys(keys, "auto") | whole):
            return f"It fits with {_pairs({key: choice.settings[key] for key in keys} | whole)}."
    ways = []
    more = (n for n in (2**power for power in range(1, _MOST_NODES.bit_length())) if n > hardware.nodes)
    for nodes in dict.fromkeys([hardware.nodes + 1, *more]):
        if fit(everything, hardware.model_copy(update={"nodes": nodes})):
            ways.append(f"on {nodes} such nodes")
            break
    others: list[Settings] = [{"train.precision": "bf16"}, {"model.lora": True}]
    for change in [*others, others[0] | others[1]]:
        if fit(everything | change):
            ways.append(f"with {_pairs(change)}")
            break
    if not ways:
        return "The finished grader must fit one GPU too. Use a smaller model, or GPUs with more memory."
    return f"It fits {', or '.join(ways)}" + (f", if {', '.join(fixed)} may be auto." if fixed else ".")


def _pairs(settings: Settings) -> str:
    return " ".join(f"{key}={'null' if v is None else str(v).lower()}" for key, v in settings.items())


def _weighed(training: Training, layout: ParallelLayout, hardware: Hardware, trials: int | None) -> Choice:
    config, share = training.config, training.config.cluster.gpus_per_worker or 1
    nodes = Capacity([Nodes(sys.maxsize, hardware.gpus_per_node, hardware.nodes)])
    room = nodes.trials(layout.workers, 1, share)
    at_once = max(min(room, config.search.concurrency or room, trials or room), 1)
    host = on_host(training, layout, (hardware.gpu_gib - _CONTEXT_GIB) * GIB)
    on_a_node = min(at_once * layout.workers, hardware.gpus_per_node / share)
    host_gib = host.peak * on_a_node * _HEADROOM / GIB
    times = trial_times(training, layout, hardware, at_once)
    memory = estimate(training, layout)
    choice = Choice(layout, memory, host, host_gib, times, layout.workers * share, at_once, False)
    grader = 2 * training.parameters / GIB + _CONTEXT_GIB
    fits = (
        max(choice.gib, grader) <= hardware.gpu_gib * share
        and (host_gib <= hardware.host_gib or not host.is_firm)
        and layout.workers <= hardware.gpus
    )
    return choice._replace(fits=fits)


def _layouts(training: Training, hardware: Hardware) -> Iterator[ParallelLayout]:
    """Simpler ones first, which therefore win ties."""
    cluster, train = training.config.cluster, training.config.train
    auto = {*cluster.auto, *train.auto}

    def options(name: str, own: Any, *open_: Any) -> tuple[Any, ...]:
        return open_ if name in auto else (own,)

    shares = (cluster.gpus_per_worker or 1) < 1
    counts = {2**power for power in range(10)} | {hardware.gpus_per_node, hardware.gpus}
    most = 1 if shares else min(hardware.gpus, _MOST_NODES * hardware.gpus_per_node)
    for workers, offload, recompute in product(
        options("workers", cluster.workers, *sorted(count for count in counts if count <= most)),
        options("offload_optimizer", cluster.offload_optimizer, False, True),
        options("activation_checkpointing", train.activation_checkpointing, False, True),
    ):
        if offload and (shares or cluster.zero_stage == 0):
            continue
        usual = 2 if workers > 1 or offload or cluster.ray_train else None
        own = usual if cluster.zero_stage is None else cluster.zero_stage
        # The least budget that holds a worker's heaviest batch in one pass, but no less than the default.
        enough = max(2 * training.heaviest_share(workers), ParallelLayout().tokens_per_micro_batch)
        budgets = [budget for budget in _BUDGETS if budget <= enough]
        for stage, budget in product(
            options("zero_stage", own, *((usual,) if shares else dict.fromkeys((usual, 2, 3)))),
            options("tokens_per_micro_batch", train.tokens_per_micro_batch, *budgets),
        ):
            yield ParallelLayout(workers, stage, offload, recompute, budget)
