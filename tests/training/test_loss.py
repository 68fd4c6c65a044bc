import pytest
import torch

from gradetune.config.schema import LossConfig
from gradetune.data.scale import Scale
from gradetune.training.loss import (
    LossTerms,
    contrastive_terms,
    diffcl_loss,
    ranked_probability_score,
)
from plain import plain_distance, plain_nce
from tiny import SCALE

H = torch.tensor([[1, 0], [0.8, 0.6], [0, 1], [0.6, 0.8]])
LEVELS = torch.tensor([4, 4, 1, 3])


def terms(h=H, levels=LEVELS, scale=SCALE, **settings):
    return [term.item() for term in contrastive_terms(h, levels, scale, LossConfig(**settings))[1:3]]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.870714, 0.173333]),
        ({"self_in_denominator": True}, [1.362955, 0.173333]),
        ({"nce": False}, [0, 0.173333]),
        ({"distance": False}, [0.870714, 0]),
        ({"margin": 0.7}, [0.870714, (0.2 + 0.4 + 0.04 + 0.1) / 6]),
        ({"gap": 0}, [0.870714, (0.2 + 0.1 + 0.1 + 0.46 + 0.3) / 6]),
    ],
)
def test_worked_values(settings, expected):
    assert terms(tau=0.5, **settings) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("self_in_denominator", [False, True])
@pytest.mark.parametrize("size", [3, 7, 16])
def test_values_and_gradients_equal_a_double_loop(size, self_in_denominator):
    random = torch.Generator().manual_seed(size)
    h = (torch.randn(size, 6, generator=random) + 1).requires_grad_()
    levels = torch.randint(5, (size,), generator=random)
    levels[1] = levels[0]
    found = contrastive_terms(h, levels, SCALE, LossConfig(self_in_denominator=self_in_denominator))[1:3]
    expected = plain_nce(h, levels, 0.1, self_in_denominator), plain_distance(h, levels, 1, 0.5)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(sum(found), h), torch.autograd.grad(sum(expected), h))


@pytest.mark.parametrize(
    ("scale", "pair", "pulled_together"),
    [
        (Scale.named(["wrong", "right"]), [0, 1], False),
        (Scale.named(["poor", "fair", "good"]), [1, 2], False),
        (SCALE, [3, 4], True),
        (SCALE, [2, 4], False),
        (Scale.points([half / 2 for half in range(11)]), [4, 6], True),
        (Scale.points([half / 2 for half in range(11)]), [4, 7], False),
        (Scale.points([0.0, 0.1, 0.2, 0.3, 0.4]), [3, 4], True),  # 0.4 - 0.3 > 0.1 in floats
        (Scale.points([0, 1, 10]), [0, 1], True),
    ],
)
def test_the_default_gap_is_a_quarter_of_the_range(scale, pair, pulled_together):
    assert terms(torch.eye(2), torch.tensor(pair), scale)[1] == float(pulled_together)


@pytest.mark.parametrize("settings", [{}, {"nce": False}, {"distance": False}, {"tau": 1e-4}])
@pytest.mark.parametrize("levels", [[2], [2, 2, 2], [0, 1, 2, 3, 4], [0, 0, 4]])
def test_degenerate_batches_give_finite_gradients(levels, settings):
    h = torch.randn(len(levels), 4, generator=torch.Generator().manual_seed(0)).requires_grad_()
    loss = sum(contrastive_terms(h, torch.tensor(levels), SCALE, LossConfig(**settings)))
    assert loss.isfinite()
    assert torch.autograd.grad(loss, h)[0].isfinite().all()


def test_bf16_embeddings_give_fp32_terms():
    found = contrastive_terms(H.bfloat16(), LEVELS, SCALE, LossConfig())
    torch.testing.assert_close(found, contrastive_terms(H.bfloat16().float(), LEVELS, SCALE, LossConfig()))


def test_contrastive_needs_a_weight_and_a_term():
    assert LossConfig(nce=False).is_contrastive and LossConfig(distance=False).is_contrastive
    assert not LossConfig(nce=False, distance=False).is_contrastive
    assert not LossConfig.model_validate({"lambda": 0}).is_contrastive


def test_equation_12_weighs_both_contrastive_terms_by_lambda():
    assert diffcl_loss(LossTerms(ce=1, nce=10, distance=100), LossConfig(**{"lambda": 0.5})) == 56


def test_the_ordinal_term_grows_with_the_distance_in_points_and_is_least_for_the_true_probabilities():
    scale = Scale.points([0, 1, 4])
    sure = torch.eye(3) * 50
    found = ranked_probability_score(sure, torch.zeros(3, dtype=torch.long), scale)
    assert found.tolist() == pytest.approx([0, 0.5, 2])
    truth = torch.tensor([0.2, 0.5, 0.3])
    logits = truth.log().requires_grad_()
    (ranked_probability_score(logits.expand(3, 3), torch.arange(3), scale) @ truth).backward()
    assert logits.grad.abs().max() < 1e-6
    assert diffcl_loss(LossTerms(ce=1, ordinal=2), LossConfig(ordinal=0.5)) == 2
