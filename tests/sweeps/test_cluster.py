"""Sweeps as Ray jobs, and on clusters that declare GPUs."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import ray
import yaml
from ray._private import ray_constants
from ray.cluster_utils import Cluster

import gradetune
from gradetune import InputError
from gradetune.cluster.local import local_environment
from gradetune.cluster.services import free_port, running_services
from gradetune.environment import temporarily
from gradetune.sweeps.record import Sweep
from scaled import scaled_models, small_gpus, sweep_answers
from studies import ROOT, outcome_of, runs_of, versions_of, wait_until
from tiny import tiny_model

pytestmark = pytest.mark.slow


def states(name):
    with suppress(InputError):
        sweep = Sweep.latest(name, "sweep", None)
        return {run: sweep.state(run) for run in sweep.runs()}
    return {}


def records(name):
    sweep = Sweep.latest(name, "sweep", None)
    return {run: sweep.study(run).trials() for run in sweep.runs() if sweep.state(run) == "complete"}


def test_a_job_over_three_sizes_is_killed_resumes_and_reports(tmp_path):
    third = tiny_model("qwen3", tmp_path / "third", hidden_size=96, num_hidden_layers=3)
    models = {size: scaled_models()[size] for size in ("small", "medium")} | {"third": str(third)}
    config = {
        "sweep": {"name": "job", "models": models, "seeds": [0, 1]},
        "data.source": str(sweep_answers(tmp_path / "answers.csv")),
        "train": {"epochs": 2, "batch_size": 4, "learning_rate": 3e-3},
        "cluster": {"cpus_per_worker": 1, "gpus_per_worker": 0},
        "search": {"trials": 2, "space": {"loss.tau": {"low": 0.05, "high": 1}}},
    }
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    port = free_port()
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", f"--address=http://127.0.0.1:{port}"]
    submit += ["--working-dir", ".", "--"]
    submit += ["jobs/sweep_qwen3.py", tmp_path / "sweep.yaml", "-o", tmp_path / "sweep.html"]
    try:
        outcome_of("up", "--dashboard-port", port, "--mlflow-port", free_port(), cwd=tmp_path)
        with (tmp_path / "first.log").open("w") as log:
            job = subprocess.Popen(submit, cwd=ROOT, stdout=log, stderr=log)

        def midway():
            found = list(states("job").values())
            return job.poll() is not None or (found.count("complete") >= 2 and "running" in found)

        wait_until(midway, 900)
        assert job.poll() is None, (tmp_path / "first.log").read_text()
        for process in psutil.Process(running_services().head).children(recursive=True):
            with suppress(psutil.Error):
                if "jobs/sweep_qwen3.py" in process.cmdline():
                    process.kill()
        assert job.wait(300) != 0
        before = records("job")
        assert 2 <= len(before) < 9 and not (tmp_path / "sweep.html").exists()

        done = subprocess.run([*submit, "--resume"], cwd=ROOT, capture_output=True, text=True, timeout=1500)
        assert done.returncode == 0, done.stdout + done.stderr
    finally:
        gradetune.down()
    after = records("job")
    assert before.items() <= after.items()
    assert [len(trials) for trials in after.values()] == [2] * 3 + [1] * 6
    summary = json.loads(
        Path(str(Sweep.latest("job", "sweep", None).folder), "report", "report.json").read_text()
    )
    assert summary["state"] == "complete" and len({cell["parameters"] for cell in summary["cells"]}) == 3
    assert "Quality against parameters" in (tmp_path / "sweep.html").read_text()
    for size in models:
        assert versions_of(f"job-{size}") == [1] and f"models:/job-{size}/1" in done.stdout
        statuses = [run.info.status for run in runs_of(f"job-{size}")]
        assert len(statuses) == 3 + 4 and "RUNNING" not in statuses


@contextmanager
def declaring_gpus(monkeypatch, *gpus):
    """A node for each number. Ray hands out such GPUs like real ones, and the workers compute on CPUs."""
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
    with temporarily(local_environment()):
        cluster = Cluster()
        try:
            for number, count in enumerate(gpus):
                head = {} if number else {"include_dashboard": False}
                cluster.add_node(num_cpus=count, num_gpus=count, object_store_memory=80 << 20, **head)
            ray.init(cluster.address, log_to_driver=False)
            yield
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def on_gpus(tmp_path):
    if gradetune.plan()["hardware"]["origin"].startswith("detected"):
        pytest.skip("declares GPUs that do not exist")
    return {
        "data.source": str(sweep_answers(tmp_path / "answers.csv")),
        "train": {"epochs": 1},
        "cluster": {"hardware": small_gpus(tmp_path)},
    }


def test_mixed_sizes_are_placed_as_planned(on_gpus, monkeypatch):
    config = on_gpus | {"sweep": {"name": "mixed", "models": scaled_models(), "seeds": [0]}}
    plan = {model["label"]: model for model in gradetune.plan(config)["models"]}
    assert {size: model["gpus_per_trial"] for size, model in plan.items()} == {
        "small": 1,
        "medium": 1,
        "large": 2,
    }
    held = set()

    def watch(sweeping):
        """The GPUs of each placement group that Ray holds at one time."""
        while not sweeping:
            groups = [g for g in ray.util.placement_group_table().values() if g["state"] == "CREATED"]
            gpus = [sum(bundle.get("GPU", 0) for bundle in group["bundles"].values()) for group in groups]
            held.add(tuple(sorted(filter(None, gpus))))
            time.sleep(0.1)

    with declaring_gpus(monkeypatch, 3), ThreadPoolExecutor() as pool:
        ended = []
        watching = pool.submit(watch, ended)
        try:
            result = gradetune.sweep(config)
        finally:
            ended.append(True)
        watching.result()
        wait_until(lambda: ray.available_resources().get("GPU") == 3)
    assert result["state"] == "complete" and result["cost"] == "gpu_hours"
    assert (1, 2) in held, "the wide trial and a narrow one filled the node together"
    sweep = Sweep.latest("mixed", "sweep", None)
    for run, told in zip(sweep.runs(), result["runs"], strict=True):
        planned, study = plan[told["model"]], sweep.study(run)
        cluster = study.job(study.winner()).config.cluster
        assert (
            len({gpu for worker in told["workers"] for gpu in worker["gpu_ids"]}) == planned["gpus_per_trial"]
        )
        assert (cluster.uses_deepspeed, cluster.zero_stage or 0) == (
            planned["deepspeed"],
            planned["zero_stage"],
        )
        assert told["gpu_hours"] > 0


def test_a_budget_stops_trials_at_a_checkpoint_and_more_of_it_finishes_them(on_gpus, tmp_path, monkeypatch):
    # Without the GPU's speed there is no estimate, so only what is really spent can stop the first run.
    (tmp_path / "gpus.yaml").write_text("name: unknown\ngpu_gib: 8\n")
    sweep = {"name": "poor", "models": [scaled_models()["small"]], "seeds": [0, 1], "gpu_hours": 1e-5}
    config = on_gpus | {"sweep": sweep, "train": {"epochs": 3, "batch_size": 1}}
    with declaring_gpus(monkeypatch, 1):
        stopped = gradetune.sweep(config)
        assert [run["state"] for run in stopped["runs"]] == ["running", "waiting"]
        assert (stopped["state"], stopped["winners"]) == ("unfinished", []) and stopped["gpu_hours"] >= 1e-5
        assert list(Path(stopped["folder"]).glob("runs/*/trials/0000/checkpoints/*/COMPLETE"))
        assert "2 of 2 runs have not finished" in Path(stopped["report"]).read_text()
        assert gradetune.sweep(name="poor", resume=True)["gpu_hours"] == stopped["gpu_hours"]
        finished = gradetune.sweep(name="poor", resume=True, settings={"sweep.gpu_hours": 1})
    assert finished["state"] == "complete" and finished["gpu_hours"] > stopped["gpu_hours"]
