"""DeBERTa over a packed row. The best small entailment models are DeBERTas.

Its attention adds terms for each pair's distance, so transformers' attention interface does not reach it.
Padded, it also scores every token against all 512 distances; here, only against those that occur.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from .attention import AttentionLayout, Block
from .transfer import to_device


def is_packable_deberta(architecture: Any) -> bool:
    """DeBERTa-v3, and whatever is built as it is."""
    return bool(
        architecture.model_type == "deberta-v2"
        and architecture.relative_attention
        and getattr(architecture, "share_att_key", False)
        and set(architecture.pos_att_type or ()) == {"c2p", "p2c"}
        and not getattr(architecture, "conv_kernel_size", 0)  # it would mix neighbouring answers
    )


def run_packed(
    backbone: Any, embeddings: Tensor, packed_layout: AttentionLayout, **embedding_arguments: Tensor
) -> BaseModelOutput:
    """The model's own embeddings and layers, around an attention that follows the layout."""
    encoder = backbone.encoder
    distances = _Distances(encoder, packed_layout)
    states = [backbone.embeddings(inputs_embeds=embeddings, **embedding_arguments)]
    for layer in encoder.layer:
        states.append(layer(states[-1], distances, rel_embeddings=distances.embeddings)[0])
    return BaseModelOutput(states[-1], tuple(states))


def accept_packed_rows(backbone: Any) -> None:
    """Each attention then takes `_Distances` in place of its mask. Given a mask, it runs as it did."""
    from transformers.models.deberta_v2.modeling_deberta_v2 import DisentangledSelfAttention

    class PackedAttention(DisentangledSelfAttention):
        def forward(self, states: Tensor, mask: Any, *others: Any, **named: Any) -> Any:
            if isinstance(mask, _Distances):
                return _attend(self, states, mask, named["rel_embeddings"]), None
            return super().forward(states, mask, *others, **named)

    for layer in backbone.encoder.layer:
        layer.attention.self.__class__ = PackedAttention


class _Distances:
    """The embeddings of the distances in a layout, and which of them each block's pairs have."""

    def __init__(self, encoder: Any, layout: AttentionLayout) -> None:
        rows = [_embedding_rows(encoder, block) for block in layout.blocks]
        ranges = [(int(own.min()), int(own.max()) + 1) for own in rows]
        first, stop = min(low for low, _ in ranges), max(high for _, high in ranges)
        device = layout.queries.device
        self.layout = layout
        self.spans = [slice(low - first, high - first) for low, high in ranges]
        self.places = [
            to_device((own - low)[:, None], device) for own, (low, _) in zip(rows, ranges, strict=True)
        ]
        """For each block, [segments, 1, queries, keys]: places within its span of the embeddings."""
        self.embeddings = encoder.rel_embeddings(torch.arange(first, stop, device=device))
        if "layer_norm" in encoder.norm_rel_ebd:
            self.embeddings = encoder.LayerNorm(self.embeddings)


def _embedding_rows(encoder: Any, block: Block) -> Tensor:
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

    starts = block.prefix_lengths if block.prefix_lengths.any() else block.prefix_lengths[:1]
    distances = (starts + torch.arange(block.queries[1]))[:, :, None] - torch.arange(block.keys[1])
    if encoder.position_buckets > 0:
        distances = make_log_bucket_position(
            distances, encoder.position_buckets, encoder.max_relative_positions
        ).long()
    count = encoder.rel_embeddings.num_embeddings
    return (distances + count // 2).clamp(0, count - 1)


def _attend(module: Any, states: Tensor, distances: _Distances, embeddings: Tensor) -> Tensor:
    def heads(projected: Tensor) -> Tensor:
        return projected.unflatten(-1, (module.num_attention_heads, -1))

    # Tokens and distances pass each projection together: ZeRO expects a module to run once in a pass.
    both = torch.cat([states[0], module.pos_dropout(embeddings)])
    sizes, layout = [states.shape[1], len(embeddings)], distances.layout
    scale = (3 * module.attention_head_size) ** -0.5
    query, distance_queries = heads(module.query_proj(both) * scale).split(sizes)
    key, distance_keys = heads(module.key_proj(both)).split(sizes)
    blocks = layout.gather(query, key, heads(module.value_proj(states[0])))
    outputs = []
    for (block, queries, keys, values), span, places in zip(
        blocks, distances.spans, distances.places, strict=True
    ):
        scores = queries @ keys.mT
        places = places.expand_as(scores)
        scores = scores + torch.einsum("shqw,dhw->shqd", queries, distance_keys[span]).gather(-1, places)
        scores += torch.einsum("shkw,dhw->shkd", keys, distance_queries[span]).gather(-1, places.mT).mT
        scores += torch.where(block.allowed, 0.0, -torch.inf)
        outputs.append(module.dropout(scores.softmax(-1)) @ values)
    return layout.scatter(outputs).flatten(2)
