"""Attention over a packed row, in which each segment sees itself and, if it has one, its prefix.

Segments of like length are gathered into small padded blocks, so the cost follows the segments'
own lengths and not the square of the row's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention
from transformers import AttentionInterface

from .dropout import dropout

_BLOCK = 128


@cache
def _kernel(device: str) -> Callable[..., Any]:
    """Uncompiled, FlexAttention computes the same from the whole square of scores."""
    return torch.compile(flex_attention, dynamic=True) if device == "cuda" else flex_attention


@dataclass(frozen=True)
class FlexLayout:
    """The same attention as one block-sparse FlexAttention kernel, which copies no keys."""

    mask: BlockMask

    @classmethod
    def of(
        cls, segments: Sequence[tuple[int, int, int, int]], causal: bool, device: torch.device
    ) -> "FlexLayout":
        """`segments` are `Segment`s."""
        tokens = sum(length for _, length, _, _ in segments)
        # A segment is known by its start. The kernel reads whole blocks, so these run to a block's end.
        own, prefix = torch.full((2, -(-tokens // _BLOCK) * _BLOCK), -1)
        for start, length, prefix_start, prefix_length in segments:
            own[start : start + length] = start
            prefix[start : start + length] = prefix_start if prefix_length else start
        own, prefix = own.to(device, copy=True), prefix.to(device, copy=True)

        def allowed(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            seen = (own[key] == own[query]) | (own[key] == prefix[query])
            return seen & (key <= query) if causal else seen

        return cls(create_block_mask(allowed, None, None, tokens, tokens, device, _BLOCK))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        # Under autocast, a norm or a rotation can leave queries and keys in fp32.
        query, key = query.to(value.dtype), key.to(value.dtype)
        kernel = _kernel(query.device.type)
        attended: Tensor = kernel(query, key, value, block_mask=self.mask, scale=scale, enable_gqa=True)
        return attended.transpose(1, 2).contiguous()


def obstacle_to_flex(architecture: Any, device: torch.device) -> str | None:
    """Why a model cannot train with this kernel."""
    if architecture.model_type == "deberta-v2":
        return "lacks DeBERTa's terms for distance"
    rates = architecture.to_dict().items()
    if any(rate for name, rate in rates if name.startswith(("attention", "attn")) and "drop" in name):
        return "has no attention dropout, which model.dropout=0 turns off"
    return None if device.type == "cuda" else "trains only on a CUDA GPU"


# Carried copies of the package can meet in one process, so each registers a name of its own.
IMPLEMENTATION = __name__.replace(".", "_")
_SEGMENTS_PER_BLOCK = 64
"""Each segment of a block has its own copy of its prefix's keys, which no token budget counts."""


class Segment(NamedTuple):
    start: int
    length: int
    prefix_start: int = 0
    prefix_length: int = 0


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
        blocks.append(Block(queries.shape, keys.shape, allowed[:, None].to(device), prefix_length))
        all_queries.append(queries.flatten())
        all_keys.append(keys.flatten())
    return AttentionLayout(
        blocks, torch.cat(all_queries).to(device), torch.cat(all_keys).to(device), restore.to(device)
    )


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
    packed_layout: AttentionLayout | FlexLayout,
    dropout: float = 0.0,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """transformers' attention interface. Query, key and value are [1, heads, tokens, width]."""
    if unknown := [name for name in ("softcap", "s_aux", "position_bias") if options.get(name) is not None]:
        raise NotImplementedError(f"its attention uses {unknown[0]}")
    scale = scaling or query.shape[-1] ** -0.5
    if isinstance(packed_layout, FlexLayout):
        return packed_layout.attend(query, key, value, scale), None

    blocks = packed_layout.gather(*(states[0].transpose(0, 1) for states in (query, key, value)))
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
