"""How long a trial takes. The constants are assumptions: none has been measured on a GPU."""

import math
from typing import NamedTuple

from ..config.schema import SearchConfig
from ..training.checkpoint_cost import seconds_between, write_seconds
from .hardware import Hardware
from .memory import ParallelLayout, Training

_UTILISATION = 0.4
LINK_UTILISATION = 0.6
_LAUNCH_SECONDS = 1e-3
"""The least that one layer takes in one direction, however few its tokens."""
_HOST_UPDATES_PER_SECOND = 5e8
_DISK_BYTES_PER_SECOND = 1e9
_START_SECONDS = {False: 15, True: 60}
_COMPILE_SECONDS = 10
"""For one graph. There are three, and three times as many with frozen layers."""
_FP32_SLOWDOWN = 16
ASSUMPTIONS = (
    f"Times are estimates, never measured on a GPU: matrix products at {_UTILISATION:.0%} of the peak, "
    f"at least {_LAUNCH_SECONDS * 1000:g} ms for each layer of a pass, "
    f"links at {LINK_UTILISATION:.0%} and not overlapped with compute, "
    f"{_COMPILE_SECONDS} s to compile a graph, and weights loaded at {_DISK_BYTES_PER_SECOND / 1e9:g} GB/s. "
    "All checkpoints and exports share one storage.",
    "Every trial is counted at its full length, although pruning stops many early.",
)
NO_TIMES = ("Times need bf16_tflops in a hardware profile.",)


def trials_within(search: SearchConfig, seconds_each: float) -> int:
    """A budget in time is counted for `search.concurrency` trials at once, or else for one."""
    if not (minutes := min(filter(None, (search.minutes, search.total_minutes)), default=None)):
        return search.trials or 1
    in_time = math.ceil(minutes * 60 / seconds_each) * (search.concurrency or 1)
    return min(in_time, search.trials or in_time)


class Times(NamedTuple):
    """One trial's, in seconds."""

    total: float
    step: float
    checkpoints: float
    busy_share: float
    """The share of a step in which the GPU computes. For the rest, it waits for the host's launches."""


def trial_times(training: Training, layout: ParallelLayout, hardware: Hardware, at_once: int) -> Times:
    """Of a GPU whose speed is unknown, at 100 TFLOPS: good only for ranking layouts."""
    config, shape, workload = training.config, training.shape, training.workload
    flops = (hardware.bf16_tflops or 100) * 1e12 * _UTILISATION / (1 if training.bf16 else _FP32_SLOWDOWN)
    on_one_node = layout.workers <= hardware.gpus_per_node
    link = (hardware.link_gb_per_second if on_one_node else hardware.network_gb_per_second) * 1e9 / 2
    per_byte = (1 - 1 / layout.workers) / (link * LINK_UTILISATION)
    gather = training.width * training.parameters * per_byte if layout.zero_stage == 3 else 0
    launches = shape.layers * _LAUNCH_SECONDS * (2 if config.model.lora else 1)

    def through(tokens: float, work: int = 1) -> float:
        """All passes over some tokens, in one direction."""
        passes = math.ceil(tokens / layout.tokens_per_micro_batch)
        return max(work * 2 * shape.in_linears * tokens / flops, passes * launches) + passes * gather

    tokens = training.share(training.batch.tokens, layout.workers)
    passes = math.ceil(tokens / layout.tokens_per_micro_batch)
    forwards = 1 + layout.activation_checkpointing + (config.loss.is_contrastive and passes > 1)
    step = forwards * through(tokens) + through(tokens, 1 if config.model.lora else 2)
    reductions = passes if (layout.zero_stage or 0) > 1 else 1
    step += training.width * training.trained * per_byte * (reductions + (layout.zero_stage != 3))
    updated = training.trained / (layout.workers if layout.zero_stage else 1)
    if layout.offload_optimizer:
        update = updated / _HOST_UPDATES_PER_SECOND
    else:
        update = 40 * updated / (hardware.memory_gb_per_second * 1e9)
    step += update

    size = min(config.train.batch_size, workload.answers)
    per_answer = training.batch.tokens / size
    steps = math.ceil(workload.answers / size)
    epoch = steps * step + through(workload.held_out * per_answer / layout.workers)
    work = config.train.epochs * epoch
    writing = write_seconds(training.trained, at_once, hardware.storage_gb_per_second)
    due = config.train.epochs - 1 + config.train.epochs * steps // config.train.checkpoint_steps
    between = seconds_between(writing, config.train)
    checkpoints = writing * (min(due, work // between) if between else due)
    start = _START_SECONDS[layout.zero_stage is not None] + 2 * shape.parameters / _DISK_BYTES_PER_SECOND
    if config.model.fast_path == "compiled" and not (
        layout.zero_stage == 3 or layout.activation_checkpointing
    ):
        start += _COMPILE_SECONDS * (9 if config.model.frozen_layers else 3)
    # Exports are written while the next epoch trains, so a trial waits for the last, and for any backlog.
    export = 2 * training.trained * at_once / (hardware.storage_gb_per_second * 1e9)
    waits_for_a_refit = config.search.space and config.search.refit and not config.search.total_minutes
    exports = 0 if waits_for_a_refit else export + (config.train.epochs - 1) * max(export - epoch, 0)
    computing = (forwards + (1 if config.model.lora else 2)) * 2 * shape.in_linears * tokens / flops + update
    return Times(start + work + checkpoints + exports, step, checkpoints, min(computing / step, 1))
