"""What large models and several nodes need: placement, checkpoints, shards, downloads and checks."""

import hashlib
import json
import os
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from types import SimpleNamespace

import pytest
import torch

import gradetune
from gradetune.cli.app import main
from gradetune.cluster.layout import Capacity, Nodes, lay_out
from gradetune.config.loading import parse_config
from gradetune.diagnosis import on_node
from gradetune.errors import first_line
from gradetune.fitting.trial import run_trial
from gradetune.modeling.pretrained import DownloadFailed, cached, fetch
from gradetune.training.checkpoints import Checkpointer
from gradetune.training.engine import TorchEngine
from gradetune.training.validation import Validation
from studies import ROOT, pairs, tiny_settings
from tiny import shared_model, some_answers, tiny_config, tiny_job, trained_grader


def test_an_error_names_the_cause_inside_rays_wrappers():
    from ray.exceptions import RayTaskError
    from ray.train.v2.api.exceptions import ControllerError

    cause = RuntimeError("Gloo connectFullMesh failed: remote=[127.0.1.1]")
    wrapped = ControllerError(RayTaskError("_join", "Traceback", cause).as_instanceof_cause())
    assert first_line(wrapped) == f"RuntimeError: {cause}"
    assert first_line(OSError("It did not start:\nTraceback\nValueError: why")).endswith(
        "start: ValueError: why"
    )


@pytest.mark.parametrize(
    ("workers", "at_once", "together"), [(2, 8, True), (3, 4, True), (5, 2, True), (12, 1, False)]
)
def test_workers_that_fit_one_node_are_counted_by_node(workers, at_once, together):
    capacity = Capacity([Nodes(96, 8, 2)])
    cluster, found = lay_out(parse_config({"cluster.workers": workers}).cluster, capacity, None, None)
    assert (found, capacity.on_one_node(workers, cluster.cpus_per_worker, 1)) == (at_once, together)


def test_a_costly_checkpoint_is_skipped_and_a_restart_repeats_the_work_without_going_back(tmp_path):
    def job(name, **more):
        config = tiny_config("qwen3", {"train.epochs": 4} | more)
        return tiny_job(config, tmp_path / name, neighbours=10**7)  # so a write would take most of an hour

    def checkpoints(one):
        return (one.folder / "checkpoints").names()

    *_, expected = run_trial(always := job("always", **{"train.checkpoint_share": None}), TorchEngine)
    rarely = job("rarely")
    assert len([*islice(run_trial(rarely, TorchEngine), 2)]) == 2
    assert checkpoints(always) and not checkpoints(rarely)
    records = list(run_trial(rarely, TorchEngine))
    assert [len(trial.epochs) for trial in records] == [3, 4] and records[-1].best == expected.best
    assert rarely.export(expected.best.epoch).sealed


def test_the_plan_keeps_checkpoints_cheap_and_host_memory_within_a_node():
    def share(**settings):
        plan = gradetune.plan(ROOT / "configs/sweep_qwen3.yaml", settings=settings)
        return plan["checkpoint_gpu_hours"] / plan["gpu_hours"]

    def largest(**settings):
        config = ROOT / "configs/qwen3_32b_full.yaml"
        return gradetune.plan(config, data="scientsbank", settings=settings)["models"][0]

    assert share() < 0.05 < 0.5 < share(**{"train.checkpoint_share": None})
    assert (chosen := largest())["fits"] and chosen["zero_stage"] == 3
    assert 8 * max(chosen["host_gib"].values()) < chosen["host_gib_per_node"] < 900
    forced = largest(**{"cluster.zero_stage": 2, "cluster.workers": 8})
    assert not forced["fits"] and "host memory" in forced["remedy"]
    assert (
        8 * forced["host_gib"]["start"] == pytest.approx(930, abs=2)
        and 8 * forced["host_gib"]["resume"] > 756
    )


@pytest.mark.parametrize(("size", "trials", "share"), [("0.6B", 64, 0.5), ("0.6B", 16, 1), ("4B", 64, 1)])
def test_small_trials_share_a_gpu_if_they_fit_and_the_search_keeps_two_rounds(size, trials, share):
    settings = {"model.name": f"Qwen/Qwen3-{size}", "search.trials": trials, "cluster.hardware": "a800"}
    (model,) = gradetune.plan(data="scientsbank", settings=settings | {"cluster.gpus_per_worker": "auto"})[
        "models"
    ]
    assert (model["gpus_per_trial"], model["trials_at_once"]) == (share, 8 / share)
    assert model["gib_per_gpu"] <= 79.2 * share


def test_large_weights_are_stored_in_shards_that_other_accounts_can_read(tmp_path, monkeypatch):
    config, answers = tiny_config("qwen3"), some_answers(9)
    whole = trained_grader(tiny_job(config, tmp_path / "whole"))
    monkeypatch.setattr("gradetune.modeling.backbone.SHARD_BYTES", 40_000)
    umask = os.umask(0o022)
    try:
        sharded = trained_grader(tiny_job(config, tmp_path / "sharded"))
    finally:
        os.umask(umask)
    stored = list((tmp_path / "sharded" / "grader").rglob("*.safetensors"))
    assert len([file for file in stored if file.parent.name == "backbone"]) > 2
    assert {file.stat().st_mode & 0o777 for file in stored} == {0o644}
    copy = gradetune.Grader.load(sharded.save(tmp_path / "copy"))
    assert whole.grade(answers) == sharded.grade(answers) == copy.grade(answers)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves the files of `files` as any model's, and no listing."""
    from huggingface_hub import constants

    files, commit = shutil.copytree(shared_model("bert"), tmp_path / "files"), "c" * 40

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            file = files / self.path.rpartition("/")[2]
            if (files / f"{file.name}.down").exists():
                self.send_error(400)
                return
            found = "/resolve/" in self.path and file.is_file()
            content = file.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            headers = {
                "ETag": f'"{hashlib.sha1(content).hexdigest()}"',
                "X-Repo-Commit": commit,
                "Content-Length": len(content),
            }
            for name, value in (headers | ({} if found else {"X-Error-Code": "EntryNotFound"})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield files
        server.shutdown()


def test_a_model_comes_from_a_mirror_that_lists_nothing(mirror):
    shards = ["model-1.safetensors", "model-2.safetensors"]
    (mirror / "model.safetensors").rename(mirror / shards[0])
    (mirror / "model.safetensors.index.json").write_text(json.dumps({"weight_map": dict(enumerate(shards))}))
    assert fetch("some/model", weights=False) == cached("some/model") and not cached(
        "some/model", weights=True
    )
    with pytest.raises(DownloadFailed, match="404"):
        fetch("some/model")
    shutil.copy(mirror / shards[0], mirror / shards[1])
    folder = fetch("other/model")
    assert folder.name == "c" * 40 and {f.name for f in folder.iterdir()} == {
        f.name for f in mirror.iterdir()
    }


def test_a_file_that_the_hub_fails_to_serve_is_not_taken_for_one_that_the_model_lacks(mirror):
    (mirror / "tokenizer_config.json.down").touch()
    with pytest.raises(DownloadFailed):
        fetch("some/model")
    assert not cached("some/model")


def test_the_export_that_a_restart_could_fall_back_on_is_kept(tmp_path, monkeypatch):
    worth, values = iter([True, False, False]), iter([0.1, 0.2, 0.3, 0.0, 0.0, 0.0])
    fit = Validation.fit

    def scripted(*arguments):
        found, metrics = fit(*arguments)
        return found.model_copy(update={"value": next(values)}), metrics

    monkeypatch.setattr(Validation, "fit", scripted)
    monkeypatch.setattr(Checkpointer, "is_worth_it", lambda _: next(worth, False))
    job = tiny_job(tiny_config("qwen3", {"train.epochs": 4}), tmp_path)
    assert [trial.best.epoch for trial in islice(run_trial(job, TorchEngine), 3)] == [1, 2, 3]
    *_, trial = run_trial(job, TorchEngine)
    assert trial.best.epoch == 1 and job.export(1).sealed


def test_a_download_that_fails_in_a_trial_restarts_it_and_does_not_end_the_study(tmp_path, monkeypatch):
    from gradetune.tuning.trainable import TuneTask, perform

    def fail(*_):
        raise DownloadFailed("model.name: cannot download it")

    monkeypatch.setattr("gradetune.training.trial_data.fetch", fail)
    monkeypatch.setattr("gradetune.tuning.trainable.prepare_process", lambda _: None)
    job = tiny_job(tiny_config("qwen3"), tmp_path)
    with pytest.raises(DownloadFailed):
        list(perform(TuneTask(job)))
    assert job.trial().state == "running"
    assert (
        list(perform(TuneTask(replace(job, is_optional=True)))) == [{"done": True}]
        and job.trial().state == "failed"
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_torch_cannot_use_is_named_with_its_driver(tmp_path, monkeypatch):
    assert on_node.gpus(timed=False).status == "skipped"
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 470.82\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = on_node.gpus(timed=False)
    assert found.failed and "torch cannot use GPU 0" in found.detail and "driver 470.82" in found.detail


def test_a_node_with_too_little_room_for_the_plan_fails(monkeypatch):
    assert not on_node.room(0.1, 0).failed and "the plan needs 99999" in on_node.room(99999, 0).detail
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 * 2**30))
    assert "has 5.0 GiB free, and needs 60.0" in on_node.room(0.1, 60).detail


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_doctor_proves_one_machine_and_exits_1_for_a_missing_model(capfd, tmp_path, home):
    result = gradetune.doctor(settings=tiny_settings())
    statuses = {check["name"]: check["status"] for check in result["checks"]}
    assert result["passed"] and statuses.pop("network") == "skipped" and set(statuses.values()) == {"passed"}
    assert not list(home.glob(".*"))
    with pytest.raises(SystemExit, match="1"):
        main(["doctor", *pairs(tiny_settings({"model.name": str(tmp_path / "absent")}))])
    assert "FAILED    model        this machine: model.name: there is no folder" in capfd.readouterr().out
