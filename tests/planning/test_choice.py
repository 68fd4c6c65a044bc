import random
import re

import pytest

from gradetune.config.loading import parse_config, parse_pairs, with_overrides
from gradetune.planning.choice import KEYS, choose, remedy
from gradetune.planning.hardware import read_profile
from gradetune.planning.memory import Training
from gradetune.planning.shapes import read_shape, shipped
from gradetune.planning.workload import recorded

AUTO = dict.fromkeys(KEYS.values(), "auto")


def training(size, settings=None):
    name = f"Qwen/Qwen3-{size}"
    config = parse_config({"model.name": name} | AUTO | (settings or {}))
    return Training(config, read_shape(name), recorded("scientsbank"), config.train.precision != "fp32")


def a800s(**changes):
    return read_profile("a800").model_copy(update=changes)


def test_a_small_batch_gets_more_trials_at_once_and_a_large_one_more_workers():
    assert choose(training("1.7B"), a800s(), trials=1).layout.workers == 1
    large = training("1.7B", {"train.batch_size": 512})
    assert choose(large, a800s(), trials=1).layout.workers == 8
    assert choose(large, a800s(), trials=8).layout.workers == 1


def test_what_outgrows_a_gpu_is_partitioned_and_offload_is_the_last_resort():
    on_a_node = choose(training("8B"), a800s(), None)
    assert on_a_node.fits and on_a_node.layout.workers > 1 and not on_a_node.layout.offload_optimizer
    alone = choose(training("8B"), a800s(gpus_per_node=1), None)
    assert alone.fits and alone.layout.offload_optimizer
    assert not choose(training("8B"), a800s(gpus_per_node=1, host_gib=64), None).fits
    assert choose(training("8B", {"model.lora": True}), a800s(), None).layout.zero_stage is None


def test_a_share_of_a_gpu_has_that_share_of_its_memory():
    assert choose(training("0.6B", {"cluster.gpus_per_worker": 0.25}), a800s(), None).fits
    crowded = training("4B", {"cluster.gpus_per_worker": 0.25})
    assert not choose(crowded, a800s(), None).fits
    assert remedy(crowded, a800s()) == "It fits with cluster.gpus_per_worker=1."


def test_beyond_any_layout_the_remedy_is_more_nodes_or_lora_or_another_gpu():
    small_host = a800s(host_gib=256)
    assert remedy(training("32B"), small_host) == "It fits on 2 such nodes, or with model.lora=true."
    assert "smaller model" in remedy(training("32B"), read_profile("a100-40"))


def test_a_choice_keeps_what_is_fixed_is_a_valid_config_and_a_named_remedy_works():
    fixed = {
        "cluster.workers": [1, 2, 3, 16],
        "cluster.zero_stage": [None, 1, 2, 3],
        "cluster.offload_optimizer": [False, True],
        "train.activation_checkpointing": [False, True],
        "train.tokens_per_micro_batch": [512, 100_000],
    }
    remedied = 0
    for seed in range(120):
        draw = random.Random(seed)
        settings = {key: draw.choice(values) for key, values in fixed.items() if draw.random() < 0.6}
        more = {"model.lora": draw.random() < 0.3, "train.batch_size": draw.choice([4, 16, 256])}
        size, hardware = (
            draw.choice(list(shipped())).rpartition("-")[2],
            a800s(gpus_per_node=draw.choice([1, 4, 8])),
        )
        trial = training(size, settings | more)
        choice = choose(trial, hardware, draw.choice([None, 1, 5]))
        chosen = with_overrides(trial.config, choice.settings)
        assert all(choice.settings[key] == value for key, value in settings.items() if value is not None), (
            seed
        )
        assert chosen.cluster.uses_deepspeed == (choice.layout.zero_stage is not None), seed
        if choice.fits:
            assert choice.gib <= hardware.gpu_gib and choice.layout.workers <= hardware.gpus, seed
        elif named := re.fullmatch(r"It fits with ((?:cluster|train\.[ta]).*)\.", remedy(trial, hardware)):
            pairs, remedied = parse_pairs(named[1].split()), remedied + 1
            assert choose(training(size, settings | more | pairs), hardware, None).fits, seed
            for spared in pairs:  # no part of the change could be left out
                rest = dict.fromkeys(pairs.keys() - {spared}, "auto")
                assert not choose(training(size, settings | more | rest), hardware, None).fits, seed
    assert remedied > 10


@pytest.mark.parametrize("lora", [False, True])
def test_larger_models_need_more_memory_and_time(lora):
    one = {
        "model.lora": lora,
        "cluster.workers": 8,
        "cluster.zero_stage": 3,
        "cluster.offload_optimizer": False,
    }
    sizes = [name.rpartition("-")[2] for name in shipped()]
    choices = [
        choose(training(size, one | {"train.activation_checkpointing": False}), a800s(gpu_gib=999), None)
        for size in sizes
    ]
    assert [c.gib for c in choices] == sorted({c.gib for c in choices})
    assert [c.seconds for c in choices] == sorted({c.seconds for c in choices})
