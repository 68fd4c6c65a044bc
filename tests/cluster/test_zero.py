"""Any layout gives the gradients and the weights of a plain loop in one process."""

import json
from functools import partial
from itertools import product

import pytest
import torch

from gradetune.cluster.ray_train import run_on_workers
from gradetune.storage import Folder
from layouts import measure_all
from tiny import tiny_config

GPUS = torch.cuda.device_count()
BUDGETS = (4096, 150, 1)  # one pass; a few; one for each answer


def table():
    rows = {}
    for place, (workers, stage, lora) in enumerate(product((1, 2), range(4), (False, True))):
        tokens = BUDGETS[place % 3]
        name = f"{workers}w-zero{stage}-{'lora' if lora else 'full'}-{tokens}"
        rows[name] = {
            "cluster.workers": workers,
            "cluster.zero_stage": stage,
            "model.lora": lora,
            "train.tokens_per_micro_batch": tokens,
        }
    two = {"cluster.workers": 2, "train.tokens_per_micro_batch": 150}
    for stage in range(4):
        rows[f"2w-zero{stage}-clipped"] = two | {"cluster.zero_stage": stage, "train.max_gradient_norm": 0.5}
        rows[f"2w-zero{stage}-bf16"] = two | {
            "cluster.zero_stage": stage,
            "train.precision": "bf16",
            "model.lora": stage % 2 == 1,
        }
    for stage in (1, 2, 3):
        rows[f"2w-zero{stage}-offload"] = two | {
            "cluster.zero_stage": stage,
            "cluster.offload_optimizer": True,
        }
    rows["2w-zero3-bf16-full"] = two | {"cluster.zero_stage": 3, "train.precision": "bf16"}
    rows["2w-zero3-recomputed"] = two | {"cluster.zero_stage": 3, "train.activation_checkpointing": True}
    rows["2w-zero2-no-contrast"] = two | {"cluster.zero_stage": 2, "loss.lambda": 0}
    rows["2w-zero2-frozen"] = two | {"cluster.zero_stage": 2, "model.frozen_layers": 1}
    rows["2w-zero3-deberta"] = two | {"cluster.zero_stage": 3}
    rows["2w-zero3-deberta-frozen"] = two | {"cluster.zero_stage": 3, "model.frozen_layers": 1}
    rows["1w-torch-full"] = {"train.tokens_per_micro_batch": 150}
    rows["1w-torch-lora-clipped"] = {"model.lora": True, "train.max_gradient_norm": 0.5}
    return rows


TABLE = table()


@pytest.fixture(scope="module")
def measured(local_ray, tmp_path_factory):
    """All the rows with one number of workers run on one group: on GPUs, where there are two."""
    folder = tmp_path_factory.mktemp("layouts")
    common = {
        "model.dropout": 0,
        "train.learning_rate": 1e-4,
        "train.max_gradient_norm": 0,
        "cluster.gpus_per_worker": int(GPUS >= 2),
    }
    for workers in ("1w", "2w"):
        configs = {
            name: tiny_config("deberta" if "deberta" in name else "qwen3", common | row)
            for name, row in TABLE.items()
            if name.startswith(workers)
        }
        cluster = next(iter(configs.values())).cluster
        run_on_workers(partial(measure_all, configs, folder), cluster, Folder.at(folder / "ray"))
    return {name: json.loads((folder / f"{name}.json").read_text()) for name in TABLE}


@pytest.mark.parametrize("name", [name for name in TABLE if "bf16" not in name])
@pytest.mark.slow
def test_gradients_and_weights_equal_the_plain_loops(measured, name):
    found = measured[name]
    assert found["largest_gradient"] > 1e-2 and found["moved"] > 1e-4
    assert found["gradient"] < 1e-5
    assert found["weights"] < 1e-5
    assert found["loss"] < 1e-5


@pytest.mark.parametrize("name", [name for name in TABLE if "bf16" not in name])
@pytest.mark.slow
def test_sharded_evaluation_and_the_export_give_the_plain_logits(measured, name):
    assert measured[name]["logits"] < 1e-5
    assert measured[name]["export"] < 1e-5


@pytest.mark.parametrize("name", [name for name in TABLE if "bf16" in name])
@pytest.mark.slow
def test_bf16_follows_fp32(measured, name):
    found = measured[name]
    assert 1e-5 < found["gradient"] < 0.1 * found["largest_gradient"]
    assert found["export"] < 0.05


@pytest.mark.slow
def test_only_zero3_partitions_the_weights_as_they_load(measured):
    for name, found in measured.items():
        if name.startswith("2w"):
            assert (found["whole_at_load"] == 0) == ("zero3" in name), name


def test_deepspeed_still_has_the_switch_that_skips_its_compilation():
    import deepspeed

    assert "deepspeed_shm_comm" in deepspeed.ops.__compatible_ops__
