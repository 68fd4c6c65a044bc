"""`gradetune plan`, and what it knows of the hardware and the data."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import gradetune
from gradetune import InputError
from gradetune.cli.app import main
from studies import ROOT, answers_file
from tiny import Rig, shared_model, some_answers, tiny_config

OFFLINE = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("reached for the network", flush=True)
        raise OSError("offline")
sys.addaudithook(refuse)
from gradetune.cli.app import main
try:
    main(["plan", "configs/sweep_qwen3.yaml", "--json"])
finally:
    assert not {"ray", "torch", "deepspeed"} & sys.modules.keys()
"""
QWEN = {"model.name": "Qwen/Qwen3-8B", "cluster.hardware": "a800"}


def test_the_qwen3_sweep_plans_without_network_ray_or_torch(tmp_path):
    environment = os.environ | {"HF_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", OFFLINE], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)
    assert [model["name"] for model in plan["models"]] == [f"Qwen/Qwen3-{s}B" for s in (0.6, 1.7, 4, 8)]
    assert all(model["fits"] and model["gib_per_gpu"] < 80 for model in plan["models"])
    assert [model["zero_stage"] > 0 for model in plan["models"]] == [False, False, False, True]
    assert [model["trials"] for model in plan["models"]] == [4 * (trials + 3) for trials in (16, 10, 6, 4)]
    assert plan["within_budget"] and plan["gpu_hours"] == pytest.approx(
        sum(m["gpu_hours"] for m in plan["models"])
    )


def test_times_are_marked_as_estimates_and_a_misfit_shows_its_remedy(capsys):
    for more, expected in [
        ([], "an estimated"),
        (["cluster.workers=1", "cluster.offload_optimizer=false"], "It fits with"),
    ]:
        with pytest.raises(SystemExit, match="0"):
            main(["plan", "model.name=Qwen/Qwen3-8B", "cluster.hardware=a800", *more])
        shown = capsys.readouterr().out
        assert expected in shown and "GPU-hours (est.)" in shown and "never measured on a GPU" in shown


def test_tokens_are_measured_where_data_and_tokenizer_are_at_hand(tmp_path):
    stated = {"train.workload": {"answers": 9, "prefix_tokens": 1, "answer_tokens": 1}}
    settings = {"model.name": str(shared_model("qwen3"))} | stated
    tokens = gradetune.plan(data=answers_file(tmp_path / "a.csv"), settings=settings)["models"][0]["tokens"]
    inputs = Rig.of(tiny_config("qwen3")).encode(some_answers(88, questions=4)[:53])
    assert (tokens["origin"], tokens["answers"], tokens["longest"]) == ("measured", 53, max(map(len, inputs)))
    assert tokens["prefix"] == pytest.approx(sum(len(one.prefix) for one in inputs) / 53)


def test_without_them_tokens_are_stated_or_guessed(tmp_path):
    shutil.copy(shared_model("bert") / "config.json", tmp_path)
    bare, absent = {"model.name": str(tmp_path)}, tmp_path / "absent.csv"
    assert gradetune.plan(data="sample", settings=bare)["models"][0]["tokens"]["origin"].startswith("guessed")
    with pytest.raises(InputError, match=r"(?s)no such file.*state train\.workload\.answers"):
        gradetune.plan(data=absent, settings=bare)
    with pytest.raises(InputError, match="together"):
        gradetune.plan(data=absent, settings=bare | {"train.workload.answers": 5})
    few, many = (
        gradetune.plan(data=absent, settings=QWEN | {"train.workload": counts})
        for counts in ({"answers": n, "prefix_tokens": 90, "answer_tokens": 20} for n in (1000, 100_000))
    )
    assert many["gpu_hours"] > 10 * few["gpu_hours"] and "stated" in many["assumptions"][1]


def test_a_search_over_lora_plans_both_and_counts_its_refit():
    plan = gradetune.plan(ROOT / "configs/qwen3_0.6b.yaml", settings={"cluster.hardware": "h100"})
    assert [(model["lora"], model["trials"]) for model in plan["models"]] == [(False, 17), (True, 16)]


def test_a_profile_of_ones_own_is_read_and_checked(tmp_path, capsys):
    profile = tmp_path / "mine.yaml"
    profile.write_text("name: L4\ngpu_gib: 22\ngpus_per_node: 2\n")
    with pytest.raises(SystemExit, match="0"):
        main(["plan", f"cluster.hardware={profile}", "cluster.nodes=3", "--json"])
    plan = json.loads(capsys.readouterr().out)
    assert (plan["hardware"]["gpus"], plan["fits"], plan["gpu_hours"]) == (6, True, None)
    profile.write_text("name: L4\ngpu_gb: 22\n")
    with pytest.raises(InputError, match="gpu_gib: Field required"):
        gradetune.plan(settings={"cluster.hardware": str(profile)})
    with pytest.raises(InputError, match="one of a10, a100, a100-40, a800, h100, h200, l4, l40s"):
        gradetune.plan(settings={"cluster.hardware": "a900"})


def test_the_machines_own_gpus_are_detected(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert gradetune.plan()["hardware"]["origin"].startswith("assumed")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf 'NVIDIA A100-SXM4-40GB, 40960\\n%.0s' 1 2\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    found = gradetune.plan()["hardware"]
    assert (found["gpus"], found["gpu_gib"], found["memory_gb_per_second"]) == (2, 40, 1555)
