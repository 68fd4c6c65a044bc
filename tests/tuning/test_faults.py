"""Studies that are interrupted, or lose a process, a node or their disk."""

import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import torch
from ray._private import ray_constants
from ray.cluster_utils import Cluster

import gradetune
from gradetune.cluster.local import local_environment
from gradetune.environment import temporarily
from s3 import s3_bucket
from studies import (
    answers_file,
    is_alive,
    outcome_of,
    pairs,
    runs_of,
    started,
    study_named,
    tiny_settings,
    train_workers,
    trials_of,
    versions_of,
    wait_until,
    weights_of,
)
from tiny import shared_model


@pytest.fixture
def data(tmp_path):
    return answers_file(tmp_path / "answers.csv")


def while_running(driver, condition):
    found = wait_until(lambda: condition() or driver.poll() is not None)
    assert driver.poll() is None, driver.communicate()[1]
    return found


def checkpoints(name, command="tune", storage=None):
    """The steps of the first trial's whole checkpoints."""
    study = study_named(name, command, storage)
    folder = study and study.trial_folder(0) / "checkpoints"
    return [int(step.split("-")[1]) for step in folder.names() if (folder / step).sealed] if study else []


@pytest.mark.slow
def test_an_interrupted_then_killed_study_resumes_to_exactly_its_trials(data):
    settings = pairs(tiny_settings({"search.trials": 4, "train.epochs": 4, "train.batch_size": 2}))
    with started("tune", "--data", data, *settings) as driver:
        while_running(driver, lambda: checkpoints("answers"))
        driver.send_signal(signal.SIGSTOP)  # so that the study does not run ahead meanwhile
        with pytest.raises(gradetune.InputError, match="running in another process"):
            gradetune.tune(name="answers", resume=True)
        os.killpg(driver.pid, signal.SIGINT)
        driver.send_signal(signal.SIGCONT)
        output, errors = driver.communicate(timeout=300)
    assert (driver.returncode, output) == (130, "")
    assert errors.endswith("gradetune tune --resume --name answers\n") and "Traceback" not in errors
    assert "RUNNING" not in {run.info.status for run in runs_of("answers")}

    assert len(trials_of("answers")) < 3

    with started("tune", "--resume", "--name", "answers") as driver:
        while_running(driver, lambda: len(trials_of("answers")) >= 3)
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    before = [trial for trial in trials_of("answers") if trial.state != "running"]
    assert len(family) > 3 and before and versions_of("answers") == []
    wait_until(lambda: not any(map(is_alive, family)), 90)

    outcome = outcome_of("tune", "--resume", "--data", data, *settings)
    assert len(outcome["trials"]) == 4 and {trial["state"] for trial in outcome["trials"]} <= {
        "complete",
        "pruned",
    }
    assert trials_of("answers")[: len(before)] == before
    assert versions_of("answers") == [1]
    assert len(runs_of("answers")) == 5 and "RUNNING" not in {run.info.status for run in runs_of("answers")}


@pytest.mark.slow
def test_a_worker_killed_mid_epoch_changes_no_weight(data):
    layout = {"cluster.workers": 2, "model.dropout": 0.1, "train.checkpoint_steps": 2, "train.batch_size": 4}
    command = "train", "--data", data, *pairs(tiny_settings(layout))
    with started(*command, "--name", "killed", "--json") as driver:
        step = while_running(driver, lambda: checkpoints("killed", "train"))[-1]
        train_workers(driver.pid)[-1].kill()
        assert step < 14 and trials_of("killed", "train")[0].epochs == ()
        output, errors = driver.communicate(timeout=600)
    assert driver.returncode == 0, errors
    assert "Trial 0 resumes from step" in errors
    undisturbed = outcome_of(*command, "--name", "undisturbed")
    torch.testing.assert_close(weights_of(json.loads(output)), weights_of(undisturbed), rtol=0, atol=0)


@pytest.mark.slow
def test_a_study_on_s3_spans_two_nodes_and_outlives_one(data, tmp_path, monkeypatch):
    """Two one-CPU nodes, so each trial needs both. The driver's data and model are gone once it has begun."""
    model = shutil.copytree(shared_model("qwen3"), tmp_path / "model")
    node = {"num_cpus": 1, "object_store_memory": 80 << 20}

    def workers_on(node):
        return len(train_workers(node.all_processes["raylet"][0].process.pid))

    # `ray start` refuses to add a node to a cluster on loopback, so this uses Ray's own test cluster.
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
    with s3_bucket() as storage, temporarily(local_environment()):
        cluster = Cluster()
        try:
            nodes = [cluster.add_node(**node, include_dashboard=False), cluster.add_node(**node)]
            monkeypatch.setenv("RAY_ADDRESS", cluster.address)
            more = {
                "cluster.workers": 2,
                "cluster.zero_stage": 3,
                "cluster.storage": storage,
                "model.name": str(model),
            }
            more |= {"search.trials": 2, "search.refit": False, "train.checkpoint_steps": 2}
            with ThreadPoolExecutor() as pool:
                study = pool.submit(outcome_of, "tune", "--data", data, *pairs(tiny_settings(more)))
                wait_until(lambda: study.done() or checkpoints("answers", storage=storage))
                assert not study.done(), study.result()
                assert list(map(workers_on, nodes)) == [1, 1]
                cluster.remove_node(nodes[1], allow_graceful=False)
                assert trials_of("answers", storage=storage)[0].state == "running"
                shutil.rmtree(model)
                data.unlink()
                cluster.add_node(**node)
                outcome = study.result()
        finally:
            cluster.shutdown()
    assert outcome["trials"][0]["state"] == "complete" and outcome["trials"][1]["state"] in (
        "complete",
        "pruned",
    )
    assert len(gradetune.grade(outcome["model_uri"], answers_file(data)).rows) == 88


@pytest.mark.slow
def test_a_full_disk_stops_the_study_and_loses_nothing(data, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        settings = pairs(
            tiny_settings({"search.trials": 6, "cluster.storage": str(disk), "search.prune": False})
        )
        with started("tune", "--data", data, *settings) as driver:
            while_running(driver, lambda: len(trials_of("answers", storage=str(disk))) >= 2)
            with (disk / "filler").open("wb", buffering=0) as filler:
                while driver.poll() is None:  # take back whatever the study frees
                    with suppress(OSError):
                        filler.write(b"0" * 2**26)
                    time.sleep(0.01)
            _, errors = driver.communicate()
        assert driver.returncode == 1 and "The disk is full" in errors and "Traceback" not in errors
        before = [trial for trial in trials_of("answers", storage=str(disk)) if trial.state != "running"]
        (disk / "filler").unlink()
        outcome = outcome_of(*errors.splitlines()[-1].split()[1:])
        assert [trial["state"] for trial in outcome["trials"]] == ["complete"] * 6
        assert before and trials_of("answers", storage=str(disk))[: len(before)] == before
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
