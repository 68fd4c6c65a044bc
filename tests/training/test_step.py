import pytest
import torch

from gradetune.config.training import TrainConfig
from gradetune.errors import InputError
from gradetune.training.batches import shard_batch
from gradetune.training.engine import TorchEngine, wants_bf16
from gradetune.training.loop import accumulate_gradient, named_losses, predict
from plain import plain_forward, plain_gradients, plain_loss
from tiny import SCALE, Rig, some_answers, tiny_config

ANSWERS = some_answers(7, questions=2)
LEVELS = [4, 4, 1, 3, 0, 3, 4]
BUDGET = "train.tokens_per_micro_batch"


class WatchedEngine(TorchEngine):
    """Notes each pass: whether it keeps a graph, its pack, and the random state that it starts from."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.passes = []

    def __call__(self, pack):
        on_gpu = self.device.type == "cuda"
        seed = torch.cuda.initial_seed() if on_gpu else torch.initial_seed()
        self.passes.append((torch.is_grad_enabled(), pack, seed))
        return super().__call__(pack)


class ForgetfulEngine(WatchedEngine):
    """Draws other dropout masks in the pass that keeps no graph."""

    def __call__(self, pack):
        if not torch.is_grad_enabled():
            torch.manual_seed(1)
        return super().__call__(pack)


def rig_for(kind, settings, start_engine=WatchedEngine):
    rig = Rig.of(tiny_config(kind, settings), start_engine)
    rig.engine.passes.clear()
    for name, parameter in rig.network.named_parameters():
        if "lora_B" in name:  # at its first value, 0, it would hide the gradient of A
            torch.nn.init.normal_(parameter, std=0.05)
    return rig


def accumulate(rig, levels=LEVELS, step=0):
    rig.network.zero_grad()
    inputs = rig.encode(ANSWERS[: len(levels)])
    terms = accumulate_gradient(rig.engine, rig.packer, inputs, levels, SCALE, rig.config, step)
    losses = named_losses(terms.tolist(), rig.config)
    return losses, {name: p.grad for name, p in rig.network.named_parameters() if p.requires_grad}


def apart(found, expected):
    """The distance between two gradients, as a share of the second's length."""
    assert found.keys() == expected.keys()
    first, second = (
        torch.cat([gradient[name].flatten() for name in expected]) for gradient in (found, expected)
    )
    return float((first - second).norm() / second.norm())


@pytest.mark.parametrize(
    ("kind", "settings", "mode"),
    [
        ("qwen3", {}, "shared"),
        ("qwen3", {"model.shared_prefix": False, "model.train_word_embeddings": True}, "packed"),
        ("qwen3", {"model.lora": True, "loss.layer": 1}, "shared"),
        ("qwen3", {"loss.lambda": 0, "prompt.tag": False}, "shared"),
        ("bert", {}, "packed"),
        ("roberta", {"model.shared_prefix": True}, "shared"),
        ("mpnet", {}, "padded"),
    ],
)
def test_gradients_equal_the_plain_ones_at_any_micro_batch_size(kind, settings, mode):
    rigs = [rig_for(kind, settings | {BUDGET: budget}) for budget in (1, 250, 4096)]
    loss, expected = plain_gradients(rigs[0].network, rigs[0].encode(ANSWERS), LEVELS, SCALE, rigs[0].config)
    for rig in rigs:
        losses, found = accumulate(rig)
        assert rig.packer.mode == mode
        assert losses["loss"] == pytest.approx(loss, rel=1e-5)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)
    most, some, fewest = (len(rig.engine.passes) for rig in rigs)
    assert most > some > fewest


@pytest.mark.parametrize("levels", [[3], [2, 2, 2], [0, 1, 2, 3, 4]])
def test_degenerate_batches_give_the_plain_gradient(levels):
    rig = rig_for("qwen3", {})
    _, expected = plain_gradients(rig.network, rig.encode(ANSWERS[: len(levels)]), levels, SCALE, rig.config)
    assert apart(accumulate(rig, levels)[1], expected) < 1e-4


@pytest.mark.parametrize(
    ("settings", "graphs"),
    [
        ({}, [True]),
        ({BUDGET: 1, "loss.lambda": 0}, [True] * 7),
        ({BUDGET: 1, "loss.nce": False, "loss.distance": False}, [True] * 7),
        ({BUDGET: 1}, [False] * 7 + [True] * 7),
    ],
)
def test_the_extra_pass_runs_only_when_it_is_needed(settings, graphs):
    rig = rig_for("qwen3", settings)
    accumulate(rig)
    assert [graph for graph, _, _ in rig.engine.passes] == graphs


@pytest.mark.parametrize("kind", ["qwen3", "bert"])
@pytest.mark.parametrize(("start_engine", "replays"), [(WatchedEngine, True), (ForgetfulEngine, False)])
def test_the_replay_repeats_the_dropout(kind, start_engine, replays):
    rig = rig_for(kind, {"model.dropout": 0.3, BUDGET: 250}, start_engine)
    rig.network.train()
    _, found = accumulate(rig)

    outputs = []
    for _, pack, seed in [watched for watched in rig.engine.passes if watched[0]]:
        torch.manual_seed(seed)
        outputs.append(rig.network(pack))
    assert len(outputs) > 1
    logits, h = map(torch.cat, zip(*outputs, strict=True))
    (passes,) = shard_batch(rig.encode(ANSWERS), rig.packer, 1, 250)
    loss = plain_loss(logits, h, [LEVELS[row] for rows in passes for row in rows], SCALE, rig.config.loss)
    gradients = torch.autograd.grad(loss, [rig.network.get_parameter(name) for name in found])
    error = apart(found, dict(zip(found, gradients, strict=True)))
    assert error < 1e-4 if replays else error > 0.05


def test_dropout_differs_by_step_and_by_pass():
    rig = rig_for("bert", {BUDGET: 1})
    rig.network.train()
    first, again, later = (accumulate(rig, step=step)[0] for step in (0, 0, 1))
    assert first == again != later
    assert len({seed for _, _, seed in rig.engine.passes}) == 2 * len(ANSWERS)


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize(
    ("kind", "settings"), [("qwen3", {"loss.layer": 1}), ("qwen3", {"model.lora": True}), ("bert", {})]
)
def test_activation_checkpointing_recomputes_and_gives_equal_gradients(kind, settings):
    rig = rig_for(kind, settings | {"model.dropout": 0.2, BUDGET: 250})
    rig.network.train()
    runs = []
    first_linear = next(m for m in rig.network.backbone.modules() if isinstance(m, torch.nn.Linear))
    first_linear.register_forward_hook(lambda *_: runs.append(1))
    _, expected = accumulate(rig)
    runs_without = len(runs)
    rig.network.recompute_activations()
    assert apart(accumulate(rig)[1], expected) < 1e-5
    assert len(runs) - runs_without == 1.5 * runs_without


def test_a_model_without_activation_checkpointing_says_so():
    with pytest.raises(InputError, match=r"train\.activation_checkpointing.*mpnet"):
        rig_for("mpnet", {}).network.recompute_activations()


@pytest.mark.parametrize("instructions", ["avx2", "avx512_bf16", "amx_bf16"])
def test_fastest_is_bf16_only_on_a_cpu_that_has_it(instructions, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": False, instructions: True})
    expected = {"auto": False, "fp32": False, "bf16": True, "fastest": instructions != "avx2"}
    assert {p: wants_bf16(TrainConfig(precision=p), torch.device("cpu")) for p in expected} == expected


@pytest.mark.parametrize(
    ("kind", "lora"), [("qwen3", False), ("qwen3", True), ("bert", False), ("deberta", False)]
)
def test_bf16_follows_the_fp32_gradient_and_trains(kind, lora):
    exact, rig = (rig_for(kind, {"model.lora": lora, "train.precision": p}) for p in ("fp32", "bf16"))
    assert rig.packer == exact.packer
    first, found = accumulate(rig)
    assert 1e-4 < apart(found, accumulate(exact)[1]) < 0.15
    for _ in range(5):
        rig.engine.step(1.0)
        last, _ = accumulate(rig)
    assert last["loss"] < 0.9 * first["loss"]
    assert {p.dtype for p in rig.network.parameters() if p.requires_grad} == {torch.float32}


def test_predictions_come_back_in_the_inputs_order():
    rig = rig_for("qwen3", {BUDGET: 250})
    inputs = rig.encode(ANSWERS)
    found = predict(rig.engine, rig.packer, inputs, rig.config)
    torch.testing.assert_close(found, plain_forward(rig.network, inputs)[0])


def test_level_weights_scale_each_answers_cross_entropy():
    rig, weights = rig_for("bert", {"loss.lambda": 0, BUDGET: 250}), [2.0, 0.5, 1.0, 3.0, 0.25]
    inputs = rig.encode(ANSWERS)
    terms = accumulate_gradient(rig.engine, rig.packer, inputs, LEVELS, SCALE, rig.config, 0, weights)
    losses = named_losses(terms.tolist(), rig.config)
    surprises = -plain_forward(rig.network, inputs)[0].log_softmax(1)
    expected = sum(weights[level] * surprises[row, level] for row, level in enumerate(LEVELS)) / len(LEVELS)
    assert losses["ce"] == pytest.approx(expected.item(), rel=1e-5)
