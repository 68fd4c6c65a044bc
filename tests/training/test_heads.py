"""Heads that train side by side, against one plain head at a time."""

import math

import numpy as np
import pytest
import torch

from gradetune.config.schema import HeadConfig, LossConfig
from gradetune.modeling.batch import Encoding
from gradetune.modeling.head import Head, Projection
from gradetune.training import heads
from plain import plain_loss
from tiny import SCALE

SETTINGS = [
    (HeadConfig(input_dropout=dropout, weight_decay=decay), LossConfig.model_validate(loss))
    for dropout, decay, loss in [
        (0.0, 0.0, {"lambda": 0}),
        (0.3, 5.0, {"lambda": 1.2, "tau": 0.3}),
        (0.5, 1.0, {"lambda": 0.5, "distance": False, "sum_outside": True}),
        (0.1, 20.0, {"lambda": 1.0, "nce": False}),
    ]
]


def problem(answers):
    draw = np.random.default_rng(0)
    inputs, tags = draw.normal(size=(answers, 7)), draw.integers(3, size=(len(SETTINGS), answers))
    return inputs.astype(np.float32), tags, draw.integers(len(SCALE), size=answers)


def plain_head(inputs, tags, levels, head, loss, steps):
    """With torch's own AdamW, and the loss written out pair by pair."""
    random, (count, width) = torch.Generator().manual_seed(3), inputs.shape
    hidden = torch.randn(width, heads.UNITS, generator=random) * 0.5 / math.sqrt(width)
    output = torch.randn(heads.UNITS, len(SCALE), generator=random) * 0.05
    embedding, bias = torch.zeros(3, heads.UNITS), torch.zeros(len(SCALE))
    decayed, free = ([one.requires_grad_() for one in own] for own in ((hidden, output), (embedding, bias)))
    groups = [{"params": decayed, "weight_decay": head.weight_decay}, {"params": free, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, heads.LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
    for rows in [torch.randperm(count, generator=random).numpy() for _ in range(steps)]:
        kept = torch.tensor(inputs[rows]) * (torch.rand(count, width, generator=random) >= head.input_dropout)
        h = torch.relu(kept / (1 - head.input_dropout) @ hidden + heads.TAG_WEIGHT * embedding[tags[rows]])
        optimizer.zero_grad()
        plain_loss(h @ output + bias, h, levels[rows].tolist(), SCALE, loss).backward()
        optimizer.step()
        schedule.step()
    return Head(*(one.detach().numpy() for one in (hidden, heads.TAG_WEIGHT * embedding, output, bias)))


def test_each_head_is_the_one_that_a_plain_loop_trains(monkeypatch):
    monkeypatch.setattr(heads, "steps_for", lambda _: 5)
    inputs, tags, levels = problem(10)
    together = heads.train_heads(inputs, tags, levels, SETTINGS, SCALE, 3, 3)
    for head, own, settings in zip(together, tags, SETTINGS, strict=True):
        plain = plain_head(inputs, own, levels, *settings, 5)
        np.testing.assert_allclose(head.logits(inputs, own), plain.logits(inputs, own), atol=1e-4)
    assert len({head.logits(inputs, tags[0]).round(2).tobytes() for head in together}) == len(SETTINGS)


@pytest.mark.parametrize("place", range(len(SETTINGS)))
def test_a_head_comes_out_as_it_would_alone(place):
    inputs, tags, levels = problem(150)
    beside = heads.train_heads(inputs, tags, levels, SETTINGS, SCALE, 1, 6)[place]
    [alone] = heads.train_heads(inputs, tags[[place]], levels, [SETTINGS[place]], SCALE, 1, 3)
    np.testing.assert_allclose(
        beside.logits(inputs, tags[place]), alone.logits(inputs, tags[place]), atol=2e-3
    )


def test_a_head_with_its_projection_folded_in_gives_the_same_logits():
    draw, (_, tags, levels) = np.random.default_rng(1), problem(40)
    encoding = Encoding(*(draw.normal(3, 2, (40, n)).astype(np.float32) for n in (90, 3)), np.zeros(40, bool))
    inputs = (projection := Projection.of(encoding))(encoding)
    [head] = heads.train_heads(inputs, tags[:1], levels, SETTINGS[:1], SCALE, 0, 3)
    folded = projection.folded_into(head).logits(encoding.outputs, tags[0])
    np.testing.assert_allclose(folded, head.logits(inputs, tags[0]), atol=1e-3)
