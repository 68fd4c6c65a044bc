from dataclasses import replace

import pytest
import torch

from gradetune.config.loading import parse_config
from gradetune.errors import InputError
from gradetune.modeling.network import Network
from gradetune.modeling.pretrained import fetch
from gradetune.modeling.prompt import Encoded
from plain import plain_forward
from tiny import Rig, some_answers, tiny_config, tiny_model

ANSWERS = some_answers(7)
ANSWERS += [replace(ANSWERS[0], student_answer=text) for text in ("", "the water boils " * 20)]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("kind", "shared_prefix", "mode"),
    [
        ("qwen3", None, "shared"),
        ("qwen3", False, "packed"),
        ("bert", None, "packed"),
        ("bert", True, "shared"),
        ("roberta", None, "packed"),
        ("roberta", True, "shared"),
        ("deberta", None, "packed"),
        ("deberta", True, "shared"),
    ],
)
def test_a_packed_row_equals_each_input_run_alone(kind, shared_prefix, mode, caplog):
    rig = Rig.of(tiny_config(kind, {"model.shared_prefix": shared_prefix}))
    inputs = rig.encode(ANSWERS)
    assert rig.packer.mode == mode and "Falling back" not in caplog.text
    torch.testing.assert_close(rig.forward(inputs), plain_forward(rig.network, inputs, shared_prefix))
    assert rig.packer.pack(inputs, rig.engine.device).tokens.numel() == rig.packer.tokens(inputs)
    assert (rig.packer.tokens(inputs) < sum(map(len, inputs))) == (mode == "shared")


@pytest.mark.parametrize("kind", ["qwen3", "bert", "deberta"])
def test_a_row_longer_than_the_models_positions_and_than_a_block(kind):
    rig = Rig.of(tiny_config(kind, {"model.shared_prefix": True}))
    inputs = [Encoded((5, 6, 7), (10 + row,) * 8) for row in range(70)]
    logits, _ = rig.forward(inputs)
    torch.testing.assert_close(logits[::23], plain_forward(rig.network, inputs[::23], True)[0])


@pytest.mark.parametrize(
    ("kind", "pooling"), [("qwen3", "mean"), ("bert", "first"), ("bert", "last"), ("mpnet", "first")]
)
def test_each_pooling_equals_that_of_an_input_run_alone(kind, pooling):
    rig = Rig.of(tiny_config(kind, {"model.pooling": pooling}))
    inputs = rig.encode(ANSWERS)
    assert rig.packer.pooling == pooling
    torch.testing.assert_close(rig.forward(inputs), plain_forward(rig.network, inputs))


def test_an_encoders_shared_prefix_is_another_function():
    rig = Rig.of(tiny_config("bert", {"model.shared_prefix": True}))
    inputs = rig.encode(ANSWERS)
    assert (rig.forward(inputs)[1] - plain_forward(rig.network, inputs)[1]).abs().max() > 0.01


@pytest.mark.parametrize(
    ("kind", "reason"), [("mistral", "sliding window"), ("mpnet", "attention of its own")]
)
def test_a_model_that_cannot_take_the_mask_falls_back_and_says_so(kind, reason, caplog):
    rig = Rig.of(tiny_config(kind, {"model.shared_prefix": True}))
    assert rig.packer.mode == "padded"
    assert reason in caplog.text and "Falling back" in caplog.text
    inputs = rig.encode(ANSWERS)
    torch.testing.assert_close(rig.forward(inputs), plain_forward(rig.network, inputs))


def test_a_model_whose_output_packing_would_change_falls_back(tmp_path, caplog):
    looks_ahead = tiny_model("qwen3", tmp_path, is_causal=False)
    rig = Rig.of(parse_config({"model.name": str(looks_ahead), "train.precision": "fp32"}))
    assert rig.packer.mode == "padded" and "changes its output" in caplog.text
    inputs = rig.encode(ANSWERS)
    torch.testing.assert_close(rig.forward(inputs), plain_forward(rig.network, inputs))


def test_the_shared_prefix_is_exact_on_a_pretrained_causal_model():
    try:
        files = fetch("HuggingFaceTB/SmolLM2-135M-Instruct")
    except InputError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    rig = Rig.of(parse_config({"model.name": str(files), "train.precision": "fp32"}))
    inputs = rig.encode(some_answers(3, questions=2))
    assert rig.packer.mode == "shared"
    with torch.no_grad():
        torch.testing.assert_close(rig.forward(inputs), plain_forward(rig.network, inputs), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "lora"), [("qwen3", False), ("qwen3", True), ("bert", False), ("roberta", True)]
)
def test_a_reload_under_another_seed_gives_the_same_logits(kind, lora, tmp_path):
    rig = Rig.of(tiny_config(kind, {"model.lora": lora}))
    inputs = rig.encode(ANSWERS)
    before = rig.engine.full_state_dict()
    for _ in range(2):
        rig.engine.backward(rig.forward(inputs)[0][:, 0].sum())
        rig.engine.step(1.0)
    after = rig.engine.full_state_dict()
    unchanged = [name for name in before if torch.equal(before[name], after[name])]
    assert {"tags.weight", "head.weight"} <= after.keys() - unchanged
    assert len(unchanged) == (0 if lora else 1)  # the word embeddings

    rig.network.save(tmp_path, after)
    if lora:
        (tmp_path / "backbone").symlink_to(rig.config.model.name)
    torch.manual_seed(99)
    loaded = Network.load(tmp_path, torch.float32).to(rig.engine.device)
    torch.testing.assert_close(plain_forward(loaded, inputs), rig.forward(inputs))


@pytest.mark.parametrize(("kind", "lora"), [("qwen3", True), ("bert", False), ("deberta", False)])
def test_frozen_layers_and_all_below_them_stay_and_are_still_saved(kind, lora, tmp_path):
    rig = Rig.of(tiny_config(kind, {"model.lora": lora, "model.frozen_layers": 1}))
    inputs, before = rig.encode(ANSWERS), rig.engine.full_state_dict()
    for _ in range(2):
        rig.engine.backward(rig.forward(inputs)[0][:, 0].sum())
        rig.engine.step(1.0)
    after = rig.engine.full_state_dict()
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert moved == {name for name in before if ".1." in name or name.startswith("head.")}

    rig.network.save(tmp_path, after)
    if lora:
        (tmp_path / "backbone").symlink_to(rig.config.model.name)
    loaded = Network.load(tmp_path, torch.float32).to(rig.engine.device)
    torch.testing.assert_close(plain_forward(loaded, inputs), rig.forward(inputs))


@pytest.mark.parametrize(("lora", "recomputed"), [(False, False), (True, False), (False, True)])
def test_a_packed_deberta_has_the_gradient_of_the_models_own_attention(lora, recomputed):
    rig = Rig.of(tiny_config("deberta", {"model.lora": lora, "model.dropout": 0}))
    if recomputed:
        rig.network.recompute_activations()
    rig.network.train()
    inputs, trained = rig.encode(ANSWERS), [p for p in rig.network.parameters() if p.requires_grad]
    found, expected = (
        torch.autograd.grad(logits.square().sum(), trained)
        for logits, _ in (rig.forward(inputs), plain_forward(rig.network, inputs))
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_deberta_with_a_convolution_falls_back(tmp_path, caplog):
    rig = Rig.of(parse_config({"model.name": str(tiny_model("deberta", tmp_path, conv_kernel_size=3))}))
    assert rig.packer.mode == "padded" and "attention of its own" in caplog.text


def test_new_weights_depend_on_the_seed_alone():
    def weights(seed):
        torch.rand(1)
        return Rig.of(tiny_config("bert", {"model.lora": True, "train.seed": seed})).engine.full_state_dict()

    first, again, other = weights(0), weights(0), weights(1)
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert not any(torch.equal(first[name], other[name]) for name in first if first[name].any())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.pooling": "first"}, "model.pooling.*only in an encoder"),
        ({"model.frozen_layers": 2}, "model.frozen_layers: at most 1"),
        ({"model.frozen_layers": 1, "model.train_word_embeddings": True}, "turn train_word_embeddings off"),
        ({"model.frozen_layers": 1, "loss.layer": -2}, "loss.layer: layer -2 is frozen"),
        ({"loss.layer": 3}, "loss.layer.*0 to 2"),
        ({"model.lora": True, "model.lora_targets": ["q_proj", "v_prj"]}, "has no v_prj.*v_proj"),
        ({"model.lora": True, "model.lora_targets": ["mlp"]}, "cannot adapt.*up_proj"),
    ],
)
def test_settings_that_do_not_fit_the_model_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Rig.of(tiny_config("qwen3", settings))


@needs_gpu
@pytest.mark.parametrize(
    ("kind", "lora"), [("qwen3", False), ("qwen3", True), ("bert", False), ("deberta", False)]
)
def test_on_a_gpu_bf16_packed_equals_padded(kind, lora):
    rig = Rig.of(tiny_config(kind, {"model.lora": lora, "train.precision": "bf16"}))
    assert rig.engine.device.type == "cuda" and rig.packer.mode != "padded"
    assert_packed_is_near_padded(rig)


@pytest.mark.parametrize("kind", ["qwen3", "deberta"])
def test_bf16_packed_equals_padded(kind):
    assert_packed_is_near_padded(Rig.of(tiny_config(kind, {"train.precision": "bf16"})))


def assert_packed_is_near_padded(rig):
    def logits_and_gradient(packer):
        logits, _ = rig.engine(packer.pack(rig.encode(ANSWERS), rig.engine.device))
        trained = [parameter for parameter in rig.network.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(logits.square().sum(), trained)
        return logits, torch.cat([gradient.flatten() for gradient in gradients])

    packed = logits_and_gradient(rig.packer)
    rig.network.backbone.config._attn_implementation = "eager" if rig.network.deberta else "sdpa"
    for found, expected in zip(packed, logits_and_gradient(replace(rig.packer, mode="padded")), strict=True):
        assert (found - expected).norm() < 0.05 * expected.norm()
