"""Graders that blend several trials' networks, and the trials that a user asks for."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gradetune
from graders import HINTED, UNDEFENDED, finished, saved, tuned, two_hints
from gradetune import Grader, InputError
from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.loading import with_overrides
from gradetune.config.schema import SMALL_ENCODER
from gradetune.modeling.calibration import probabilities
from gradetune.registry.store import client
from gradetune.sweeps.grid import Grid
from gradetune.training.records import Trial
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.searcher import StudySearcher
from studies import ROOT, resumed, study_named, tiny_settings
from tiny import shared_model

ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"


def averaging(more):
    """Two networks that differ in their architecture and their tagger, and each see one of `two_hints`."""
    only_memory = {"train.learning_rate": 1e-9}
    first = [
        {"prompt.max_question_tokens": 0, "train.learning_rate": 5e-3},
        {"model": {"name": str(shared_model("bert")), "memory": True}, "tagger.thresholds": [0.3]}
        | only_memory,
    ]
    search = {"first_trials": first, "average": 2, "baseline": False, "space": {}, "trials": 2}
    settings = tiny_settings(
        HINTED | UNDEFENDED | {f"search.{key}": value for key, value in search.items()} | more
    )
    return {key: value for key, value in settings.items() if key not in only_memory}


def test_the_registered_blend_gives_what_validation_scored(tmp_path):
    data = saved(two_hints(), tmp_path / "answers.csv")
    result = tuned("mean", data, averaging({"search.refit": False, "cluster.cpus_per_worker": None}))
    study, members = study_named("mean"), result["averaged_trials"]
    assert sorted(members) == [0, 1] and members[0] == result["best_trial"]
    assert result["metrics"]["validation"]["accuracy"] > 0.9 > 0.7 > result["best_value"]

    copy = Grader.load(Grader.load(result["model_uri"]).save(tmp_path / "copy"))
    weighted = zip(copy.spec.blend.known.values(), members, strict=True)
    expected = sum(weight * np.array(study.trials()[n].best.logits) for weight, n in weighted)
    graded = copy.grade(study.data().validation)
    assert [one.predicted_grade for one in graded] == [copy.scale.names[n] for n in expected.argmax(1)]
    confidence = probabilities(expected, copy.spec.calibration.temperature).max(1)
    assert [one.confidence for one in graded] == pytest.approx(confidence, abs=2e-3)

    version = client().get_model_version("mean", "1")
    assert version.tags["averaged_with"].startswith(f"trial {members[1]} on ")
    assert "blended with" in version.description
    shutil.rmtree(tmp_path / f"copy/members/network-{members[1]}")
    with pytest.raises(InputError, match=f"network-{members[1]}"):
        Grader.load(tmp_path / "copy")

    (Path(result["grader_folder"]).parent / "scores.json").unlink()
    test = StudySearcher(study, Capacity([Nodes(8, 0)])).suggest("again")["task"]
    assert len(test.work.args[0]) == 2 and test.job.config.cluster.cpus_per_worker == 8


def test_each_member_is_refitted_a_lost_refit_is_made_again_and_a_resume_may_change_how_many(tmp_path):
    result = tuned("mean", saved(two_hints(), tmp_path / "answers.csv"), averaging({}))
    study, members, folder = study_named("mean"), result["averaged_trials"], Path(result["grader_folder"])
    assert (study.folder / "refits").names() == ["0000", "0001"]
    graded = Grader.load(folder).grade(answers := study.data().validation)
    assert np.mean([one.predicted_grade == a.grade for one, a in zip(graded, answers, strict=True)]) > 0.9

    (lost := study.refit_folder(study.trials()[members[1]])).remove()
    Trial(number=members[1], state="failed").write(lost)
    (folder.parent / "scores.json").unlink()
    assert finished(study_named("mean")) == result and Grader.load(folder).grade(answers) == graded

    for version, average in ((2, 1), (2, 1), (3, 2)):
        outcome = finished(resumed("tune", None, None, "mean", {"search.average": average}))
        assert (outcome["version"], len(Grader.load("models:/mean@challenger").members)) == (version, average)
    reports = [gradetune.report("mean", tmp_path / f"{n}.html", version=n, nssc=False) for n in (1, 2)]
    assert [one["search"]["average"] and one["search"]["average"]["trials"] for one in reports] == [
        members,
        None,
    ]
    assert f"blends trials {members[0]}, {members[1]}" in (tmp_path / "1.html").read_text()


def test_a_first_trial_has_its_own_models_defaults_and_not_the_studys():
    first = [{}, {"model.name": ENTAILMENT, "train.learning_rate": 5e-5}, {"model.name": "a/other"}]
    first.append({"train.group_size": 1})
    config = StudyRequest("tune", None, None, None, {"search.first_trials": first}).with_defaults(False)
    assert (config.model.name, config.model.shared_prefix, config.search.trials) == (SMALL_ENCODER, True, 5)
    plain, entailment, other, ungrouped = config.search.first_trials
    assert plain == {} and ungrouped == {"train.group_size": 1, "model.shared_prefix": None}
    assert entailment == first[1] | {
        "train.head_learning_rate": 1e-3,
        "model.shared_prefix": None,
        "model.pooling": "first",
        "prompt.answer_first": True,
    }
    assert (other["train.learning_rate"], other["model.memory"]) == (2.5e-5, False)


def test_the_command_line_goes_over_first_trials_and_any_left_out_are_told_of(caplog):
    recipe = ROOT / "configs" / "cpu_beetle.yaml"
    config = StudyRequest("tune", recipe, None, None, {"train.epochs": 1}).with_defaults(False)
    assert [with_overrides(config, own).train.epochs for own in config.search.first_trials] == [1, 1, 1]
    assert "first_trials" not in caplog.text
    StudyRequest("tune", recipe, None, None, {"search.baseline": True}).with_defaults(False)
    assert "search.trials=3 leaves some of search.first_trials unrun: they need 4" in caplog.text
    assert StudyRequest("train", recipe, None, None, None).config.search.first_trials == ()
    assert "`gradetune train` leaves out search.first_trials" in caplog.text


def test_a_resume_refuses_other_first_trials(tmp_path):
    data = saved(two_hints(), tmp_path / "answers.csv")
    request = StudyRequest("tune", None, data, None, averaging({}))
    request.begin(Capacity([Nodes(2, 0)]))
    with pytest.raises(InputError, match=r"search\.first_trials was"):
        resumed("tune", None, data, None, averaging({"search.first_trials": [{"model.memory": True}]}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search.first_trials": [{}, {"train.epoch": 2}]}, r"entry 2: train\.epoch: no such.*train\.epochs"),
        ({"search.first_trials": [{"train.epochs": 0}]}, r"entry 1: train\.epochs"),
        ({"search.first_trials": [{"data.test_share": 0.3}]}, "the same for all trials"),
        ({"search.first_trials": [{"nssc.beta": 0.3}]}, "searched inside every trial"),
        ({"search.first_trials": ["train.epochs=2"]}, "valid dictionary"),
        ({"search.average": 2, "method": "nssc"}, "it counts networks"),
    ],
)
def test_what_no_study_could_do_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        StudyRequest("tune", None, None, None, settings)


def test_a_sweep_refuses_to_average():
    with pytest.raises(InputError, match="one network for each seed"):
        Grid.read({"model.name": "a/b", "search.average": 2}, "sample", "sizes", None)
