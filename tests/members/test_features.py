"""`data.features`: the user's own columns as a member."""

from dataclasses import replace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import gradetune
from graders import UNDEFENDED, saved, trained, tuned, world
from gradetune import Answer, Grader, InputError
from gradetune.config.schema import ServeConfig
from gradetune.registry.store import tracking_uri
from gradetune.serving.payload import Payload
from gradetune.serving.replica import Replica
from gradetune.tuning.request import StudyRequest
from tiny import shared_model

NAMES = ("incorrect", "contradictory", "correct")
CHEAP = {"method": "stack", "stack.models": [], "data.features": ["llm_score"]}


def judged(path, seed=0, each=30, **columns):
    """The text tells only whether an answer is wrong. A noisy judge tells the other two grades apart."""
    random = np.random.default_rng(seed)
    answers = [replace(a, student_answer=a.student_answer.replace("not ", "")) for a in world(12, each, seed)]
    answers = [replace(a, student_answer=a.student_answer.rpartition(" ")[0], split="train") for a in answers]
    levels = np.array([NAMES.index(a.grade) for a in answers])
    cells = {
        "llm_score": levels + random.normal(0, 0.35, len(levels)),
        "dice": random.integers(1, 7, len(levels)),
    }
    return saved(answers, path, **cells | {name: make(levels, random) for name, make in columns.items()})


def accuracy(model, path):
    rows = pd.DataFrame(gradetune.grade(model, path).records())
    return (rows.predicted_grade == rows.grade).mean()


def test_a_telling_column_joins_the_stack_and_is_then_asked_for_by_name_everywhere(tmp_path, monkeypatch):
    data, later = judged(tmp_path / "a.csv"), judged(tmp_path / "b.csv", seed=1)
    outcome = tuned("quiz", data, CHEAP)
    assert [trial["member"] for trial in outcome["trials"]] == ["stack", "features"]
    assert outcome["averaged_trials"] == [0, 1] and outcome["members"][1]["member"] == "columns llm_score"
    without = tuned("plain", data, CHEAP | UNDEFENDED | {"data.features": []})
    assert accuracy(outcome["model_uri"], later) > 0.87 > 0.75 > accuracy(without["model_uri"], later)

    frame, grader = pd.read_csv(later).head(40), Grader.load(outcome["model_uri"])
    expected = [one.predicted_grade for one in grader.grade(frame)]
    assert [row["predicted_grade"] for row in gradetune.grade(outcome["model_uri"], later).records()][
        :40
    ] == expected
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    assert list(mlflow.pyfunc.load_model(outcome["model_uri"]).predict(frame).predicted_grade) == expected
    replica, lacking = (
        Replica(outcome["grader_folder"], {"MLFLOW_TRACKING_URI": tracking_uri()}, 1, ServeConfig()),
        frame.drop(columns="llm_score"),
    )
    whole, refused = replica._grade([Payload(own.to_dict("records"), {}) for own in (frame, lacking)])
    assert [row["predicted_grade"] for row in whole.content] == expected
    assert refused.status == 400 and "llm_score" in refused.content
    # A number far beyond all that it has learnt makes it no surer than the highest of them.
    high, wild = (grader.grade(frame.head(1).assign(llm_score=score))[0] for score in (9, 9000))
    assert high == wild

    lacking.to_csv(tmp_path / "lacking.csv", index=False)
    frame.assign(llm_score=[None, *frame.llm_score[1:]]).to_csv(tmp_path / "gap.csv", index=False)
    for call, message in [
        (
            lambda: gradetune.grade(outcome["model_uri"], tmp_path / "lacking.csv"),
            "no columns have the header 'llm_score'",
        ),
        (lambda: gradetune.grade(outcome["model_uri"], tmp_path / "gap.csv"), "row 2: llm_score is empty"),
        (lambda: gradetune.grade(outcome["model_uri"], "sample"), "no number for llm_score"),
        (lambda: grader.grade([Answer("Why?", "Heat.", "heat")]), "no number for llm_score"),
        (lambda: gradetune.update(outcome["model_uri"], tmp_path / "lacking.csv"), "llm_score"),
    ]:
        with pytest.raises(InputError, match=message):
            call()

    updated = gradetune.update(outcome["model_uri"], judged(tmp_path / "c.csv", seed=2, each=10))
    assert accuracy(updated["model_uri"], later) > 0.87
    assert gradetune.evaluate(updated["model_uri"], later)["probes"]["blank"]["answers"]
    for data in (None, later):
        checks = gradetune.promote("quiz", 2, data=data, dry_run=True)["checks"]
        assert {c["name"]: c["status"] for c in checks}["reproduces"] == "passed", checks
    assert gradetune.report("quiz", tmp_path / "a.html", data=later, nssc=False)["held_out"]


def test_a_column_that_tells_nothing_is_left_out_and_not_asked_for(tmp_path):
    outcome = tuned("quiz", judged(tmp_path / "a.csv"), CHEAP | UNDEFENDED | {"data.features": ["dice"]})
    assert [trial["state"] for trial in outcome["trials"]] == ["complete"] * 2 and not outcome[
        "averaged_trials"
    ]
    assert Grader.load(outcome["model_uri"]).grade([Answer("Why?", "Heat.", "heat")])


def test_it_joins_a_network_that_train_fits(tmp_path):
    settings = {"model.name": str(shared_model("bert")), "train.epochs": 1, "data.features": ["llm_score"]}
    outcome = trained("quiz", judged(tmp_path / "a.csv"), settings | UNDEFENDED)
    assert [one.kind for one in Grader.load(outcome["model_uri"]).spec.members.values()] == [
        "network",
        "features",
    ]
    assert accuracy(outcome["model_uri"], judged(tmp_path / "b.csv", seed=1)) > 0.75


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"final": lambda levels, _: levels * 50}, "final alone tells the grade of 3.. of 3.. answers"),
        ({"code": lambda levels, _: np.array([7, 2, 4])[levels]}, "code alone tells"),
        (
            {"blurred": lambda levels, random: levels + random.uniform(-0.4, 0.4, len(levels))},
            "blurred alone",
        ),
        (
            {
                "a": lambda levels, _: levels - np.arange(len(levels)) % 7,
                "b": lambda levels, _: np.arange(len(levels)) % 7,
            },
            "a weighted sum of dice, a, b equals the grade",
        ),
    ],
)
def test_a_column_that_gives_the_grade_away_is_refused_before_any_training(tmp_path, columns, message):
    data, settings = judged(tmp_path / "a.csv", **columns), {"data.features": ["dice", *columns]}
    with pytest.raises(InputError, match=f"{message}.*gives the grade away"):
        StudyRequest("tune", None, data, "quiz", settings).check_data()
    assert "gives the grade away" in gradetune.check(data, settings=settings)["warnings"][-1]["message"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.features": ["dice"], "data.columns.grade": ""}, "no other column holds the grade"),
        ({"data.features": ["dice"], "data.columns.grade": "dice"}, "dice holds the grade"),
        ({"data.features": ["llm_scor"]}, "Did you mean 'llm_score'"),
        ({"data.features": ["id"]}, "row 2: id is 'student-0-0'"),
        ({"data.features": ["dice"], "method": "nssc"}, "NSSC alone has none"),
    ],
)
def test_what_cannot_be_a_feature_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        StudyRequest("tune", None, judged(tmp_path / "a.csv"), "quiz", settings).check_data()
