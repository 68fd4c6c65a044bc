"""DeBERTa-v3 as a frozen model, straight from its weights. The default entailment models are of this kind.

Inputs lie end to end, with no padding, and those of one length attend together. The terms for each distance
are projected once. Of the last layer, only the first token is computed, since the verdict reads no other.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, scaled_dot_product_attention

from .devices import multiply
from .prompt import Encoded

_DESIGN = {
    "model_type": "deberta-v2",
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "hidden_act": "gelu",
    "type_vocab_size": 0,
}
_SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "position_buckets", "layer_norm_eps")
_VARIANTS = ("conv_kernel_size", "embedding_size", "attention_head_size", "auto_map")
_PARTS = {
    "query": "attention.self.query_proj",
    "key": "attention.self.key_proj",
    "value": "attention.self.value_proj",
    "mix": "attention.output.dense",
    "first_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "second_norm": "output.LayerNorm",
}
_WORDS, _DISTANCES = "embeddings.word_embeddings.weight", "encoder.rel_embeddings.weight"
_NORMS = ("embeddings.LayerNorm", "encoder.LayerNorm")
_TOKENS_PER_PASS = {"cpu": 2048, "cuda": 65_536}
_REACH_STEP, _QUERIES_AT_ONCE = 128, 128
Affine = tuple[Tensor, Tensor]


class _Layer(NamedTuple):
    query: Affine
    key: Affine
    value: Affine
    mix: Affine
    first_norm: Affine
    up: Affine
    down: Affine
    second_norm: Affine


class _Run(NamedTuple):
    """Inputs of one length, which stand together in a pass."""

    start: int
    inputs: int
    length: int

    def of(self, tokens: Tensor) -> Tensor:
        return tokens[self.start : self.start + self.inputs * self.length].unflatten(0, (self.inputs, -1))


def is_deberta_v3(config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> bool:
    """Any other model, and one whose files are at fault, is left to transformers."""
    terms = config.get("pos_att_type") or ()
    if (
        any(config.get(name) != value for name, value in _DESIGN.items())
        or any(map(config.get, _VARIANTS))
        or not all((config.get(name) or 0) > 0 for name in _SIZES)
        or set(terms.split("|") if isinstance(terms, str) else terms) != {"c2p", "p2c"}
    ):
        return False
    layers = (
        f"encoder.layer.{n}.{part}" for n in range(config["num_hidden_layers"]) for part in _PARTS.values()
    )
    names = [
        _WORDS,
        _DISTANCES,
        *(f"{part}.{kind}" for part in (*_NORMS, *layers) for kind in ("weight", "bias")),
    ]
    own = {name.removeprefix("deberta."): weight for name, weight in weights.items()}
    return own.keys() >= set(names) and own[_WORDS].shape == (config.get("vocab_size"), config["hidden_size"])


def read_config(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "config.json").read_bytes()))


class FrozenDeberta:
    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Mapping[str, Tensor],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        """Only the linear layers' products are in `dtype`. In fp32 on a CPU, no weight is copied."""
        own = {name.removeprefix("deberta."): weight for name, weight in weights.items()}

        def affine(name: str) -> Affine:
            kind = torch.float32 if name.endswith("LayerNorm") else dtype
            return own[f"{name}.weight"].to(device, kind), own[f"{name}.bias"].to(device, kind)

        self._config, self._device, self._words = config, device, own[_WORDS]
        self._heads, self._width = config["num_attention_heads"], config["hidden_size"]
        self._layers = [
            _Layer(**{part: affine(f"encoder.layer.{n}.{name}") for part, name in _PARTS.items()})
            for n in range(config["num_hidden_layers"])
        ]
        self._words_norm, distances_norm = map(affine, _NORMS)
        self._distances = self._normed(own[_DISTANCES].to(device, torch.float32), distances_norm)
        self._scale = (3 * self._width / self._heads) ** -0.5
        self._terms: dict[int, tuple[Tensor, Tensor]] = {}

    def passes(
        self, inputs: Sequence[Encoded], depth: int, to_the_end: bool
    ) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """For each pass: its inputs' places, their states at `depth`, and their first token's last."""
        part, tokens = list[int](), 0
        for row in sorted(range(len(inputs)), key=lambda row: -len(inputs[row])):
            if part and tokens + len(inputs[row]) > _TOKENS_PER_PASS[self._device.type]:
                yield part, *self._forward([inputs[n] for n in part], depth, to_the_end)
                part, tokens = [], 0
            part.append(row)
            tokens += len(inputs[row])
        if part:
            yield part, *self._forward([inputs[n] for n in part], depth, to_the_end)

    def _forward(self, inputs: Sequence[Encoded], depth: int, to_the_end: bool) -> tuple[Tensor, Tensor]:
        runs, firsts = list[_Run](), [0]
        for length, equals in groupby(map(len, inputs)):
            runs.append(_Run(firsts[-1], len([*equals]), length))
            firsts += [firsts[-1] + length * n for n in range(1, runs[-1].inputs + 1)]
        words = self._words[[token for one in inputs for token in one.prefix + one.suffix]]
        states = self._normed(words.to(self._device, torch.float32), self._words_norm)
        for number in range(depth):
            states = self._layer(number, states, runs)
        if not to_the_end or depth == len(self._layers):
            return states, states[firsts[:-1]]
        later = states
        for number in range(depth, len(self._layers) - 1):
            later = self._layer(number, later, runs)
        return states, self._layer(len(self._layers) - 1, later, runs, firsts[:-1])

    def _layer(
        self, number: int, states: Tensor, runs: Sequence[_Run], firsts: list[int] | None = None
    ) -> Tensor:
        """With `firsts`, only those tokens come out."""
        layer, asking = self._layers[number], states if firsts is None else states[firsts]
        queries = self._by_head(multiply(asking, *layer.query)).mul_(self._scale)
        keys, values = (self._by_head(multiply(states, *own)) for own in (layer.key, layer.value))
        terms, attended, start = self._distance_terms(number, runs[0].length), torch.empty_like(queries), 0
        for run in runs:
            own = run if firsts is None else _Run(start, run.inputs, 1)
            query, key, value = (
                x.permute(2, 0, 1, 3) for x in (own.of(queries), run.of(keys), run.of(values))
            )
            own.of(attended).copy_(_attend(query, key, value, *terms).permute(1, 2, 0, 3))
            start += run.inputs
        states = self._normed(
            multiply(attended.flatten(1), *layer.mix).float().add_(asking), layer.first_norm
        )
        inner = multiply(states, *layer.up, gelu=True)
        return self._normed(multiply(inner, *layer.down).float().add_(states), layer.second_norm)

    def _distance_terms(self, number: int, length: int) -> tuple[Tensor, Tensor]:
        """Keys for falling distances and queries for rising ones, 0 midway: [heads, width, distances]."""
        if number not in self._terms or self._terms[number][0].shape[2] < 2 * length - 1:
            reach, layer = _REACH_STEP * math.ceil(length / _REACH_STEP), self._layers[number]
            rows, places = self._buckets(torch.arange(1 - reach, reach)).unique(return_inverse=True)
            keys, queries = (
                self._by_head(multiply(self._distances[rows], *own))[places].permute(1, 2, 0)
                for own in (layer.key, layer.query)
            )
            self._terms[number] = keys.flip(2).contiguous(), (queries * self._scale).contiguous()
        return self._terms[number]

    def _buckets(self, distances: Tensor) -> Tensor:
        """Each distance's embedding. Near ones have their own, and far ones share on a logarithmic scale."""
        config, size = self._config, distances.abs()
        near, farthest = config["position_buckets"] // 2, config.get("max_relative_positions", 0)
        farthest = farthest if farthest > 0 else config["max_position_embeddings"]
        share = (size.clamp(min=1) / near).log() / torch.tensor((farthest - 1) / near).log()
        buckets = distances.sign() * torch.where(
            size <= near, size, (share * (near - 1)).ceil().long() + near
        )
        return (buckets + len(self._distances) // 2).clamp(0, len(self._distances) - 1)

    def _by_head(self, projected: Tensor) -> Tensor:
        return projected.float().unflatten(1, (self._heads, -1))

    def _normed(self, states: Tensor, norm: Affine) -> Tensor:
        return layer_norm(states, (self._width,), *norm, self._config["layer_norm_eps"])


def _attend(queries: Tensor, keys: Tensor, values: Tensor, falling: Tensor, rising: Tensor) -> Tensor:
    """All are [heads, inputs, tokens, head width], and the queries are those of the first tokens."""
    asking, length = queries.shape[2], keys.shape[2]
    bias = queries.new_empty(*queries.shape[:3], length)
    for start in range(0, asking, _QUERIES_AT_ONCE):
        rows = slice(start, start + _QUERIES_AT_ONCE)
        bias[:, :, rows] = _by_distance(queries[:, :, rows], start, length, falling)
    for start in range(0, length, _QUERIES_AT_ONCE):
        rows = slice(start, start + _QUERIES_AT_ONCE)
        bias[..., rows] += _by_distance(keys[:, :, rows], start, asking, rising).mT
    return scaled_dot_product_attention(queries, keys, values, bias, scale=1.0)


def _by_distance(tokens: Tensor, start: int, others: int, terms: Tensor) -> Tensor:
    """[heads, inputs, tokens, others]: each token, from `start` on, times its distance's term to each other.

    Every token meets every distance that occurs. A view whose rows each begin one column earlier then picks
    the pairs, with no lookup.
    """
    heads, inputs, count, _ = tokens.shape
    first, width = terms.shape[2] // 2 - (start + count - 1), count + others - 1
    products = torch.bmm(tokens.flatten(1, 2), terms[:, :, first : first + width])
    strides = (inputs * count * width, count * width, width - 1, 1)
    return products.as_strided((heads, inputs, count, others), strides, count - 1)
