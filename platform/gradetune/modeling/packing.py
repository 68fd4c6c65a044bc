"""From encoded answers to the tensors of one forward pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from ..config.network import Pooling
from .attention import Segment, VarlenLayout, lay_out
from .prompt import Encoded
from .transfer import to_device
from .vocabulary import Tokens

TOKENS_PER_PASS = 2048
"""Where nothing is trained."""
FIXED_ROWS = range(256, 2048 + 1, 256)
"""The lengths for which layers are compiled. A longer row keeps a GPU busy without that."""
Mode = Literal["shared", "packed", "padded"]
"""`shared` runs each distinct prefix once. `packed` runs every input whole, in one row with no padding.
`padded` is the model's own batching, for those that cannot take a packed row."""


@dataclass(frozen=True)
class Packer:
    mode: Mode
    causal: bool
    first_position: int = 0
    segment_ids: bool = False
    """Whether the model is told which segment each token is in, as BERT is."""
    pooling: Pooling | None = None
    varlen: int = 0
    """If set, attend with the variable-length kernel, and no input has more tokens than this."""
    fixed_rows: bool = False
    """Pad a row to the next of `FIXED_ROWS`."""

    def tokens(self, inputs: Sequence[Encoded]) -> int:
        """The tokens that one pass over these inputs computes."""
        if self.mode == "padded":
            return len(inputs) * max(map(len, inputs), default=0)
        prefixes = [one.prefix for one in inputs]
        return sum(map(len, set(prefixes) if self.mode == "shared" else prefixes)) + sum(
            len(i.suffix) for i in inputs
        )

    def split(self, inputs: Sequence[Encoded], rows: Iterable[int], budget: int) -> list[list[int]]:
        """`rows` as passes of at most `budget` tokens. An input longer than that has a pass to itself."""
        passes: list[list[int]] = []
        used, previous = 0, None
        by_length = self.mode == "padded"
        for row in sorted(rows, key=lambda row: (len(inputs[row]) * by_length, inputs[row].prefix)):
            one = inputs[row]
            if by_length and passes:
                used = len(passes[-1]) * len(one)
            cost = len(one.suffix) if self.mode == "shared" and one.prefix == previous else len(one)
            if not passes or used + cost > budget:
                passes.append([])
                used, cost = 0, len(one)
            passes[-1].append(row)
            used, previous = used + cost, one.prefix
        return passes

    def pack(self, inputs: Sequence[Encoded], device: torch.device) -> "Pack":
        tokens: list[int] = []
        positions: list[int] = []
        kinds: list[int] = []
        segments: list[Segment] = []
        placed: dict[Tokens, int] = {}
        pooled: list[range] = []
        width = max(map(len, inputs))

        def place(part: Tokens, position: int, kind: int) -> int:
            start = len(tokens)
            tokens.extend(part)
            positions.extend(range(position, position + len(part)))
            kinds.extend([kind] * len(part))
            return start

        for one in inputs:
            if self.mode != "shared" or one.prefix not in placed:
                placed[one.prefix] = place(one.prefix, 0, 0)
                segments.append(
                    Segment(placed[one.prefix], len(one.prefix) if self.mode == "shared" else len(one))
                )
            start = place(one.suffix, len(one.prefix), 1)
            spans = {"mean": (start, len(tokens)), "last": (len(tokens) - 1, len(tokens))}
            spans["first"] = placed[one.prefix], placed[one.prefix] + 1
            pooled.append(range(*spans[self.pooling or ("last" if self.causal else "mean")]))
            if self.mode == "shared":
                segments.append(Segment(start, len(one.suffix), placed[one.prefix], len(one.prefix)))
            elif self.mode == "padded":
                place((0,) * (width - len(one)), len(one), 0)

        if self.fixed_rows:
            missing = next((row - len(tokens) for row in FIXED_ROWS if row >= len(tokens)), 0)
            for length in (min(self.varlen, missing - done) for done in range(0, missing, self.varlen)):
                segments.append(Segment(place((0,) * length, 0, 0), length))

        def tensor(values: list[int]) -> Tensor:
            return to_device(values, device).view(len(inputs) if self.mode == "padded" else 1, -1)

        arguments: dict[str, Any] = {"token_type_ids": tensor(kinds)} if self.segment_ids else {}
        if self.mode == "padded":
            arguments["attention_mask"] = (tensor(positions) < tensor([len(one) for one in inputs])).long()
        else:
            arguments["position_ids"] = tensor(positions) + self.first_position
            segments = [segment for segment in segments if segment.length]
            arguments["packed_layout"] = (
                VarlenLayout.of(segments, self.causal, self.varlen, device)
                if self.varlen
                else lay_out(segments, self.causal, device)
            )
        pooling = torch.zeros(len(inputs), len(tokens))
        for row, span in enumerate(pooled):
            pooling[row, span.start : span.stop] = 1 / max(len(span), 1)
        return Pack(tensor(tokens), arguments, to_device(pooling, device))


@dataclass(frozen=True)
class Pack:
    tokens: Tensor
    arguments: dict[str, Any]
    """What the backbone takes beside the tokens' embeddings."""
    pooling: Tensor
    """[answers, tokens]: the weight of each token in each answer's h."""
