"""Attention over a packed row, in which each segment sees itself and, if it has one, its prefix.

The plain path gathers segments of like length into small padded blocks, so the cost follows the segments'
own lengths and not the square of the row's. On a GPU, one variable-length kernel does it with no mask.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import signature
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface

from .dropout import dropout
from .transfer import to_device

# Carried copies of the package can meet in one process, so each registers a name of its own.
IMPLEMENTATION = __name__.replace(".", "_")
_SHARES_HEADS: dict[str, Any] = {
    name: True for name in signature(varlen_attn).parameters if name == "enable_gqa"
}
"""torch 2.11's kernel needs a key head for each query head."""
_SEGMENTS_PER_BLOCK = 64
"""Each segment of a block has its own copy of its prefix's keys, which no token budget counts."""


class Segment(NamedTuple):
    start: int
    length: int
    prefix_start: int = 0
    prefix_length: int = 0


@dataclass(frozen=True)
class VarlenLayout:
    """Each segment is one sequence to FlashAttention, whose keys are its prefix's and then its own.

    The kernel aligns a causal mask to the last key, so a segment sees all of its prefix.
    """

    keys: Tensor
    """The places in the row of all segments' keys."""
    query_bounds: Tensor
    key_bounds: Tensor
    longest: int
    """No segment has more keys. It is the same for all rows, so that a compiled layer can take any."""
    causal: bool

    @classmethod
    def of(
        cls, segments: Sequence[Segment], causal: bool, longest: int, device: torch.device
    ) -> "VarlenLayout":
        """`segments` must cover the row exactly, in order."""
        keys = [
            place
            for start, length, prefix_start, prefix_length in segments
            for place in (*range(prefix_start, prefix_start + prefix_length), *range(start, start + length))
        ]
        queries, seen = [s.length for s in segments], [s.prefix_length + s.length for s in segments]
        bounds = (
            to_device([*accumulate(sizes, initial=0)], device, torch.int32) for sizes in (queries, seen)
        )
        return cls(to_device(keys, device), next(bounds), next(bounds), max(longest, *seen), causal)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Each is [tokens, heads, width]. Autocast can leave the first two in fp32."""
        keys, values = key.to(value.dtype).index_select(0, self.keys), value.index_select(0, self.keys)
        if not _SHARES_HEADS:
            keys, values = (
                one.repeat_interleave(query.shape[1] // key.shape[1], 1) for one in (keys, values)
            )
        attended: Any = varlen_attn(
            query.to(value.dtype),
            keys,
            values,
            self.query_bounds,
            self.key_bounds,
            self.longest,
            self.longest,
            scale=scale,
            window_size=(-1, 0 if self.causal else -1),
            **_SHARES_HEADS,
        )
        return attended[None]


@dataclass(frozen=True)
class Block:
    queries: torch.Size
    """Its number of segments, and the length of the longest."""
    keys: torch.Size
    """The same, with their prefixes."""
    allowed: Tensor
    """[segments, 1, queries, keys], with 1 for the queries where they all see the same keys."""
    prefix_lengths: Tensor
    """[segments, 1], on the CPU."""


@dataclass(frozen=True)
class AttentionLayout:
    blocks: Sequence[Block]
    queries: Tensor
    """The places in the row of all blocks' queries, one block after another."""
    keys: Tensor
    restore: Tensor
    """For each token of the row, its place among the blocks' outputs."""

    def gather(self, query: Tensor, key: Tensor, value: Tensor) -> list[tuple[Block, Tensor, Tensor, Tensor]]:
        """From [tokens, heads, width], each block with its own three as [segments, heads, length, width]."""

        def parts(states: Tensor, places: Tensor, shapes: list[torch.Size]) -> list[Tensor]:
            # Once for all blocks: the backward pass of each gather fills a tensor of the whole row's size.
            own = states.index_select(0, places).split([shape.numel() for shape in shapes])
            return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(own, shapes, strict=True)]

        queries = parts(query, self.queries, [block.queries for block in self.blocks])
        keys, values = (parts(states, self.keys, [b.keys for b in self.blocks]) for states in (key, value))
        return list(zip(self.blocks, queries, keys, values, strict=True))

    def scatter(self, outputs: Sequence[Tensor]) -> Tensor:
        """The blocks' outputs, shaped as their queries, as the row's [1, tokens, heads, width]."""
        flat = [output.transpose(1, 2).flatten(0, 1) for output in outputs]
        return torch.cat(flat).index_select(0, self.restore)[None]


def lay_out(segments: Sequence[Segment], causal: bool, device: torch.device) -> AttentionLayout:
    """`segments` must cover the row exactly."""
    restore = torch.empty(sum(segment.length for segment in segments), dtype=torch.long)
    blocks, all_queries, all_keys, offset = [], [], [], 0
    for bucket in _by_length(segments):
        start, length, prefix_start, prefix_length = torch.tensor(bucket).T[:, :, None]
        query_slots = torch.arange(int(length.max()))
        key_slots = torch.arange(int((prefix_length + length).max()))
        real_query, real_key = query_slots < length, key_slots < prefix_length + length
        queries = start + query_slots * real_query
        keys = torch.where(
            key_slots < prefix_length,
            prefix_start + key_slots,
            start + (key_slots - prefix_length) * real_key,
        )
        allowed = real_key[:, None, :]
        if causal:
            allowed = allowed & (key_slots <= (prefix_length + query_slots)[:, :, None])
        restore[queries[real_query]] = offset + real_query.flatten().nonzero().squeeze(1)
        offset += queries.numel()
        blocks.append(Block(queries.shape, keys.shape, to_device(allowed[:, None], device), prefix_length))
        all_queries.append(queries.flatten())
        all_keys.append(keys.flatten())
    places = torch.cat(all_queries), torch.cat(all_keys), restore
    return AttentionLayout(blocks, *(to_device(one, device) for one in places))


def _by_length(segments: Sequence[Segment]) -> list[list[Segment]]:
    buckets: list[list[Segment]] = []
    for segment in sorted(segments, key=lambda segment: segment.length):
        last = buckets[-1] if buckets else []
        if not 0 < len(last) < _SEGMENTS_PER_BLOCK or segment.length > 1.5 * last[0].length + 8:
            buckets.append([])
        buckets[-1].append(segment)
    return buckets


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed_layout: AttentionLayout | VarlenLayout,
    dropout: float = 0.0,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """transformers' attention interface. Query, key and value are [1, heads, tokens, width]."""
    if unknown := [name for name in ("softcap", "s_aux", "position_bias") if options.get(name) is not None]:
        raise NotImplementedError(f"its attention uses {unknown[0]}")
    scale = scaling or query.shape[-1] ** -0.5
    queries, keys, values = (states[0].transpose(0, 1) for states in (query, key, value))
    if isinstance(packed_layout, VarlenLayout):
        return packed_layout.attend(queries, keys, values, scale), None

    blocks = packed_layout.gather(queries, keys, values)
    # Given a mask and fewer key heads than query heads, CUDA falls back to its slowest kernel.
    # So the query heads that share a key head are laid end to end, as one longer head.
    sharing = query.shape[1] // key.shape[1]
    outputs = []
    for block, block_queries, block_keys, block_values in blocks:
        attended = _dot_product_attention(
            block_queries.unflatten(1, (-1, sharing)).flatten(2, 3),
            block_keys,
            block_values,
            block.allowed if block.allowed.shape[2] == 1 else block.allowed.repeat(1, 1, sharing, 1),
            dropout,
            scale,
        )
        outputs.append(attended.unflatten(2, (sharing, -1)).flatten(1, 2))
    return packed_layout.scatter(outputs), None


def _dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor, rate: float, scale: float
) -> Tensor:
    if not rate or query.device.type != "cpu":
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, allowed, rate, scale=scale)
    # With dropout torch has no fused kernel for CPUs, and its stand-in passes over the scores many times.
    scores = ((query * scale) @ key.mT).add_(torch.where(allowed, 0.0, -torch.inf))
    return dropout(scores.softmax(-1), rate) @ value


AttentionInterface.register(IMPLEMENTATION, _attend)
