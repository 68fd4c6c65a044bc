"""Whole studies on real Ray Tune, Optuna and MLflow."""

import logging
from threading import Thread

import pytest
import ray
import torch

import gradetune
from gradetune.cluster.ray_train import release_workers, run_on_workers
from gradetune.config.schema import ClusterConfig
from gradetune.registry.store import client
from gradetune.storage import Folder
from studies import (
    TrackingServer,
    answers_file,
    runs_of,
    study_named,
    tiny_settings,
    trials_of,
    versions_of,
    wait_until,
    weights_of,
)
from tiny import shared_model

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.fixture
def data(tmp_path):
    return answers_file(tmp_path / "answers.csv")


@pytest.mark.slow
def test_a_study_is_tracked_registered_and_blind_to_test_labels(data, tmp_path):
    settings = tiny_settings({"search.trials": 8, "train.epochs": 3})
    first = gradetune.tune(data=data, name="study", settings=settings)
    trials = first["trials"]
    assert [trial["baseline"] for trial in trials] == [True] + [False] * 7
    assert trials[0]["params"]["loss.lambda"] == 0.6 and trials[0]["state"] == "complete"
    assert {trial["state"] for trial in trials} == {"complete", "pruned"}
    assert all((trial["epochs"] == 3) == (trial["state"] == "complete") for trial in trials)
    assert (
        first["best_value"]
        == max(trial["value"] for trial in trials)
        == first["metrics"]["validation"]["accuracy"]
    )
    assert {"loss.lambda", "loss.tau", "tagger.thresholds", "nssc.alpha", "nssc.beta", "nssc.gamma"} <= set(
        first["best_params"]
    )

    runs = {run.info.run_name.split()[0]: run for run in runs_of("study")}
    assert len(runs) == len(runs_of("study")) == 9 and runs["study"].info.run_id == first["run_id"]
    assert runs["study"].data.metrics["test.accuracy"] == first["metrics"]["test"]["accuracy"]
    for trial in trials:
        run = runs[f"trial-{trial['number']}"]
        assert (
            run.data.tags["mlflow.parentRunId"] == first["run_id"]
            and run.data.tags["state"] == trial["state"]
        )
        assert float(run.data.params["loss.lambda"]) == trial["params"]["loss.lambda"]
        assert float(run.data.params["nssc.beta"]) == trial["params"]["nssc.beta"]
        assert run.data.params["train.batch_size"] == "8" and run.info.status != "RUNNING"
        assert len(run.data.tags["data_fingerprint"]) == 16 and run.data.tags["code_version"]
        curve = client().get_metric_history(run.info.run_id, "train.loss")
        assert sorted(point.step for point in curve) == list(range(1, trial["epochs"] + 1))

    version = client().get_model_version_by_alias("study", "challenger")
    grader = gradetune.Grader.load(first["model_uri"])
    assert version.tags["tagger_version"] == first["tagger_version"] == grader.tagger_version
    assert list(grader.spec.tagger.thresholds) == first["best_params"]["tagger.thresholds"]
    assert grader.spec.nssc.gamma == first["best_params"]["nssc.gamma"]
    assert grader.spec.concept_frequencies.texts == 53 + 23 + 4  # the refit saw the validation answers
    assert gradetune.evaluate(first["model_uri"], data)["splits"]["test"] == first["metrics"]["test"]

    # The same study again, in two sittings, and with other test labels.
    relabelled = answers_file(tmp_path / "relabelled.csv", test_grade="irrelevant")
    gradetune.tune(data=relabelled, name="again", settings=settings | {"search.trials": 5})
    second = gradetune.tune(name="again", resume=True, settings={"search.trials": 8})
    assert second["trials"] == trials
    torch.testing.assert_close(weights_of(second), weights_of(first), rtol=0, atol=0)
    assert gradetune.Grader.load(second["model_uri"]).spec == grader.spec
    assert second["metrics"]["test"] != first["metrics"]["test"]

    registered = versions_of("again")
    assert gradetune.tune(name="again", resume=True) == second and versions_of("again") == registered


@pytest.mark.slow
def test_a_trial_that_fails_leaves_its_reason_and_the_study_goes_on(data, caplog):
    caplog.set_level(logging.INFO, "gradetune")
    # Each value of one dimension switches on another way to fail.
    space = {
        "train.seed": [0, 1, 2, 3, 4],
        "train.head_learning_rate": {"choices": [1e38], "when": {"train.seed": 1}},
        "model.lora_rank": {"choices": [2**48], "when": {"train.seed": 2}},
        "loss.layer": {"choices": [99], "when": {"train.seed": 3}},
        "cluster.workers": {"choices": [100_000], "when": {"train.seed": 4}},
    }
    more = {
        "search.space": space,
        "search.trials": 5,
        "train.epochs": 1,
        "model.lora": True,
        "search.refit": False,
    }
    outcome = gradetune.tune(
        data=data, settings=tiny_settings(more | {"model.name": str(shared_model("mpnet"))})
    )
    expected = {
        1: "Lower train.learning_rate",
        2: "Out of memory",
        3: "loss.layer",
        4: "needs 100000 workers",
    }
    assert {trial["params"]["train.seed"] for trial in outcome["trials"]} == {0, 1, 2, 3, 4}
    for trial in outcome["trials"]:
        reason = expected.get(trial["params"]["train.seed"])
        assert (trial["state"], trial["value"] is None) == (
            ("failed", True) if reason else ("complete", False)
        )
        assert reason is None or reason in trial["reason"]
    failed = [run for run in runs_of("answers") if run.info.status == "FAILED"]
    assert failed and all(run.data.tags["reason"] for run in failed)
    assert caplog.text.count("Falling back to padded batches") == 1
    assert len(gradetune.grade(outcome["model_uri"], data).rows) == 88


@pytest.mark.slow
def test_nssc_alone_is_searched_within_a_time_budget(data):
    settings = {"method": "nssc", "model.name": str(shared_model("bert")), "search.minutes": 1e-6}
    assert len(gradetune.tune(data=data, settings=settings)["trials"]) == 1
    outcome = gradetune.tune(name="answers", resume=True, settings={"search.minutes": 60, "search.trials": 9})
    assert (
        outcome["metric"] == "qwk"
        and len({trial["params"]["nssc.gamma"] for trial in outcome["trials"]}) == 9
    )
    spec = gradetune.Grader.load("models:/answers@challenger").spec
    assert (spec.method, spec.lead.coefficients[0]) == ("nssc", outcome["best_params"]["nssc.alpha"])


def test_a_request_that_the_cluster_cannot_meet_starts_nothing(data):
    with pytest.raises(gradetune.InputError, match="needs 4096 workers"):
        gradetune.train(data=data, settings=tiny_settings({"cluster.workers": 4096}))
    assert study_named("answers", "train") is None


@pytest.mark.slow
def test_a_pruned_ray_train_trial_frees_a_cluster_that_fits_one_trial(data):
    cpus = ray.cluster_resources()["CPU"]
    space = {"nssc.alpha": [0]}  # after the baseline, every answer gets the lowest grade
    more = {
        "cluster.ray_train": True,
        "cluster.cpus_per_worker": int(cpus),
        "search.trials": 2,
        "search.refit": False,
    }
    outcome = gradetune.tune(data=data, settings=tiny_settings(more | {"search.space": space}))
    assert [(trial["state"], trial["epochs"]) for trial in outcome["trials"]] == [
        ("complete", 2),
        ("pruned", 1),
    ]
    wait_until(lambda: ray.available_resources().get("CPU") == cpus, 60)
    assert {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}


@pytest.mark.slow
def test_a_trial_that_is_killed_before_its_workers_start_frees_what_it_reserved(tmp_path):
    @ray.remote(num_cpus=0)
    class Owner:
        def run(self, cluster):
            run_on_workers(print, cluster, Folder.at(tmp_path))

    cpus, others = ray.cluster_resources()["CPU"], ray.util.placement_group([{"memory": 1 << 20}])
    owner = Owner.remote()
    owner.run.remote(ClusterConfig(ray_train=True, cpus_per_worker=int(cpus)))
    wait_until(lambda: not ray.available_resources().get("CPU"))
    release_workers()
    assert not ray.available_resources().get("CPU")
    ray.kill(owner)
    wait_until(lambda: release_workers() or ray.available_resources().get("CPU") == cpus, 60)
    assert ray.util.placement_group_table(others)["state"] == "CREATED"
    ray.util.remove_placement_group(others)


@pytest.mark.slow
def test_training_outlasts_the_tracking_server_and_is_registered_later(data, tmp_path, monkeypatch):
    server = TrackingServer(tmp_path / "server")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    with pytest.raises(gradetune.GradetuneError, match="Start the server"):
        gradetune.train(data=data, settings=tiny_settings())
    server.start()
    try:
        killer = Thread(target=lambda: (wait_until(lambda: trials_of("answers", "train")), server.kill()))
        killer.start()
        with pytest.raises(gradetune.GradetuneError, match="gradetune train --resume --name answers"):
            gradetune.train(data=data, settings=tiny_settings())
        killer.join()
        assert study_named("answers", "train").is_finished()
        server.start()
        outcome = gradetune.train(name="answers", resume=True)
        assert (
            versions_of("answers") == [1]
            and [run.info.status for run in runs_of("answers")] == ["FINISHED"] * 2
        )
        registered, stored = (
            gradetune.grade(outcome[key], data).records() for key in ("model_uri", "grader_folder")
        )
        assert registered == [row | {"model_version": "answers/1"} for row in stored]
    finally:
        server.kill()
