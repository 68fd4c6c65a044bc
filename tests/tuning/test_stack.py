"""Studies that stack: their defaults, their budget, and the grader that they register."""

import math
import shutil
import time
from dataclasses import replace
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import gradetune
from graders import saved, trained, world
from gradetune import Grader, InputError
from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.loading import settings_of
from gradetune.config.search import ENTAILMENT_MODELS
from gradetune.registry.store import tracking_uri
from gradetune.training.engine import TorchEngine
from gradetune.training.records import Epoch, Trial
from gradetune.training.stop_signal import set_stop_signal
from gradetune.training.trial import run_trial
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.stack_searcher import StackSearcher
from studies import answers_file, resumed, runs_of, study_named, tiny_settings, versions_of
from tiny import shared_model, tiny_config, tiny_job, tiny_model

LAPTOP = Capacity([Nodes(2, 0)])


@pytest.fixture
def data(tmp_path):
    return saved(world(), tmp_path / "answers.csv")


def stacking(more=None):
    return tiny_settings(
        {"stack.models": [str(shared_model("deberta"))], "search.stack": True} | (more or {})
    )


@pytest.fixture
def defaults(data, monkeypatch):
    """The config of a new study, on a machine that can fetch all models but `absent`."""

    def config(settings=None, on_gpus=False, absent=(), command="tune", source=data):
        monkeypatch.setattr("gradetune.tuning.new_study._can_fetch", lambda model: model not in absent)
        request = StudyRequest(command, None, source, None, settings)
        return request.for_data(request.data, on_gpus).with_defaults(on_gpus)

    return config


def test_with_a_file_alone_it_stacks_within_a_budget_that_it_names(defaults, caplog):
    caplog.set_level("INFO")
    search = defaults().search
    assert (search.stack, search.total_minutes, search.trials) == (True, 4, None)
    assert "takes up to 4 minutes" in caplog.text
    card = {"loss.lambda", "loss.tau", "tagger.thresholds", "nssc.alpha", "nssc.beta", "nssc.gamma"}
    assert {
        *card,
        "model.name",
        "train.learning_rate",
        "train.epochs",
        "model.frozen_layers",
    } < search.space.keys()
    assert 0 in search.space["loss.lambda"].choices and search.baseline
    on_gpus = defaults(on_gpus=True)
    assert (on_gpus.search.stack, on_gpus.model.name, on_gpus.search.trials) == (True, "Qwen/Qwen3-0.6B", 24)


@pytest.mark.parametrize("own", [{"model.name": "mine"}, {"search.trials": 3}, {"loss.lambda": 0.3}])
def test_a_search_that_the_user_describes_trains_networks_alone_unless_it_has_minutes(defaults, own):
    assert not defaults(own).search.stack and not defaults(own).search.first_trials
    config = defaults(own | {"search.total_minutes": 9})
    assert config.search.stack and own.items() <= settings_of(config).items()
    assert not any(key in keys for key in own for keys in (config.search.space, *config.search.first_trials))


def test_models_that_cannot_be_fetched_are_left_out(defaults):
    config = defaults(absent=ENTAILMENT_MODELS)
    assert config.stack.models == () and "model.name" not in config.search.space
    assert defaults(absent=[*ENTAILMENT_MODELS, config.model.name]).method == "stack"


@pytest.mark.parametrize(
    "settings", [{"method": "nssc", "search.stack": True}, {"method": "stack", "search.stack": False}]
)
def test_a_method_that_contradicts_search_stack_is_refused(defaults, settings):
    with pytest.raises(InputError, match=r"search\.stack"):
        defaults(settings)


def in_points(tmp_path, **more):
    points = {"correct": "2", "contradictory": "0", "incorrect": "0.5"}
    return saved([replace(a, grade=points[a.grade]) for a in world()], tmp_path / "points.csv", **more)


def test_points_are_searched_as_numbers_unless_the_user_says_otherwise(defaults, tmp_path):
    def chosen(settings, **more):
        config = defaults(settings, **more)
        return config.search.metric, config.search.cut_points, config.loss.ordinal

    source = in_points(tmp_path)
    assert chosen({}, source=source) == chosen({}, source=source, command="train") == ("qwk", True, 1)
    assert chosen({"search.metric": "rmse", "loss.ordinal": 0}, source=source) == ("rmse", True, 0)
    assert chosen({"search.metric": "accuracy"}, source=source) == chosen({}) == ("accuracy", False, 0)


def test_on_points_the_expected_grade_follows_the_probabilities_in_files_and_in_mlflow(tmp_path):
    source = in_points(tmp_path)
    outcome = trained("quiz", source, {"method": "stack", "stack.models": []})
    table = gradetune.grade(outcome["model_uri"], source, settings={"grade.probabilities": True})
    columns = ["probability_0", "probability_0.5", "probability_2"]
    assert table.columns[-7:] == ("flags", "expected_grade", *columns, "known_question", "model_version")
    rows = pd.DataFrame(table.records())
    np.testing.assert_allclose(rows[columns].sum(axis=1), 1, atol=1e-3)
    np.testing.assert_allclose(rows[columns] @ [0, 0.5, 2], rows.expected_grade, atol=1e-3)
    assert rows.sort_values("expected_grade").predicted_grade.astype(float).is_monotonic_increasing
    assert outcome["metrics"]["test"]["qwk"] > 0.9
    assert gradetune.grade(outcome["model_uri"], source).columns[-3] == "expected_grade"
    mlflow.set_tracking_uri(tracking_uri())
    try:
        served = mlflow.pyfunc.load_model(outcome["model_uri"])
    finally:
        mlflow.set_tracking_uri(None)
    texts = rows[["question", "reference_answer", "student_answer"]]
    assert list(served.predict(texts).expected_grade) == list(rows.expected_grade)
    with pytest.raises(InputError, match="NSSC alone gives none"):
        gradetune.grade(
            "nssc", source, settings={"grade.probabilities": True, "model.name": str(shared_model("bert"))}
        )


class Clock:
    """Stands in for `time.time`, which is what deadlines go by."""

    def __init__(self, monkeypatch):
        self.now = time.time()
        monkeypatch.setattr(time, "time", lambda: self.now)


def test_a_network_takes_as_many_epochs_as_fit_and_none_if_one_does_not(tmp_path, monkeypatch):
    config, clock = tiny_config("bert", {"train.epochs": 5, "train.batch_size": 8}), Clock(monkeypatch)
    monkeypatch.setattr("gradetune.training.pace.mean", lambda steps: 100.0)  # three steps make an epoch

    def run(name, seconds):
        *_, trial = run_trial(tiny_job(config, tmp_path / name, deadline=clock.now + seconds), TorchEngine)
        return trial.state, len(trial.epochs), trial.limits, trial.out_of_time

    assert run("ample", math.inf) == ("complete", 5, {}, False)
    assert run("short", 450) == ("complete", 2, {"train.epochs": 2}, False)
    assert run("none", 10) == run("past", -1) == ("pruned", 0, {}, True)


def test_a_stack_encodes_what_time_allows_and_resumes_from_what_it_has_encoded(tmp_path, monkeypatch):
    from gradetune.modeling.entailment import FrozenEncoder

    clock, encoded, run = Clock(monkeypatch), [], FrozenEncoder.run

    def slowly(self, inputs):
        clock.now += len(inputs)
        encoded.append(len(inputs))
        if len(encoded) == stop_after:
            set_stop_signal(job.study, True)
        return run(self, inputs)

    for name, value in {"_CHUNK": 8, "_FEWEST_ENCODED": 5, "_seconds_each": lambda *_: 1.0}.items():
        monkeypatch.setattr(f"gradetune.training.stack_fit.{name}", value)
    monkeypatch.setattr(FrozenEncoder, "run", slowly)
    monkeypatch.setattr("gradetune.training.stop_signal.time.monotonic", lambda: clock.now)
    config, stop_after = tiny_config("deberta", {"method": "stack"}), 0
    job = tiny_job(config, tmp_path / "short", deadline=clock.now + 30, answers_to_grade=5)
    assert next(run_trial(job, TorchEngine)).limits == {"stack.answers": 24 - 9}
    job = tiny_job(config, tmp_path / "none", deadline=clock.now + 15, answers_to_grade=5)
    assert next(run_trial(job, TorchEngine)).out_of_time and encoded == [8, 8, 8]

    job, stop_after = tiny_job(config, tmp_path / "stopped"), 5
    assert list(run_trial(job, TorchEngine)) == []
    set_stop_signal(job.study, False)
    after_resume = next(run_trial(job, TorchEngine))
    assert encoded[3:] == [8, 8, 8, 8]
    assert after_resume.best == next(run_trial(tiny_job(config, tmp_path / "whole"), TorchEngine)).best


class Rehearsal:
    """A study's searcher, whose trials take the given seconds on a clock of the test's own."""

    def __init__(self, data, tmp_path, monkeypatch, minutes):
        widths = {"medium": 32, "small": 16, "large": 64}
        models = [
            str(tiny_model("deberta", tmp_path / name, hidden_size=width)) for name, width in widths.items()
        ]
        settings = stacking({"stack.models": models, "search.total_minutes": minutes})
        self.study = StudyRequest("tune", None, data, "quiz", settings).begin(LAPTOP)
        self.clock = Clock(monkeypatch)

    def run(self, seconds):
        """What is tried, in order. A trial that would pass its deadline stops at once."""
        searcher, tried = StackSearcher(self.study, LAPTOP), []
        while not (task := searcher.suggest("id")["task"]).winner_folder:
            job, trial = task.job, task.job.trial()
            name = "paper" if trial.baseline else Path(job.config.model.name).name or "n-grams"
            tried.append(name)
            if name == "n-grams":
                list(run_trial(job, TorchEngine))
            elif seconds[name] is None:
                trial.write(job.folder, state="failed", reason="broken")
            elif job.seconds_left(0) < seconds[name]:
                trial.write(job.folder, state="pruned", reason="late")
            else:
                self.clock.now += seconds[name]
                epoch, fit = (
                    Epoch(number=1, losses={}, value=0.5, seconds=seconds[name]),
                    self.study.trials()[0].best,
                )
                trial.write(job.folder, state="complete", epochs=(epoch,), best=fit, grading_seconds=0.01)
            searcher.on_trial_complete("id")
        assert searcher.seconds_left() > 0
        return tried


@pytest.mark.parametrize(
    ("minutes", "medium", "expected"),
    [
        (0.1, 200, ["n-grams"]),
        (3, 200, ["n-grams", "medium", "small", "qwen3", "paper", "qwen3"]),
        (15, 100, ["n-grams", "medium", "qwen3", "paper", "qwen3"]),
        (30, 190, ["n-grams", "medium", "large", "qwen3", "paper", "qwen3"]),
        (30, 400, ["n-grams", "medium", "qwen3", "paper", "qwen3", "qwen3"]),
    ],
)
def test_the_cheap_trials_come_first_and_the_rest_as_time_allows(
    minutes, medium, expected, data, tmp_path, monkeypatch
):
    seconds = {"medium": medium, "small": 60, "large": 4 * medium, "qwen3": 365, "paper": 390}
    assert Rehearsal(data, tmp_path, monkeypatch, minutes).run(seconds) == expected


def test_no_larger_model_follows_one_that_was_too_slow_and_failures_end_the_search(
    data, tmp_path, monkeypatch
):
    seconds = {"medium": 9000, "small": 9000, "qwen3": None, "paper": None}
    tried = Rehearsal(data, tmp_path, monkeypatch, 60).run(seconds)
    assert tried == ["n-grams", "medium", "small", "qwen3", "paper", "qwen3", "qwen3"]


def test_a_partner_whose_refit_fails_joins_as_it_was_trained(data, tmp_path, monkeypatch):
    study = (rehearsal := Rehearsal(data, tmp_path, monkeypatch, 15)).study
    rehearsal.run({"medium": 100, "qwen3": 365, "paper": 390})
    stack, network = study.winner(), study.trials()[2]
    study.average(stack).write(study.winner_folder(stack), trials=(stack.number, 2), refits=(2,))
    searcher = StackSearcher(study, LAPTOP)
    assert searcher.suggest("refit")["task"].job.folder == study.refit_folder(network)
    searcher.on_trial_complete("refit", error=True)
    assert [job.folder for job in searcher.suggest("final")["task"].ensemble_members] == [
        study.trial_folder(2)
    ]


def test_a_resume_may_repeat_the_command_and_never_spends_time_that_is_gone(data, tmp_path, monkeypatch):
    settings = stacking({"search.total_minutes": 9, "search.space.train.seed": [1, 2]})
    StudyRequest("tune", None, data, "again", settings).begin(LAPTOP)
    assert "train.seed" in resumed("tune", None, data, "again", settings).config.search.space
    with pytest.raises(InputError, match=r"search\.space was"):
        resumed("tune", None, data, "again", settings | {"search.space.train.seed": [3]})

    rehearsal = Rehearsal(data, tmp_path, monkeypatch, 15)
    rehearsal.run({"medium": 100, "qwen3": 365, "paper": 390})
    rehearsal.study.set_seconds(14 * 60)
    with pytest.raises(InputError, match=r"has used 14\.0\. Give 15 or more"):
        resumed("tune", None, None, "quiz", {"search.total_minutes": 5})
    search = resumed("tune", None, None, "quiz", {"search.average": 1}).config.search
    assert (search.total_minutes, search.trials) == (None, 3)


def test_a_longer_budget_tries_again_what_the_shorter_one_cut_short(data, tmp_path, monkeypatch):
    rehearsal = Rehearsal(data, tmp_path, monkeypatch, 3)
    seconds = {"medium": 200, "small": 60, "qwen3": 365, "paper": 390}
    first = rehearsal.run(seconds)
    assert resumed("tune", None, None, "quiz", {"search.total_minutes": 3}).is_closed()
    rehearsal.study = resumed("tune", None, None, "quiz", {"search.total_minutes": 11})
    assert rehearsal.run(seconds) == ["medium", "qwen3", "paper", "qwen3"] and "small" in first
    assert resumed("tune", None, None, "quiz", {"search.trials": 9}).config.search.total_minutes is None


@pytest.mark.usefixtures("local_ray")
def test_a_stack_with_a_network_is_one_grader_that_gives_what_validation_scored(tmp_path, monkeypatch):
    for module in ("selection", "averaging"):  # tiny models learn too little to earn anything
        monkeypatch.setattr(f"gradetune.tuning.{module}.earns_its_cost", lambda *_: True)
    data = answers_file(tmp_path / "answers.csv")
    settings = stacking({"search.trials": 2, "search.average": 1, "search.refit": False})
    settings["train.precision"] = "fp32"  # as in grading, also on a CPU that has bf16
    outcome = gradetune.tune(data=data, name="quiz", settings=settings, minutes=60)
    assert [trial["params"].get("method") for trial in outcome["trials"]] == ["stack", "stack", None, None]
    assert [trial["baseline"] for trial in outcome["trials"]] == [False, False, False, True]
    assert [member["trial"] for member in outcome["members"]] == [0, *outcome["averaged_trials"]]
    assert {"loss.lambda", "loss.tau", "tagger.thresholds", "nssc.alpha"} < outcome["best_params"].keys()
    assert {run.info.status for run in runs_of("quiz")} == {"FINISHED"} and versions_of("quiz") == [1]

    study, grader = study_named("quiz"), Grader.load(outcome["model_uri"])
    average, validation = study.average(study.winner()), study.data().validation
    assert grader.spec.format == 3 and average.weights != average.new_weights
    reworded = [replace(answer, question=f"{answer.question} Say why.") for answer in validation]
    np.testing.assert_allclose(grader.scorer.weights(reworded[:1])[0], average.new_weights, rtol=1e-6)
    logits = sum(
        w * np.array(t.best.logits)
        for w, t in zip(average.weights, study.members(study.winner()), strict=True)
    )
    expected = np.exp(logits / average.fit.calibration.temperature)
    found = [list(one.probabilities.values()) for one in grader.grade(validation)]
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=2e-3)

    copy = grader.save(tmp_path / "copy")
    assert Grader.load(copy).grade(validation) == grader.grade(validation)
    assert {path.suffix for path in copy.rglob("*.*")} <= {".json", ".safetensors", ".txt"}
    page = gradetune.report("quiz", tmp_path / "report.html", nssc=False)
    assert "stack with frozen deberta" in Path(page["output"]).read_text()
    checks = gradetune.promote("quiz", 1, dry_run=True)["checks"]
    assert {check["name"]: check["status"] for check in checks}["reproduces"] == "passed"
    assert gradetune.tune(name="quiz", resume=True)["version"] == 1
    (copy / "stack.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="is incomplete"):
        Grader.load(copy)


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_any_budget_registers_a_grader_and_a_longer_one_a_new_version(data, tmp_path, monkeypatch):
    monkeypatch.setattr("gradetune.tuning.averaging.earns_its_cost", lambda *_: True)
    frozen = shutil.copytree(shared_model("deberta"), tmp_path / "frozen")
    settings = stacking({"stack.models": [str(frozen)], "search.trials": 1})
    outcome = gradetune.tune(data=data, name="quiz", settings=settings, minutes=0.01)
    assert len(outcome["trials"]) == 1 and outcome["metrics"]["test"]["accuracy"] == 1
    assert outcome["metrics"]["cross_validation_questions"]["accuracy"] > 0.9
    shutil.rmtree(frozen)
    outcome = gradetune.tune(name="quiz", resume=True, minutes=60)
    study = study_named("quiz")
    assert (outcome["version"], outcome["averaged_trials"]) == (2, [0, 2])
    assert Trial.read(study.refit_jobs(study.winner())[0].folder).state == "complete"
    assert (
        gradetune.report("quiz", tmp_path / "old.html", version=1, nssc=False)["search"]["members"][0][
            "trial"
        ]
        == 0
    )


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_network_under_deepspeed_joins_a_stack(data, monkeypatch):
    monkeypatch.setattr("gradetune.tuning.averaging.earns_its_cost", lambda *_: True)
    settings = stacking({"search.trials": 1, "cluster.workers": 2, "search.refit": False})
    outcome = gradetune.tune(data=data, name="quiz", settings=settings, minutes=60)
    assert outcome["averaged_trials"][1:] == [2] and outcome["members"][-1]["seconds_per_answer"] > 0
