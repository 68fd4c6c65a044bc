"""The tensors that one worker holds at a trial's peak, in bytes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..config.schema import Config
from .shapes import Shape
from .workload import StepTokens, Workload

_BUCKET_ELEMENTS = 20_000_000
_ZERO3_LIVE_ELEMENTS = 1_000_000_000
"""ZeRO-3 keeps this many gathered weights from the end of a forward pass for the backward pass."""
_PADDING = 1.2
"""Attention pads each segment to the longest of its block."""


class ParallelLayout(NamedTuple):
    """The settings that the plan can choose."""

    workers: int = 1
    zero_stage: int | None = None
    """None is plain torch."""
    offload_optimizer: bool = False
    activation_checkpointing: bool = False
    tokens_per_micro_batch: int = 4096


class States(NamedTuple):
    weights: float
    gradients: float
    optimizer: float
    """Adam's two moments, and under DeepSpeed in bf16 the fp32 masters and their gradients."""


class MemoryEstimate(NamedTuple):
    states: States
    activations: float
    buffers: float
    """DeepSpeed's buckets and gathered weights, or autocast's bf16 copies."""
    peak: float


@dataclass(frozen=True)
class Training:
    """One trial, whatever its layout."""

    config: Config
    shape: Shape
    workload: Workload
    bf16: bool

    @cached_property
    def batch(self) -> StepTokens:
        return self.workload.batch(self.config, self.shape.causal)

    @cached_property
    def trained(self) -> int:
        return self.shape.trained(self.config.model)

    @cached_property
    def parameters(self) -> int:
        return self.shape.parameters + self.shape.adapters(self.config.model)

    @property
    def width(self) -> int:
        """Bytes of a number in the passes."""
        return 2 if self.bf16 else 4

    @property
    def longest(self) -> int:
        return min(self.workload.longest, self.config.prompt.max_tokens)

    def share(self, tokens: float, workers: int) -> float:
        """A worker's part of a batch. Where workers outnumber prefixes, each runs one again."""
        size = min(self.config.train.batch_size, self.workload.answers)
        least = self.workload.prefix + self.workload.suffix * math.ceil(size / workers)
        return max(tokens / workers, least * tokens / self.batch.tokens)

    def heaviest_share(self, workers: int) -> float:
        return max(self.share(self.batch.heaviest, workers), self.longest)


def states(training: Training, layout: ParallelLayout) -> States:
    """For ZeRO-2 and 3 in bf16 with every weight trained, their sum is DeepSpeed's own estimate."""
    total, trained, workers = training.parameters, training.trained, layout.workers
    if layout.zero_stage is None:
        frozen = 2 if training.bf16 and training.config.model.lora else 4
        return States(frozen * (total - trained) + 4 * trained, 4 * trained, 8 * trained)
    width, stage = training.width, layout.zero_stage
    weights: float = width * total
    gradients = width * trained / (workers if stage > 1 else 1)
    optimizer = (16 if training.bf16 or stage else 8) * trained / (workers if stage else 1)
    if stage == 3:  # the largest module is gathered whole, with its gradient
        weights = weights / workers + 2 * width * training.shape.largest_module
        gradients, optimizer = 4 * trained / workers, 12 * trained / workers
    if layout.offload_optimizer:
        return States(weights, gradients if stage == 1 else 0, 0)
    return States(weights, gradients, optimizer)


def estimate(training: Training, layout: ParallelLayout) -> MemoryEstimate:
    shape, held, workload = training.shape, states(training, layout), training.workload
    share, budget = training.heaviest_share(layout.workers), layout.tokens_per_micro_batch
    tokens = min(share, max(budget, training.longest))
    per_layer = _saved_per_token(training, layout)
    # The backward pass of a layer holds the gradients of its widest tensors beside what was saved.
    working = training.width * 2 * shape.intermediate + 16 * shape.hidden
    if layout.activation_checkpointing:
        kept = shape.layers * _residual(training, layout) * shape.hidden + per_layer
    else:
        kept = shape.layers * per_layer
    activations = tokens * (kept + working)
    copies = _buffers(training, layout)
    if layout.zero_stage is not None:
        # The fp32 gradients exist only during the update, when no activation does.
        has_fp32 = layout.zero_stage != 3 and (training.bf16 or layout.zero_stage > 0)
        in_passes = held.gradients + copies + activations - held.optimizer / 4 * has_fp32
    elif share > budget:
        in_passes = held.gradients + copies + activations
    else:  # in a step's only pass, gradients take the place of activations layer by layer
        last_layer = tokens * (per_layer + working) + copies / shape.layers
        in_passes = max(activations + copies + held.gradients / shape.layers, held.gradients + last_layer)
    scored = min(budget, workload.held_out * training.batch.tokens / training.config.train.batch_size)
    in_scoring = scored * per_layer / 2 + copies  # with no graph: one layer, and about half of it at a time
    peak = held.weights + held.optimizer + max(in_passes, in_scoring, held.gradients)
    return MemoryEstimate(held, activations, copies, peak)


class HostMemory(NamedTuple):
    """One worker's peak in the host's memory, at each stage of a trial."""

    start: float
    training: float
    resume: float
    is_firm: bool = False
    """Whether DeepSpeed holds state there. Mere loading is brief, and a node's trials seldom load at once."""

    @property
    def peak(self) -> float:
        return max(self.start, self.training, self.resume)


def on_host(training: Training, layout: ParallelLayout, gpu_bytes: float) -> HostMemory:
    stage, trained = layout.zero_stage, training.trained
    if stage is None:  # it loads the weights, and later its whole checkpoint, before they move to the GPU
        return HostMemory(states(training, layout).weights, 4 * trained, 12 * trained)
    width, shard = training.width, trained / (layout.workers if stage else 1)
    loaded = width * (training.shape.largest_module if stage == 3 else training.parameters)
    # Where the GPU has no room for a flat copy of the weights beside them, DeepSpeed makes it on the host.
    is_flattened_here = stage in (1, 2) and width * (training.parameters + trained) > gpu_bytes
    start = max(loaded, 2 * width * trained * is_flattened_here)
    # Offload holds masters, their gradients, a step's copy of those, and, after a step, Adam's moments.
    before_a_step, after = (12 * shard, 20 * shard) if layout.offload_optimizer else (0, 0)
    exported = width * trained / layout.workers  # the first worker gathers all of it
    # A resume reads the weights' file, whole below stage 3, and then the worker's own shard.
    resume = before_a_step + max(width * trained * (stage != 3), 12 * shard)
    return HostMemory(start, after + exported, resume, layout.offload_optimizer or is_flattened_here)


def _residual(training: Training, layout: ParallelLayout) -> int:
    """Bytes of each number between the layers. Autocast leaves them in the weights' fp32."""
    return 2 if training.bf16 and (layout.zero_stage is not None or training.config.model.lora) else 4


def _saved_per_token(training: Training, layout: ParallelLayout) -> float:
    """What one layer keeps for its backward pass."""
    shape, model = training.shape, training.config.model
    width, residual = training.width, _residual(training, layout)
    hidden, inner, queries, keys = shape.hidden, shape.intermediate, shape.query_width, shape.key_width
    keys_seen = _PADDING + training.batch.copied_keys / training.batch.heaviest
    saved = width * (2 * _PADDING * queries + 2 * keys_seen * keys)
    if shape.causal:  # the mask, as numbers, for each query head that shares a key head
        saved += width * _PADDING * queries / keys * (training.workload.prefix + training.workload.suffix)
    gated = sum(one.outputs == inner for one in shape.linears) > 1 and shape.causal
    saved += width * inner * (3 if gated else 1)
    # An RMS norm keeps its input in fp32, and the normalised values too if its weight trains.
    saved += 2 * hidden * (4 + (0 if model.lora or not gated else residual))
    saved += shape.head_norms * (queries + keys) * (4 + (0 if model.lora else width))
    # A linear layer keeps its input if it, or its adapter, trains. Autocast makes each a copy of its own.
    readers = shape.adapted(model) if model.lora else shape.linears
    dropout = shape.dropout if model.dropout is None else model.dropout > 0
    inputs = sum(one.inputs * one.copies for one in readers) / shape.layers
    if (training.bf16 and layout.zero_stage is None) or (model.lora and model.dropout):
        saved += width * inputs
    else:
        saved += width * min(inputs, 2 * hidden + queries + inner)
    saved += model.lora * width * model.lora_rank * len(readers)
    saved += dropout * 2 * hidden
    return saved


def _buffers(training: Training, layout: ParallelLayout) -> float:
    if layout.zero_stage is None:
        cast = training.trained if training.config.model.lora else training.shape.in_linears
        return 2 * cast * training.bf16 / (training.shape.layers if layout.activation_checkpointing else 1)
    gathered = min(training.parameters, _ZERO3_LIVE_ELEMENTS) if layout.zero_stage == 3 else 0
    return training.width * (_BUCKET_ELEMENTS * (layout.zero_stage > 0) + gathered)
