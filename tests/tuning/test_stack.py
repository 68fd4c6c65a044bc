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
from graders import HINTED, LAPTOP, UNDEFENDED, finished, saved, trained, tuned, two_hints, world
from gradetune import Grader, GradetuneError, InputError
from gradetune.config.loading import settings_of
from gradetune.config.search import ENTAILMENT_MODELS
from gradetune.fitting.trial import run_trial
from gradetune.members import LEARNERS
from gradetune.registry.store import tracking_uri
from gradetune.training.engine import TorchEngine
from gradetune.training.failures import TrialFailure
from gradetune.training.stop_signal import set_stop_signal
from gradetune.tuning.request import StudyRequest
from studies import resumed, runs_of, study_named, tiny_settings, versions_of
from tiny import shared_model, tiny_config, tiny_job, tiny_model


@pytest.fixture
def data(tmp_path):
    return saved(world(), tmp_path / "answers.csv")


def stacking(more=None):
    return tiny_settings(
        {"stack.models": [str(shared_model("deberta"))], "search.stack": True} | (more or {})
    )


@pytest.fixture
def defaults(data):
    """The config of a new study, on a machine that can fetch all models but `absent`."""

    def config(settings=None, on_gpus=False, absent=(), command="tune", source=data):
        request = StudyRequest(command, None, source, None, settings)
        return request.resolved(request.data, on_gpus, lambda model: model not in absent)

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
    assert search.space["loss.lambda"].low == 0 and search.baseline and defaults().head.trials >= 200
    on_gpus = defaults(on_gpus=True)
    assert (on_gpus.search.stack, on_gpus.model.name, on_gpus.search.trials) == (True, "Qwen/Qwen3-0.6B", 24)


@pytest.mark.parametrize("own", [{"model.name": "mine"}, {"method": "diffcl"}, {"search.stack": False}])
def test_a_study_is_narrowed_to_networks_by_their_method_or_model(defaults, own):
    assert defaults(own).search.stack is False and not defaults(own).search.first_trials
    assert defaults(own | {"search.total_minutes": 9}).search.stack == ("search.stack" not in own)


@pytest.mark.parametrize(
    "own",
    [
        {"train.checkpoint_steps": 50},
        {"cluster.workers": 2},
        {"cluster.zero_stage": 3},
        {"search.trials": 3},
        {"search.baseline": False},
        {"loss.lambda": 0.3},
        {"train.epochs": 2},
        {"model.lora": True},
        {"prompt.max_tokens": 256},
    ],
)
def test_no_other_setting_turns_the_stack_off_or_is_overruled(defaults, own):
    config, plain = defaults(own), defaults()
    assert config.search.stack and own.items() <= settings_of(config).items()
    assert (config.stack, config.defence, config.tagger) == (plain.stack, plain.defence, plain.tagger)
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

    clock, encoded, run = Clock(monkeypatch), [], FrozenEncoder.outputs

    def slowly(self, inputs, bf16):
        clock.now += len(inputs)
        encoded.append(len(inputs))
        if len(encoded) == stop_after:
            set_stop_signal(job.study, True)
        return run(self, inputs, bf16)

    for name, value in {
        "_CHUNK": 8,
        "FEWEST_ENCODED": 15,
        "LEAST_ENCODED": 5,
        "_seconds_each": lambda *_: 1.0,
    }.items():
        monkeypatch.setattr(f"gradetune.training.encoding.{name}", value)
    monkeypatch.setattr(FrozenEncoder, "outputs", slowly)
    monkeypatch.setattr("gradetune.training.stop_signal.time.monotonic", lambda: clock.now)
    config, stop_after = tiny_config("deberta", {"method": "stack"}), 0
    monkeypatch.setenv("GRADETUNE_FEATURES_GIB", "0")
    job = tiny_job(config, tmp_path / "short", deadline=clock.now + 30, answers_to_grade=5)
    assert next(run_trial(job, TorchEngine)).limits == {"stack.answers": 24 - 9}
    job = tiny_job(config, tmp_path / "none", deadline=clock.now + 21, answers_to_grade=5, has_fallback=True)
    assert next(run_trial(job, TorchEngine)).out_of_time and encoded == [8, 8, 8]
    job = tiny_job(config, tmp_path / "last", deadline=clock.now + 22, answers_to_grade=5)
    assert next(run_trial(job, TorchEngine)).limits == {"stack.answers": 16 - 9}
    del encoded[3:]
    monkeypatch.delenv("GRADETUNE_FEATURES_GIB")

    job, stop_after = tiny_job(config, tmp_path / "stopped"), 5
    assert list(run_trial(job, TorchEngine)) == []
    set_stop_signal(job.study, False)
    after_resume = next(run_trial(job, TorchEngine))
    assert encoded[3:] == [8, 8, 8, 8]
    job = tiny_job(config, tmp_path / "again", deadline=clock.now + 6, answers_to_grade=5, has_fallback=True)
    assert next(run_trial(job, TorchEngine)).best == after_resume.best and len(encoded) == 7
    monkeypatch.setenv("GRADETUNE_FEATURES_GIB", "0")
    assert after_resume.best == next(run_trial(tiny_job(config, tmp_path / "whole"), TorchEngine)).best


def hinted(tmp_path, **more):
    """A study in which the stack and a network each see what the other cannot."""
    own = {"stack.models": [], "search.trials": 1, "prompt.max_question_tokens": 0, "search.space": {}}
    return saved(two_hints(), tmp_path / "hints.csv"), stacking(HINTED | UNDEFENDED | own | more)


def test_a_budget_too_short_for_a_frozen_model_is_named_before_any_trial(data, caplog):
    request = StudyRequest("tune", None, data, "quiz", stacking({"search.total_minutes": 0.1}))
    request.searcher(request.begin(LAPTOP), LAPTOP)
    assert "the gate will then refuse it. An estimated --minutes" in caplog.text


def test_a_member_whose_refit_fails_joins_as_it_was_trained(tmp_path, monkeypatch):
    def breaking(job, start_engine):
        if job.refit_of:
            raise TrialFailure("Broken.")
        return fit(job, start_engine)

    fit = LEARNERS["network"].fit
    monkeypatch.setattr(LEARNERS["network"], "fit", breaking)
    outcome = tuned("quiz", *hinted(tmp_path))
    study = study_named("quiz")
    assert [refit.state for refit in study.refitted(study.members(study.winner()))] == ["failed"]
    assert outcome["averaged_trials"] == [0, 1] and outcome["metrics"]["test"]["accuracy"] > 0.9
    with pytest.raises(GradetuneError, match=r"refit of trial 0 failed: Broken\. `gradetune train`"):
        tuned("alone", *hinted(tmp_path, **{"search.stack": False, "train.epochs": 1}))


def test_a_resume_may_repeat_the_command_and_never_spends_time_that_is_gone(data, tmp_path):
    settings = stacking({"search.total_minutes": 9, "search.space.train.seed": [1, 2]})
    StudyRequest("tune", None, data, "again", settings).begin(LAPTOP)
    assert "train.seed" in resumed("tune", None, data, "again", settings).config.search.space
    with pytest.raises(InputError, match=r"search\.space was"):
        resumed("tune", None, data, "again", settings | {"search.space.train.seed": [3]})

    tuned("quiz", *hinted(tmp_path, **{"search.total_minutes": 15, "search.trials": 2, "train.epochs": 1}))
    study_named("quiz").set_seconds(14 * 60)
    assert resumed("tune", None, None, "quiz", {"search.total_minutes": 15}).is_closed()
    with pytest.raises(InputError, match=r"has used 14\.0\. Give 1[56] or more"):
        resumed("tune", None, None, "quiz", {"search.total_minutes": 5})
    search = resumed("tune", None, None, "quiz", {"search.average": 1}).config.search
    assert (search.total_minutes, search.trials) == (None, 2)
    assert resumed("tune", None, None, "quiz", {"search.trials": 9}).config.search.total_minutes is None


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_a_stack_with_a_network_is_one_grader_that_gives_what_validation_scored(tmp_path):
    frozen = {"stack.models": [str(shared_model("deberta"))], "train.precision": "fp32"}  # as in grading
    data, settings = hinted(
        tmp_path, **frozen, **{"search.trials": 2, "search.average": 1, "search.refit": False}
    )
    outcome = gradetune.tune(data=data, name="quiz", settings=settings, minutes=60)
    kinds = [(trial["member"], trial["baseline"]) for trial in outcome["trials"]]
    assert kinds == [("stack", False), ("stack", False), ("network", False), ("network", True)]
    assert [member["trial"] for member in outcome["members"]][-2:] == outcome["averaged_trials"]
    assert outcome["members"][-1]["value"] > 0.9 > 0.7 > outcome["members"][0]["value"]
    network = outcome["trials"][outcome["averaged_trials"][1]]["params"]
    assert (
        outcome["best_params"]["loss.lambda"] == network["loss.lambda"]
        and "loss.tau" not in outcome["best_params"]
    )
    assert {run.info.status for run in runs_of("quiz")} == {"FINISHED"} and versions_of("quiz") == [1]
    planned = gradetune.plan(data=data, settings=settings, minutes=60)["tasks"]
    assert [task["name"].removesuffix(" with λ = 0") for task in planned[:3]] == [
        t["model"] for t in outcome["trials"][:3]
    ]

    study, grader = study_named("quiz"), Grader.load(outcome["model_uri"])
    selection, validation = study.selection(study.winner()), study.data().validation
    # The stack is fitted again on fresh folds, which moves its logits a little. The network is the trial's.
    stack, network = (np.array(trial.best.logits) for trial in study.members(study.winner()))
    batch = grader.reader.batch([one.answer for one in grader.read(validation)])
    refitted = next(iter(grader.members.values())).logits(batch).values
    assert np.corrcoef(stack.ravel(), refitted.ravel())[0, 1] > 0.98
    blended = selection.weights[0] * refitted + selection.weights[1] * network
    expected = np.exp(blended / selection.fit.calibration.temperature)
    grader.decision = replace(grader.decision, learnt=None)  # some have copies among the training answers
    found = [list(one.probabilities.values()) for one in grader.grade(validation)]
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=1e-3)
    assert tuple(grader.spec.blend.new.values()) == selection.new_weights != selection.weights

    copy = grader.save(tmp_path / "copy")
    assert Grader.load(copy).grade(validation) == Grader.load(outcome["model_uri"]).grade(validation)
    page = gradetune.report("quiz", tmp_path / "report.html", nssc=False)
    assert "stack of n-grams and signals" in Path(page["output"]).read_text()
    checks = gradetune.promote("quiz", 1, dry_run=True)["checks"]
    assert {check["name"]: check["status"] for check in checks}["reproduces"] == "passed"
    assert gradetune.tune(name="quiz", resume=True)["version"] == 1
    next(copy.rglob("stack.safetensors")).write_bytes(b"cut short")
    with pytest.raises(InputError, match="is incomplete"):
        Grader.load(copy)


def test_any_budget_registers_a_grader_and_a_longer_one_a_new_version_if_it_finds_other_members(tmp_path):
    frozen = shutil.copytree(shared_model("deberta"), tmp_path / "frozen")
    outcome = tuned(
        "quiz", *hinted(tmp_path, **{"stack.models": [str(frozen)], "search.total_minutes": 0.01})
    )
    assert len(outcome["trials"]) == 1 and outcome["metrics"]["cross_validation_answers"]["accuracy"] > 0.4
    shutil.rmtree(frozen)
    outcome = finished(resumed("tune", None, None, "quiz", {"search.total_minutes": 60}))
    study = study_named("quiz")
    assert (outcome["version"], outcome["averaged_trials"][1:]) == (2, [2])
    assert [refit.state for refit in study.refitted(study.members(study.winner()))] == ["complete"]
    assert finished(resumed("tune", None, None, "quiz", {"search.total_minutes": 90}))["version"] == 2
    old = gradetune.report("quiz", tmp_path / "old.html", version=1, nssc=False)
    assert [member["trial"] for member in old["search"]["members"]] == [0]


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_network_under_deepspeed_joins_a_stack(tmp_path):
    data, settings = hinted(tmp_path, **{"cluster.workers": 2, "search.refit": False})
    outcome = gradetune.tune(data=data, name="quiz", settings=settings, minutes=60)
    assert outcome["averaged_trials"] == [0, 1] and outcome["members"][-1]["seconds_per_answer"] > 0


def test_a_speed_limit_shortens_the_frozen_model_or_leaves_it_out_or_registers_nothing(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr("gradetune.training.speed_limit._reading_seconds", lambda _: 0.001)
    monkeypatch.setattr("gradetune.training.encoding._seconds_each", lambda model, *_: 0.002 * model.depth)
    model = str(tiny_model("deberta", tmp_path / "model", num_hidden_layers=6))
    alone = UNDEFENDED | {"method": "stack", "model.name": model, "search.stack": False}
    grader = Grader.load(trained("quick", data, alone | {"search.answers_per_second": 125})["model_uri"])
    assert grader.spec.lead.layers == grader.reader.encoder.depth == 3 and grader.grade(world()[:2])
    more = UNDEFENDED | {"method": "stack", "stack.models": [model], "search.answers_per_second": 500}
    trials = tuned("quicker", data, more)["trials"]
    assert [trial["state"] for trial in trials] == ["complete", "pruned"] and "is 500" in trials[1]["reason"]
    with pytest.raises(
        GradetuneError, match=r"It grades 1,000 answers a second, and search.answers_per_second is"
    ):
        tuned("none", data, more | {"search.answers_per_second": 2000})


def test_a_second_frozen_model_joins_where_it_sees_what_the_first_cannot(tmp_path, monkeypatch):
    """Only the smaller model reads capitals. The lead is pinned, since the smaller alone would be enough."""
    monkeypatch.setattr("gradetune.tuning.study.lead", lambda given, _: max(given, key=is_first_frozen))
    monkeypatch.setattr("gradetune.fitting.selection.lead", lambda given, _: max(given, key=is_first_frozen))
    models = [str(tiny_model("bert", tmp_path / "large", num_hidden_layers=3)), str(shared_model("roberta"))]
    settings = HINTED | UNDEFENDED | {"method": "stack", "stack.models": models}
    outcome = tuned("quiz", saved(two_hints(), tmp_path / "hints.csv"), settings)
    assert [trial["member"] for trial in outcome["trials"]] == ["stack", "stack", "second_stack"]
    assert outcome["averaged_trials"] == [1, 2] and outcome["metrics"]["test"]["accuracy"] > 0.9
    more = [replace(a, student_answer=f"{a.student_answer} 1", split="train") for a in two_hints()]
    updated = gradetune.update(outcome["model_uri"], saved(more[::4], tmp_path / "more.csv"))
    assert updated["metrics"]["test"]["accuracy"] > 0.9
    assert (
        "Quality against speed"
        in Path(gradetune.report("quiz", tmp_path / "report.html", nssc=False)["output"]).read_text()
    )


def is_first_frozen(candidate):
    return candidate.name == "1"
