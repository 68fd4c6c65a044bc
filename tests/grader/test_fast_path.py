"""The GPU's path: its index arithmetic on CPUs, its check of itself, and Qwen3's shapes with no storage."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import torch

from gradetune.config.loading import parse_config
from gradetune.fitting.trial import run_trial
from gradetune.modeling.packing import FIXED_ROWS
from gradetune.planning.hardware import catalog
from gradetune.training.engine import TorchEngine
from gradetune.training.loop import accumulate_gradient, checked_path
from gradetune.training.synthetic import SCALE, TINY_QWEN3, Stepper, random_inputs
from operators import META, MetaEngine, Operators, kernel_on_cpus, obvious_varlen, operators_in_a_step, qwen3
from plain import plain_forward
from tiny import Rig, some_answers, tiny_config, tiny_job, trained_grader

ROOT = Path(__file__).parents[2]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
on_cpus = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU has the real kernel")
BATCH = random_inputs(4, 4, (92, 39), (18, 9))
VARLEN = {"train.precision": "bf16", "model.fast_path": "varlen"}


@on_cpus
@pytest.mark.parametrize(
    ("kind", "shared"), [("qwen3", True), ("qwen3", False), ("bert", True), ("bert", False)]
)
@pytest.mark.parametrize("seed", range(3))
def test_outputs_and_gradients_equal_the_dense_masks(kind, shared, seed):
    rig, draw = Rig.of(tiny_config(kind, {"model.shared_prefix": shared})), random.Random(seed)
    inputs = random_inputs(draw.randint(1, 4), draw.randint(1, 4), (20, 15), (6, 5), seed)
    draw.shuffle(inputs)
    packer = replace(rig.packer, varlen=draw.choice([40, 512]), fixed_rows=seed > 0)
    pack, trained = (
        packer.pack(inputs, rig.engine.device),
        [p for p in rig.network.parameters() if p.requires_grad],
    )
    assert (pack.tokens.shape[1] in FIXED_ROWS) == (seed > 0)

    def with_gradients(outputs):
        return outputs, torch.autograd.grad(sum(one.sin().sum() for one in outputs), trained)

    with kernel_on_cpus():
        found = with_gradients(rig.engine(pack))
    torch.testing.assert_close(
        found, with_gradients(plain_forward(rig.network, inputs, shared)), rtol=1e-3, atol=1e-4
    )


def aligned_to_the_first_key(query, key, value, query_bounds, key_bounds, *rest):
    spans = zip(key_bounds[:-1].tolist(), query_bounds.diff().tolist(), strict=True)
    first = [place for start, length in spans for place in range(start, start + length)]
    return obvious_varlen(query, key[first], value[first], query_bounds, query_bounds, *rest)


def with_a_wrong_gradient(query, key, *rest):
    return obvious_varlen(query, key.detach() / 2 + key / 2, *rest)


def missing(*_):
    raise RuntimeError("no kernel image is available")


@on_cpus
@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (obvious_varlen, None),
        (aligned_to_the_first_key, "differs from the plain one by"),
        (with_a_wrong_gradient, "in its gradient of"),
        (missing, "failed with RuntimeError: no kernel image"),
    ],
)
def test_a_kernel_that_differs_is_named_and_left_out(kernel, reason, lora, caplog):
    with kernel_on_cpus(kernel):
        stepper = Stepper.start(TINY_QWEN3, parse_config(VARLEN | {"model.lora": lora}), TorchEngine, BATCH)
        assert stepper.step(BATCH).isfinite().all()
    if reason:
        assert stepper.path.name.startswith("plain (") and not stepper.path.packer.varlen
        assert reason in stepper.path.name and reason in caplog.text and "NOT USED" in caplog.text
    else:
        assert stepper.path.name == "varlen" and not caplog.text


@on_cpus
@pytest.mark.parametrize(
    ("kind", "settings", "path"),
    [
        ("bert", {"model.dropout": 0}, "varlen"),
        ("qwen3", {"model.fast_path": "compiled", "train.activation_checkpointing": True}, "varlen"),
        ("bert", {}, "plain"),
        ("deberta", {"model.dropout": 0}, "plain"),
        ("mistral", {}, "plain"),
        ("qwen3", {"train.precision": "fp32"}, "plain"),
        ("qwen3", {"model.fast_path": "plain"}, "plain"),
    ],
)
def test_what_the_kernel_cannot_do_takes_the_plain_path_with_no_alarm(kind, settings, path):
    rig = Rig.of(tiny_config(kind, VARLEN | settings))
    with kernel_on_cpus():
        assert checked_path(rig.engine, rig.packer, rig.encode(some_answers(9)), 512, rig.config).name == path


@on_cpus
def test_a_trial_records_its_path_and_its_grader_takes_it_too(tmp_path, monkeypatch):
    job, answers = tiny_job(tiny_config("qwen3", VARLEN), tmp_path), some_answers(12)
    monkeypatch.setattr("gradetune.modeling.inference.grading_dtype", lambda: torch.bfloat16)
    with kernel_on_cpus():
        fast = (grader := trained_grader(job)).grade(answers)
    assert job.trial().path == grader.members["network-0"].inference.path.name == "varlen"
    grader.members["network-0"].inference.path = None
    for one, plain in zip(fast, grader.grade(answers), strict=True):
        assert one.probabilities == pytest.approx(plain.probabilities, abs=0.02)


def test_reading_the_losses_late_changes_nothing(tmp_path, monkeypatch):
    def epochs(name):
        config = tiny_config("qwen3", {"train.epochs": 2, "train.batch_size": 2, "train.checkpoint_steps": 7})
        *_, trial = run_trial(tiny_job(config, tmp_path / name), TorchEngine)
        return trial.best, [epoch.losses for epoch in trial.epochs]

    monkeypatch.setattr("gradetune.training.loop._STEPS_AHEAD", {})
    expected = epochs("at once")
    monkeypatch.setattr("gradetune.training.loop._STEPS_AHEAD", {"cpu": 5})
    assert epochs("late") == expected


@pytest.mark.parametrize("size", catalog()["qwen3"]["sizes"])
@pytest.mark.parametrize(
    ("varlen", "more"), [(512, {"model.lora": True}), (0, {"train.tokens_per_micro_batch": 400})]
)
def test_a_step_at_each_real_width_keeps_to_one_device_and_never_waits_for_it(size, varlen, more):
    config = parse_config(more | {"loss.ordinal": 1})
    engine, levels = MetaEngine(qwen3(size) | {"num_hidden_layers": 2}, config), [n % 5 for n in range(16)]
    packer = replace(engine.plain, varlen=varlen, fixed_rows=bool(varlen))
    with Operators():
        terms = accumulate_gradient(engine, packer, BATCH, levels, SCALE, config, 0, [1.0] * 5)
    assert terms.device == META
    assert all(p.grad is not None for p in engine.network.parameters() if p.requires_grad)


@pytest.mark.parametrize(
    "planted",
    [
        lambda t: t + torch.ones(3),
        lambda t: t[t > 0],
        lambda t: t.sum().item(),
        lambda t: torch.ones(3).to(t),
    ],
)
def test_that_check_catches_a_planted_fault(planted):
    with Operators(), pytest.raises((AssertionError, RuntimeError, NotImplementedError)):
        planted(torch.ones(3, device=META))


@on_cpus
@pytest.mark.slow
def test_compiled_layers_take_any_batch_with_one_graph_for_each_length():
    def losses(path):
        settings = {
            "train.precision": "bf16",
            "model.fast_path": path,
        }
        stepper = Stepper.start(TINY_QWEN3, parse_config(settings), TorchEngine, batches[0])
        assert stepper.path.name == path
        return torch.stack([stepper.step(batch, number) for number, batch in enumerate(batches)])

    batches = [random_inputs(questions, 3, (30, 5), (8, 3), questions) for questions in (2, 3, 4, 6, 7)]
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    with kernel_on_cpus():
        torch.testing.assert_close(losses("compiled"), losses("plain"), rtol=0.02, atol=0.01)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 2


@on_cpus
@pytest.mark.slow
def test_a_compiled_step_launches_under_half_of_the_operators():
    assert operators_in_a_step("0.6B", "compiled") <= min(3750, operators_in_a_step("0.6B", "plain") / 2)


@needs_gpu
@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("path", ["varlen", "compiled"])
def test_on_a_gpu_each_path_passes_its_check_and_a_step_never_waits(path, lora):
    config = parse_config({"model.fast_path": path, "model.lora": lora})
    stepper = Stepper.start(qwen3("0.6B") | {"num_hidden_layers": 4}, config, TorchEngine, BATCH)
    assert stepper.path.name == path
    stepper.step(BATCH)
    torch.cuda.set_sync_debug_mode("error")
    try:
        terms = stepper.step(BATCH, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert terms.isfinite().all()


@pytest.mark.slow
def test_the_gpu_benchmark_runs_at_a_tiny_size(tmp_path):
    command = [
        sys.executable,
        ROOT / "benchmarks/gpu.py",
        "--tiny",
        "--steps=2",
        "--no-tests",
        f"--output={tmp_path}/found.json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = json.loads((tmp_path / "found.json").read_text())["results"]
    assert len(rows) == 9 and all(row["per_second"] > 0 < row["of_peak"] for row in rows)
    assert [row.get("path") for row in rows].count("compiled") == 2


@on_cpus
@pytest.mark.slow
def test_the_gpu_benchmark_fails_a_row_whose_fast_path_fell_back(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = import_module("gpu")
    monkeypatch.setattr(benchmark, "kernel_on_cpus", lambda: kernel_on_cpus(missing))
    with pytest.raises(RuntimeError, match="fell back to the path plain"):
        benchmark.measure("train", "0.6B", "varlen", 1, tiny=True)
