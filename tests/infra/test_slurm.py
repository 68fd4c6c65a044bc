"""The batch script, with stand-ins for Slurm's commands that run every node on this machine."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from gradetune.cluster.local import local_environment
from gradetune.cluster.services import free_port
from studies import answers_file, is_alive, pairs, tiny_settings, trials_of, versions_of, wait_until

SRUN = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do
    case $1 in --nodelist=*) export NODE="${1#*=}" ;; esac
    shift
done
[ "$NODE" = "${BROKEN_NODE:-}" ] || exec "$@"
"""
SCONTROL = """#!/bin/sh
case $1 in
    show) echo "$3" | tr , '\\n' ;;
    requeue) echo "$2" > requeued ;;
esac
"""
# For the quick tests, Ray's command and module are stand-ins too. A node is a file in the job's folder.
RECORD = f"""#!{sys.executable}
import json, os, pathlib, signal, sys, time
name = os.environ.get("NODE", "driver")
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.1), sys.exit(130)))
seen = {{"pid": os.getpid(), "words": sys.argv[1:], "env": dict(os.environ)}}
seen["nodes"] = len(list(pathlib.Path().glob("*.node")))
pathlib.Path(name).write_text(json.dumps(seen))
os.rename(name, name + (".node" if "--block" in sys.argv else ".json"))
if "--block" in sys.argv or "forever" in sys.argv:
    time.sleep(60)
sys.exit(3 if "failing" in sys.argv else 0)
"""
RAY_MODULE = """import pathlib, time
time.sleep = lambda _, sleep=time.sleep: sleep(0.02)
def init(**_): pass
def nodes(): return [{"Alive": True} for _ in pathlib.Path().glob("*.node")]
"""


def install(folder, **programs):
    folder.mkdir(exist_ok=True)
    for name, text in programs.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


@pytest.fixture
def batch(infra, tmp_path):
    """Runs the script as Slurm does on the first of two nodes. As Slurm does, it then ends what is left."""
    install(tmp_path / "bin", srun=SRUN, scontrol=SCONTROL)
    allocation = local_environment() | {
        "SLURM_JOB_ID": "41",
        "SLURM_JOB_NODELIST": "second,localhost",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_CPUS_PER_TASK": "1",
        "SLURMD_NODENAME": "localhost",
        "RAY_PORT": str(free_port()),
    }
    allocation["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{allocation['PATH']}"

    @contextmanager
    def submitted(*words, **variables):
        with (
            (tmp_path / "log").open("w") as log,
            subprocess.Popen(
                [infra / "slurm.sbatch", *words],
                cwd=tmp_path,
                env=os.environ | allocation | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as script,
        ):
            try:
                yield script
            finally:
                for process in psutil.process_iter():
                    with suppress(psutil.Error, ProcessLookupError):
                        if os.getsid(process.pid) == script.pid:
                            process.kill()

    return submitted


@pytest.fixture
def without_ray(tmp_path):
    install(tmp_path / "bin", ray=RECORD)
    install(tmp_path, **{"ray.py": RAY_MODULE, "job.py": RECORD})
    return lambda name: json.loads((tmp_path / name).read_text())


def test_the_job_runs_once_every_node_has_joined(batch, without_ray, ray_start_options, tmp_path):
    quiet = {"HOME": str(tmp_path), "HF_HOME": "", "XDG_CACHE_HOME": "", "RAY_AUTH_MODE": "disabled"}
    with batch("job.py", "two words", **quiet) as script:
        assert script.wait(30) == 0, (tmp_path / "log").read_text()
        head, worker, driver = map(without_ray, ["localhost.node", "second.node", "driver.json"])
        assert not psutil.pid_exists(head["pid"]) and not psutil.pid_exists(worker["pid"])
    assert driver["words"] == ["two words"] and driver["nodes"] == 2
    started, joined = (ray_start_options(" ".join(node["words"][1:])) for node in (head, worker))
    assert started["head"] and started["include_dashboard"] is False
    assert joined["address"] == driver["env"]["RAY_ADDRESS"] == f"localhost:{started['port']}"
    token = driver["env"]["RAY_AUTH_TOKEN"]
    assert len(token) == 64 and token not in (tmp_path / "log").read_text()
    for node in (head["env"], worker["env"]):
        assert (node["RAY_AUTH_MODE"], node["RAY_AUTH_TOKEN"]) == ("token", token)
        assert node["HOME"] != driver["env"]["HOME"] == str(tmp_path)
        assert node["HF_HOME"] == f"{tmp_path}/.cache/huggingface"


def test_a_failure_is_the_jobs_status_and_is_not_queued_again(batch, without_ray, tmp_path):
    with batch("job.py", "failing") as script:
        assert script.wait(30) == 3
    assert not (tmp_path / "requeued").exists()


def test_near_the_time_limit_it_stops_the_driver_and_queues_again_to_resume(batch, without_ray, tmp_path):
    with batch("job.py", "forever") as script:
        wait_until((tmp_path / "driver.json").exists, 30)
        script.send_signal(signal.SIGUSR1)
        assert script.wait(30) == 130
    assert (tmp_path / "requeued").read_text() == "41\n"
    with batch("job.py", "--name", "quiz", SLURM_RESTART_COUNT="1") as script:
        assert script.wait(30) == 0
    assert without_ray("driver.json")["words"] == ["--name", "quiz", "--resume"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"BROKEN_NODE": "second", "RAY_START_SECONDS": "0.5"}, "Not all of the 2 nodes joined"),
        ({"GRADETUNE_HOME": ""}, "Set GRADETUNE_HOME"),
        ({"SLURM_JOB_ID": ""}, "with sbatch"),
    ],
)
def test_without_what_it_needs_no_job_starts(batch, without_ray, tmp_path, variables, message):
    with batch("job.py", **variables) as script:
        assert script.wait(30) == 2
    assert message in (tmp_path / "log").read_text()
    assert not (tmp_path / "driver.json").exists()


@pytest.mark.slow
def test_a_study_on_a_real_ray_outlives_its_allocation(batch, infra, tmp_path):
    """On one node, since `ray start` adds none to a cluster on loopback."""
    alone = {"SLURM_JOB_NODELIST": "localhost", "SLURM_JOB_NUM_NODES": "1"}
    settings = tiny_settings({"train.epochs": 8, "train.batch_size": 1})
    job = [infra.parent / "jobs/train.py", "--data", answers_file(tmp_path / "a.csv"), "--name", "quiz"]
    with batch(*job, *pairs(settings), **alone) as script:
        wait_until(lambda: script.poll() is not None or any(t.epochs for t in trials_of("quiz", "train")))
        assert script.poll() is None, (tmp_path / "log").read_text()
        processes = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(signal.SIGUSR1)
        assert script.wait(120) == 130, (tmp_path / "log").read_text()
        wait_until(lambda: not any(map(is_alive, processes)), 60)
    [stopped] = trials_of("quiz", "train")
    assert (tmp_path / "requeued").exists() and stopped.state == "running"
    with batch(*job, *pairs(settings), **alone, SLURM_RESTART_COUNT="1") as script:
        assert script.wait(600) == 0, (tmp_path / "log").read_text()
    [resumed] = trials_of("quiz", "train")
    assert len(resumed.epochs) == 8 and resumed.epochs[: len(stopped.epochs)] == stopped.epochs
    assert versions_of("quiz") == [1]


def test_it_queues_again_in_time_even_if_the_checkpoint_takes_too_long(batch, without_ray, tmp_path):
    with batch("job.py", "forever", CHECKPOINT_SECONDS="0.5") as script:
        wait_until((tmp_path / "driver.json").exists, 30)
        os.kill(without_ray("driver.json")["pid"], signal.SIGSTOP)
        script.send_signal(signal.SIGUSR1)
        assert script.wait(30) != 0
    assert (tmp_path / "requeued").read_text() == "41\n"
