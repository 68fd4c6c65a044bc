"""`gradetune up`, a job through Ray's own command, and `gradetune down`."""

import ipaddress
import os
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import gradetune
from gradetune.cluster.services import free_port, running_services
from studies import (
    ROOT,
    answers_file,
    is_alive,
    outcome_of,
    pairs,
    runs_of,
    tiny_settings,
    train_workers,
    versions_of,
)

# Loaded by every Python process: notes, and stops, any attempt to reach another host.
GUARD = """
import sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in LOCAL and "127.0.0.1" not in str(address[0]):
            with open(LOG, "a") as log:
                log.write(f"{sys.argv} {address}\\n")
            raise OSError("not loopback")
sys.addaudithook(guard)
"""


def listeners(head):
    found = set()
    for process in [head, *head.children(recursive=True)]:
        with suppress(psutil.Error):
            found |= {c.laddr.ip for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in found}


@pytest.mark.slow
def test_a_job_on_two_workers_outlives_a_head_that_stayed_on_loopback(tmp_path, monkeypatch):
    outside = tmp_path / "outside.log"
    (tmp_path / "sitecustomize.py").write_text(
        f"LOG = {str(outside)!r}\nLOCAL = ('localhost', '::1', None)\n{GUARD}"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    bystander = subprocess.Popen([sys.executable, "-c", "input()", "raylet"], stdin=subprocess.PIPE)
    ports = "--dashboard-port", free_port(), "--mlflow-port", free_port()
    try:
        up = outcome_of("up", *ports, cwd=tmp_path)
        assert outcome_of("up", *ports) == up
        head = psutil.Process(running_services().head)
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{up['dashboard_url']}/api/jobs/")
        assert urllib.request.urlopen(up["mlflow_url"]).status == 200

        layout = {"model.lora": True, "cluster.workers": 2, "cluster.zero_stage": 2, "search.trials": 1}
        arguments = [
            "--data",
            answers_file(tmp_path / "answers.csv"),
            "--name",
            "job",
            *pairs(tiny_settings(layout)),
        ]
        ray = Path(sys.executable).with_name("ray")
        with (tmp_path / "job.log").open("w") as log:
            command = [ray, "job", "submit", "--working-dir", ".", "--", "jobs/tune_lambda.py", *arguments]
            job = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)
        addresses, most_workers = set(), 0
        while job.poll() is None:
            addresses |= listeners(head)
            most_workers = max(most_workers, len(train_workers(head.pid)))
            with suppress(subprocess.TimeoutExpired):
                job.wait(2)
        assert job.returncode == 0, (tmp_path / "job.log").read_text()
        assert "under ZeRO-2" in (tmp_path / "job.log").read_text() and most_workers >= 2
        assert addresses and all(address.is_loopback for address in addresses)
        assert not outside.exists(), outside.read_text()

        family = [head, *head.children(recursive=True)]
        assert outcome_of("down")["processes_ended"] > 5
        assert not any(map(is_alive, family)) and bystander.poll() is None
        with pytest.raises(urllib.error.URLError):
            urllib.request.urlopen(up["mlflow_url"])
        assert not Path(os.environ["RAY_TMPDIR"], "ray", "ray_current_cluster").exists()
    finally:
        bystander.kill()
        gradetune.down()
    assert versions_of("job") == [1]
    assert {run.info.status for run in runs_of("job")} == {"FINISHED"}
    assert len(gradetune.grade("models:/job@challenger", tmp_path / "answers.csv").rows) == 88


def test_a_port_in_use_is_refused_with_the_option_that_changes_it():
    import socket

    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(gradetune.InputError, match="--dashboard-port"),
    ):
        gradetune.up(dashboard_port=taken.getsockname()[1])
    assert gradetune.down() == {"processes_ended": 0}
