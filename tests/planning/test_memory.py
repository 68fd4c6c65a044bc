"""The memory model, against DeepSpeed's estimator and against tensors that are really allocated."""

import json
from functools import partial

import pytest
import torch

from footprint import measure_under_zero, planned_and_measured
from gradetune.config.loading import parse_config
from gradetune.planning.memory import ParallelLayout, Training, states
from gradetune.planning.shapes import read_shape, shipped
from gradetune.planning.workload import recorded
from gradetune.storage import Folder
from tiny import tiny_model

NAMES = (
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "intermediate_size",
)
# The proportions of 0.6B, 4B and 8B. Activations outweigh the first one's states, and match the last one's.
SHAPES = {"0.6B": (64, 7, 4, 2, 192), "4B": (160, 4, 8, 2, 608), "8B": (384, 3, 12, 3, 1152)}
WAYS = {
    "one pass": {},
    "micro-batches": {"train.tokens_per_micro_batch": 512},
    "recomputed": {"train.activation_checkpointing": True},
    "no shared prefix": {"model.shared_prefix": False, "train.batch_size": 8},
    "bf16": {"train.precision": "bf16", "train.batch_size": 8},
}
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="reads the CPU allocator's events")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {
        size: str(
            tiny_model(
                "qwen3", tmp_path_factory.mktemp("qwen3"), head_dim=32, **dict(zip(NAMES, sizes, strict=True))
            )
        )
        for size, sizes in SHAPES.items()
    }


@pytest.mark.parametrize("name", shipped())
def test_state_sizes_are_those_of_deepspeeds_estimator(name):
    from deepspeed.runtime.zero.stage3 import estimate_zero3_model_states_mem_needs as zero3
    from deepspeed.runtime.zero.stage_1_and_2 import estimate_zero2_model_states_mem_needs as zero2

    shape = read_shape(name)
    training = Training(
        parse_config({"model.train_word_embeddings": True}), shape, recorded("beetle"), bf16=True
    )
    for gpus, nodes, offload in [(1, 1, False), (2, 1, True), (8, 1, False), (8, 4, False), (8, 4, True)]:
        theirs = {
            2: zero2(shape.parameters, gpus, nodes, offload)[1],
            3: zero3(shape.parameters, shape.largest_module, gpus, nodes, offload, False)[1],
        }
        for stage, expected in theirs.items():
            assert sum(states(training, ParallelLayout(gpus * nodes, stage, offload))) == pytest.approx(
                expected, abs=2
            )


@on_cpu
@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
@pytest.mark.parametrize(
    ("size", "way"),
    [
        pytest.param(size, way, marks=[] if way == "one pass" else pytest.mark.slow)
        for size in SHAPES
        for way in WAYS
        if way != "bf16" or size == "0.6B"  # few CPUs multiply in bf16 at any speed
    ],
)
@pytest.mark.slow
def test_the_peak_is_within_15_percent_of_the_measured_one(models, size, way, lora, record_property):
    config = parse_config(
        {"model.name": models[size], "model.lora": lora, "train.precision": "fp32"} | WAYS[way]
    )
    planned, measured = planned_and_measured(config)
    record_property("ratio", planned / measured)
    assert planned == pytest.approx(measured, rel=0.15)


@on_cpu
@pytest.mark.slow
def test_an_encoders_peak_is_within_15_percent_too(tmp_path, record_property):
    """Without dropout: with it CPUs keep the attention weights, which a GPU's fused kernel does not."""
    model = tiny_model("bert", tmp_path, hidden_size=128, num_hidden_layers=4, intermediate_size=512)
    planned, measured = planned_and_measured(parse_config({"model.name": str(model), "model.dropout": 0}))
    record_property("ratio", planned / measured)
    assert planned == pytest.approx(measured, rel=0.15)


@on_cpu
@pytest.mark.slow
def test_the_fuller_of_two_zero_workers_is_within_15_percent(models, local_ray, tmp_path, record_property):
    from gradetune.cluster.ray_train import run_on_workers  # the GPU's tests here run without Ray

    common = {"model.name": models["8B"], "cluster.workers": 2, "train.tokens_per_micro_batch": 512}
    configs = {
        f"zero{stage}{'-lora' * lora}": parse_config(
            common | {"cluster.zero_stage": stage, "model.lora": lora}
        )
        for stage in (1, 2, 3)
        for lora in (False, True)
    }
    run_on_workers(
        partial(measure_under_zero, configs, tmp_path), configs["zero2"].cluster, Folder.at(tmp_path)
    )
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    ratios = {name: ranks[0][name][0] / max(rank[name][1] for rank in ranks) for name in configs}
    record_property("ratio", ratios)
    assert ratios == pytest.approx(dict.fromkeys(configs, 1), abs=0.15)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
@pytest.mark.parametrize("size", SHAPES)
def test_on_a_gpu_the_peak_is_within_15_percent(models, size, lora):
    config = parse_config({"model.name": models[size], "model.lora": lora, "train.precision": "bf16"})
    planned, measured = planned_and_measured(config)
    assert planned == pytest.approx(measured, rel=0.15)
