"""Training DiffCL heads side by side, by batched products. Each comes out as it would alone.

The heads share their first weights, their batches and their dropout noise, so two of them differ only by
their settings. docs/heads.md says how the sizes were chosen.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..config.schema import HeadConfig, LossConfig
from ..data.scale import Scale
from ..modeling.batch import Array
from ..modeling.head import Head
from .loss import contrastive_terms, diffcl_loss, per_answer_terms, side_by_side

UNITS, BATCH_SIZE, LEARNING_RATE = 64, 64, 1e-2
TAG_WEIGHT = 8.0
"""The tag is one input among hundreds. At their size it would learn too slowly to tell whether it helps."""
_EPOCHS, _FEWEST_STEPS = 6, 80


def steps_for(answers: int) -> int:
    return max(_EPOCHS * answers // BATCH_SIZE, _FEWEST_STEPS)


def train_heads(
    inputs: Array,
    tags: NDArray[np.intp],
    levels: NDArray[np.intp],
    settings: Sequence[tuple[HeadConfig, LossConfig]],
    scale: Scale,
    seed: int,
    tag_count: int,
) -> list[Head]:
    """`inputs` are [answers, inputs], and `tags` [heads, answers]."""
    random, count = torch.Generator().manual_seed(seed), len(settings)
    x, truth, tagged = torch.tensor(inputs, dtype=torch.float32), torch.tensor(levels), torch.tensor(tags)

    def weights(rows: int, columns: int, spread: float) -> Tensor:
        first = (
            torch.randn(rows, columns, generator=random) * spread if spread else torch.zeros(rows, columns)
        )
        return first.repeat(count, 1, 1).requires_grad_()

    hidden, output = weights(x.shape[1], UNITS, 0.5 / math.sqrt(x.shape[1])), weights(UNITS, len(scale), 0.05)
    embedding, bias = weights(tag_count, UNITS, 0), weights(1, len(scale), 0)
    dropout = torch.tensor([head.input_dropout for head, _ in settings])[:, None, None]
    decay = torch.tensor([head.weight_decay for head, _ in settings])[:, None, None]
    losses = [loss for _, loss in settings]
    contrasting = [place for place, loss in enumerate(losses) if loss.is_contrastive]
    together = side_by_side([losses[place] for place in contrasting] or losses)
    optimizer = torch.optim.Adam([hidden, embedding, output, bias], fused=True)
    size, steps = min(BATCH_SIZE, len(x)), steps_for(len(x))
    epochs = [torch.randperm(len(x), generator=random) for _ in range(math.ceil(steps * size / len(x)))]
    for step, rows in enumerate(torch.cat(epochs).split(size)[:steps]):
        kept = (torch.rand(size, x.shape[1], generator=random) >= dropout) * x[rows]
        marks = torch.eye(tag_count)[tagged[:, rows]] * TAG_WEIGHT
        h = torch.relu(kept @ hidden / (1 - dropout) + marks @ embedding)
        logits = (h @ output + bias).flatten(0, 1)
        total = diffcl_loss(
            per_answer_terms(logits, truth[rows].repeat(count), None, size, scale, losses[0]), losses[0]
        )
        if contrasting:
            total += diffcl_loss(
                contrastive_terms(h[contrasting], truth[rows], scale, together), together
            ).sum()
        optimizer.zero_grad()
        total.backward()
        optimizer.param_groups[0]["lr"] = rate = LEARNING_RATE * (1 - step / steps)
        with torch.no_grad():  # AdamW's decay, which it could not vary by head
            for own in (hidden, output):
                own *= 1 - rate * decay
        optimizer.step()
    parts = (own.detach().numpy() for own in (hidden, embedding * TAG_WEIGHT, output, bias))
    return list(map(Head, *parts))
