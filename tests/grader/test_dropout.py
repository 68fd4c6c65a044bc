import pytest
import torch

from gradetune.modeling.dropout import dropout
from plain import plain_forward
from tiny import Rig, some_answers, tiny_config


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_elements_drop_at_the_rate_and_independently(rate, dtype):
    torch.manual_seed(0)
    ones = torch.ones(401, 999, dtype=dtype, requires_grad=True)
    output = dropout(ones, rate)
    dropped = (output == 0).flatten().double()
    assert output.dtype == dtype and output.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=4e-3)
    assert dropped.mean() == pytest.approx(rate, abs=0.003)
    for distance in (1, 2, 4, 999):
        assert abs(torch.corrcoef(torch.stack([dropped[distance:], dropped[:-distance]]))[0, 1]) < 0.01
    assert torch.equal(torch.autograd.grad(output.sum(), ones)[0], output)


def test_torchs_seed_decides_the_mask():
    def masks(seed):
        torch.manual_seed(seed)
        return torch.stack([dropout(torch.ones(99), 0.5) for _ in range(2)])

    assert torch.equal(masks(0), masks(0)) and not torch.equal(masks(0), masks(1))
    assert not torch.equal(*masks(0))
    assert dropout(torch.ones(9), 1).sum() == 0 and dropout(torch.ones(9), 0).sum() == 9


@pytest.mark.parametrize("kind", ["qwen3", "bert"])
def test_attention_under_a_vanishing_rate_is_the_plain_one(kind):
    rig = Rig.of(tiny_config(kind, {"model.dropout": 1e-12, "model.shared_prefix": True}))
    rig.network.train()
    inputs, tags = rig.encode(some_answers(7)), rig.network.tags.weight
    found, expected = rig.forward(inputs)[0], plain_forward(rig.network, inputs, True)[0]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(logits.sum(), tags) for logits in (found, expected)))


def test_a_network_drops_while_it_trains_and_only_then():
    rig = Rig.of(tiny_config("bert"))
    inputs = rig.encode(some_answers(3))
    assert torch.equal(rig.forward(inputs)[0], rig.forward(inputs)[0])
    rig.network.train()
    assert not torch.equal(rig.forward(inputs)[0], rig.forward(inputs)[0])
