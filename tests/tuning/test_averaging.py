"""Graders that average several trials' networks, and the trials that a user asks for."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gradetune
from gradetune import Grader, InputError
from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.loading import with_overrides
from gradetune.config.schema import SMALL_ENCODER
from gradetune.modeling.calibration import probabilities
from gradetune.registry.store import client
from gradetune.signals.concepts import ConceptMatcher
from gradetune.signals.reading import read_signals
from gradetune.signals.tagger import Tagger
from gradetune.sweeps.grid import Grid
from gradetune.training.records import Trial
from gradetune.tuning.averaging import choose_members
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.searcher import StudySearcher
from studies import ROOT, answers_file, resumed, study_named, tiny_settings
from tiny import shared_model

ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"


@pytest.mark.parametrize("seed", range(5))
def test_a_partner_joins_for_what_it_adds_and_not_for_its_own_score(seed):
    random = np.random.default_rng(seed)
    levels = random.integers(0, 4, 2000)

    def seen(noise):
        return np.eye(4)[levels] + random.normal(0, noise, (len(levels), 4))

    first = seen(0.7)
    logits = {3: first, 0: first.copy(), 1: seen(0.8), 2: random.normal(0, 1, first.shape), 4: seen(0.9)}
    assert choose_members(logits, levels, 3, 3) == [3, 1, 4]
    assert choose_members(logits, levels, 3, 2) == [3, 1]
    assert choose_members({number: logits[number] for number in (3, 0, 2)}, levels, 3, 5) == [3]


@pytest.fixture
def all_join(local_ray, monkeypatch):
    """Tiny networks learn too little to help each other."""
    monkeypatch.setattr("gradetune.tuning.averaging._LEAST_GAIN", -1)


def averaging(more):
    """Trials that differ in their architecture, their tagger and their memory."""
    first = [
        {"model.memory": True},
        {"model": {"name": str(shared_model("deberta")), "lora": True}, "tagger.thresholds": [0.3]},
        {"model.name": str(shared_model("bert")), "tagger.thresholds": [0.5, 0.1], "model.memory": True},
    ]
    search = {"first_trials": first, "average": 3, "baseline": False, "space": {}, "concurrency": 2}
    return tiny_settings({f"search.{key}": value for key, value in search.items()} | more)


def own_logits(folder, answers):
    """Of one network and its memory, read with its own tagger."""
    grader = Grader.load(folder)
    spec, scorer = grader.spec, grader.scorer
    signals = [read_signals(answer, Tagger(spec.tagger), ConceptMatcher(spec.nssc)) for answer in answers]
    evidence = scorer.memory.evidence(answers) if scorer.memory else 0
    return scorer.logits(answers, signals)[0] + spec.calibration.memory_weight * evidence


@pytest.mark.slow
def test_the_registered_average_gives_what_validation_scored(all_join, tmp_path):
    data = answers_file(tmp_path / "answers.csv")
    settings = averaging({"search.refit": False, "cluster.cpus_per_worker": None})
    result = gradetune.tune(data=data, name="mean", settings=settings)
    study, members = study_named("mean"), result["averaged_trials"]
    assert sorted(members) == [0, 1, 2] and members[0] == result["best_trial"]

    answers, trials = study.data().validation, study.trials()
    expected = np.mean(
        [np.array(trials[n].best.logits) / trials[n].best.calibration.temperature for n in members], axis=0
    )
    copy = Grader.load(Grader.load(result["model_uri"]).save(tmp_path / "copy"))
    graded = copy.grade(answers)
    assert [one.predicted_grade for one in graded] == [copy.scale.names[n] for n in expected.argmax(1)]
    confidence = probabilities(expected, copy.spec.calibration.temperature).max(1)
    assert [one.confidence for one in graded] == pytest.approx(confidence, abs=1e-3)
    right = np.mean([one.predicted_grade == a.grade for one, a in zip(graded, answers, strict=True)])
    assert result["metrics"]["validation"]["accuracy"] == pytest.approx(right)
    assert copy.spec.format == 3 and Grader.load(tmp_path / "copy/partners/1").spec.format == 1

    version = client().get_model_version("mean", "1")
    assert version.tags["averaged_with"].startswith(f"trial {members[1]} on ")
    assert "averaged with" in version.description
    shutil.rmtree(tmp_path / "copy/partners/1")
    with pytest.raises(InputError, match="partners/1 is not a grader"):
        Grader.load(tmp_path / "copy")

    (Path(result["grader_folder"]).parent / "scores.json").unlink()
    winner_folder = StudySearcher(study, Capacity([Nodes(8, 0)])).suggest("again")["task"]
    assert winner_folder.ensemble_members and winner_folder.job.config.cluster.cpus_per_worker == 8


@pytest.mark.slow
def test_each_member_is_refitted_and_a_lost_refit_is_made_again(all_join, tmp_path):
    request = {"data": answers_file(tmp_path / "answers.csv"), "name": "mean", "settings": averaging({})}
    result = gradetune.tune(**request)
    study, members, folder = study_named("mean"), result["averaged_trials"], Path(result["grader_folder"])
    assert (study.folder / "refits").names() == ["0000", "0001", "0002"]
    answers, grader = study.data().validation, Grader.load(folder)
    folders = [folder, *grader.spec.ensemble_members(folder)]
    assert {Grader.load(own).spec.concept_frequencies.texts for own in folders} == {53 + 23 + 4}
    total = sum(w * own_logits(own, answers) for w, own in zip(grader.spec.weights, folders, strict=True))
    graded = grader.grade(answers)
    confidence = probabilities(total, grader.spec.calibration.temperature).max(1)
    assert [one.confidence for one in graded] == pytest.approx(confidence, abs=1e-4)

    member = study.final_job(study.trials()[members[1]]).folder
    member.remove()
    Trial(number=members[1], state="failed").write(member)
    (folder.parent / "scores.json").unlink()
    assert gradetune.tune(**request, resume=True) == result
    assert Grader.load(folder).grade(answers) == graded

    report = gradetune.report("mean", output=tmp_path / "report.html", nssc=False)
    assert report["search"]["average"]["trials"] == members
    assert f"networks of trials {members[0]}, {members[1]}" in (tmp_path / "report.html").read_text()

    # As if a partner's refit had kept the study from ever delivering.
    (folder.parent / "scores.json").unlink()
    alone = gradetune.tune(name="mean", resume=True, settings={"search.average": 1})
    assert alone["averaged_trials"] == [] and Grader.load(alone["model_uri"]).spec.weights == ()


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
    data = answers_file(tmp_path / "answers.csv")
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
        ({"search.average": 2, "method": "nssc"}, "only networks are averaged"),
    ],
)
def test_what_no_study_could_do_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        StudyRequest("tune", None, None, None, settings)


def test_a_sweep_refuses_to_average():
    with pytest.raises(InputError, match="one network for each seed"):
        Grid.read({"model.name": "a/b", "search.average": 2}, "sample", "sizes", None)
