"""A study and `doctor` across two hosts, with no interface named."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from gradetune.cluster.worker import read_placement
from gradetune.config.loading import with_overrides
from gradetune.fitting.trial import run_trial
from gradetune.planning.hardware import read_profile
from gradetune.training.engine import TorchEngine
from hosts import HEAD, obstacle, two_hosts
from studies import (
    answers_file,
    pairs,
    study_named,
    tiny_settings,
    trials_of,
    versions_of,
    wait_until,
)
from tiny import tiny_job

pytestmark = pytest.mark.slow
ZERO3 = {"cluster.workers": 2, "cluster.zero_stage": 3}


@pytest.fixture(scope="module")
def hosts():
    if reason := obstacle():
        pytest.skip(reason)
    with tempfile.TemporaryDirectory(prefix="h", dir="/tmp") as short, two_hosts(Path(short)) as both:
        yield both


def doctor(head, *words, **variables):
    command = ["gradetune", "doctor", "--json", *words]
    with head.start(*command, variables={"RAY_ADDRESS": f"{HEAD}:6379"} | variables) as process:
        output, errors = process.communicate(timeout=600)
    assert output, errors
    return process.returncode, json.loads(output)


def test_doctor_passes_and_its_profile_plans(hosts, tmp_path):
    status, result = doctor(hosts[0], *pairs(tiny_settings(ZERO3)), "-o", tmp_path / "measured.yaml")
    assert {check["status"] for check in result["checks"]} == {"passed"} and status == 0, result["checks"]
    links = [check for check in result["checks"] if check["name"] == "network"]
    assert [(c["node"].split()[0], c["figures"]["interface"]) for c in links] == [
        ("first", "lan"),
        ("second", "lan"),
    ]
    assert "ZeRO-3" in result["checks"][-1]["detail"]
    profile = read_profile(str(tmp_path / "measured.yaml"))
    assert profile.model_dump() == result["hardware"]
    assert profile.network_gb_per_second != read_profile("a800").network_gb_per_second


def test_a_job_under_zero3_outlives_its_second_host(hosts, tmp_path, monkeypatch):
    first, second = hosts
    monkeypatch.setenv("GRADETUNE_HOME", first.variables["GRADETUNE_HOME"])
    more = {"search.trials": 1, "search.refit": False, "train.epochs": 4, "defence.enabled": False}
    data, settings = answers_file(tmp_path / "answers.csv"), tiny_settings(more)

    words = ["jobs/tune_lambda.py", "--data", data, "--name", "quiz", *pairs(settings | ZERO3)]
    job = first.start("ray", "job", "submit", "--address=http://127.0.0.1:8265", "--", *words)
    wait_until(lambda: any(trial.epochs for trial in trials_of("quiz")) or job.poll() is not None)
    second.kill()
    assert trials_of("quiz")[0].state == "running"
    second.start_ray()
    output, errors = job.communicate(timeout=900)
    assert job.returncode == 0 and "resumes from step" in output, output + errors
    study = study_named("quiz")
    assert len({worker["node"] for worker in read_placement(study.trial_folder(0))}) == 2
    assert versions_of("quiz") == [1]

    # The same trial in one process, undisturbed.
    alone = with_overrides(
        study.job(study.winner()).config, {"cluster.workers": 1, "cluster.zero_stage": None}
    )
    *_, expected = run_trial(tiny_job(alone, tmp_path / "alone", study.data()), TorchEngine)
    for ours, theirs in zip(study.winner().epochs, expected.epochs, strict=True):
        assert ours.losses == pytest.approx(theirs.losses, abs=1e-3)
    np.testing.assert_allclose(study.winner().best.logits, expected.best.logits, atol=5e-3)


def test_five_planted_faults_are_each_named_with_their_node(hosts, tmp_path):
    first, second = hosts
    (tmp_path / "peft-0.1.dist-info").mkdir()
    (tmp_path / "peft-0.1.dist-info" / "METADATA").write_text("Name: peft\nVersion: 0.1\n")
    for words in ("link add island type veth", "address add 10.78.0.2/24 dev island", "link set island up"):
        second.ip(words)
    second.kill()
    second.start_ray({"GLOO_SOCKET_IFNAME": "island", "PYTHONPATH": os.fspath(tmp_path)})
    nodes = "import ray; ray.init('auto'); print(sum(node['Alive'] for node in ray.nodes()))"
    joined = {"RAY_ADDRESS": f"{HEAD}:6379"}
    wait_until(lambda: first.start("python", "-c", nodes, variables=joined).communicate()[0].strip() == "2")

    settings = {"cluster.storage": f"{first.local}/studies", "model.name": "nobody/absent"}
    status, result = doctor(first, *pairs(ZERO3 | settings), MLFLOW_TRACKING_URI="http://127.0.0.1:9")
    failed = {
        (c["name"], c["node"].split()[0]): c["detail"] for c in result["checks"] if c["status"] == "failed"
    }
    expected = {
        ("mlflow", "this"): "MLflow at http://127.0.0.1:9 failed",
        ("versions", "second"): "It has peft 0.1 (the driver has",
        ("storage", "second"): "does not share",
        ("model", "first"): "cannot download nobody/absent",
        ("model", "second"): "cannot download nobody/absent",
        ("network", "first"): "no route to second (10.77.0.2) at 10.78.0.2, on that node's island",
    }
    assert status == 1 and failed.keys() == expected.keys(), failed
    assert all(words in failed[key] for key, words in expected.items()), failed

    def refusal(*words):
        data = answers_file(tmp_path / "answers.csv")
        with first.start("gradetune", "train", "--data", data, *words, variables=joined) as process:
            return process.communicate(timeout=600)[1]

    told = refusal(*pairs(tiny_settings(ZERO3 | {"cluster.storage": settings["cluster.storage"]})))
    assert "error: Node second (10.77.0.2): It does not share" in told and "peft 0.1" in told
    assert not list((first.own / "disk" / "studies").iterdir())
