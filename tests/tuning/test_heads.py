"""The default study's search of DiffCL heads, and what it reports."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import gradetune
from graders import LAPTOP, UNDEFENDED, finished, saved, tuned, world
from gradetune import Answer, Grader
from gradetune.cli.display import of_study
from gradetune.config.schema import TaggerConfig
from gradetune.config.signals import PAPER_THRESHOLDS
from gradetune.registry.store import client
from gradetune.signals.tagger import Tagger
from gradetune.training.loss import LossTerms
from gradetune.training.records import Measured
from gradetune.training.stop_signal import set_stop_signal
from gradetune.tuning.request import StudyRequest
from gradetune.tuning.searcher import StudySearcher
from gradetune.tuning.trainable import perform
from studies import runs_of, study_named
from tiny import shared_model

PLANTED = (0.72, 0.52, 0.31, 0.13)


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr("gradetune.training.heads.steps_for", lambda _: 25)


def settings(trials, **more):
    own = {"method": "stack", "stack.models": [str(shared_model("deberta"))], "head.trials": trials}
    return own | UNDEFENDED | {"data.levels": ["low", "high"]} | more


def planted(seed=0, questions=12, each=50):
    """The grade flips at each of `PLANTED`, so no line through the similarity can tell it."""
    draw, tagger, answers = random.Random(seed), Tagger(TaggerConfig(thresholds=PLANTED)), []
    for question in range(questions):
        words = [f"w{draw.randrange(10**6)}" for _ in range(20)]
        for _ in range(each):
            kept = draw.random()
            text = " ".join(
                w if draw.random() < kept else f"x{draw.randrange(10**6)}"
                for w in words[: draw.randint(17, 20)]
            )
            answer = Answer(f"Which {question}?", " ".join(words), text, question_id=f"q{question}")
            answers.append(
                replace(answer, grade=("low", "high")[(tagger.of(answer).level + (draw.random() < 0.03)) % 2])
            )
    return answers


def effects(outcome, setting, member="head"):
    return [e for e in outcome["effects"] if (e["member"], e["setting"]) == (member, setting)]


@pytest.mark.slow
def test_it_finds_planted_thresholds_and_every_record_has_the_graders_own(tmp_path, capsys):
    outcome = tuned("quiz", saved(planted(), tmp_path / "answers.csv"), settings(64))
    best, heads = outcome["best_params"], [t for t in outcome["trials"] if t["screening"]]
    assert best["tagger.thresholds"] == pytest.approx(PLANTED, abs=0.04)  # one word in twenty
    for setting in ("prompt.tag", "tagger.thresholds"):
        assert [e["questions"] for e in effects(outcome, setting) if e["accuracy"]["low"] > 0.1] == [
            "known",
            "new",
        ]
    assert outcome["members"][-1]["member"] == "DiffCL head" and outcome["metrics"]["test"]["accuracy"] > 0.85
    assert outcome["metrics"]["cross_validation"]["accuracy"] > 0.85

    assert sum(t["params"]["loss.lambda"] > 0 for t in heads) == len(heads) / 2 == 32
    assert {t["screening"]["folds"] for t in heads} == {1, 2, 3, 5}
    paper, without_loss, without_tag = heads[:3]
    assert paper["baseline"] and (paper["params"]["loss.lambda"], paper["params"]["loss.tau"]) == (0.6, 0.1)
    assert (
        without_loss["params"]["tagger.thresholds"]
        == paper["params"]["tagger.thresholds"]
        == [*PAPER_THRESHOLDS]
    )
    assert without_tag["params"]["prompt.tag"] is False and {t["state"] for t in heads[:3]} == {"complete"}

    grader = Grader.load(outcome["model_uri"])
    version = Tagger(
        grader.spec.tagger.model_copy(update={"thresholds": tuple(best["tagger.thresholds"])})
    ).version
    assert outcome["tagger_version"] == grader.tagger_version == version
    runs = {run.info.run_name: run for run in runs_of("quiz")}
    parent, card = runs["quiz"].data, client().get_model_version("quiz", "1").description
    assert (
        json.loads(parent.tags["best.loss.lambda"]) == best["loss.lambda"]
        and "loss.lambda" not in parent.params
    )
    assert parent.tags["tagger_version"] == version and f"| loss.lambda | {best['loss.lambda']} |" in card
    parents = [run.data.tags.get("mlflow.parentRunId") for run in runs.values()]
    assert parents.count(runs["DiffCL heads"].info.run_id) == 64 and parents.count(outcome["run_id"]) == 4
    assert {run.info.status for run in runs.values()} == {"FINISHED", "KILLED"}
    assert parent.metrics["effect/head/prompt.tag/new/accuracy/low"] > 0.1

    of_study(outcome)
    page = Path(gradetune.report("quiz", tmp_path / "page.html", nssc=False)["output"]).read_text()
    for text in (capsys.readouterr().out, page, parent.tags["mlflow.note.content"]):
        assert all(
            words in text
            for words in ("loss help?", "Which λ and τ?", "The tag helps a head", "Which α, β and γ?")
        )
    assert page.count("against the same head with λ = 0") == 2

    later = saved(planted(1, 4), tmp_path / "later.csv")
    updated = Grader.load(gradetune.update(outcome["model_uri"], later)["model_uri"])
    logits = [
        [*one.members.values()][-1].logits(one.reader.batch(planted(2, 2))).values
        for one in (grader, updated)
    ]
    assert updated.tagger_version == version and not np.allclose(*logits, atol=1e-3)
    assert np.mean([g.predicted_grade == a.grade for a in planted(2, 2) for g in updated.grade([a])]) > 0.85


def test_a_stopped_round_is_taken_up_and_what_the_user_fixed_stays_fixed(tmp_path):
    data, own = (
        saved(planted(0, 6, 25), tmp_path / "a.csv"),
        {"loss.lambda": 0.2, "tagger.thresholds": [*PLANTED]},
    )
    searcher = StudySearcher(
        study := StudyRequest("tune", None, data, "quiz", settings(12, **own)).begin(LAPTOP), LAPTOP
    )
    while isinstance(suggested := searcher.suggest("task"), dict):
        set_stop_signal(study.folder, suggested["task"].work is not None)
        searcher.on_trial_complete("task", [*perform(suggested["task"])][-1])
    assert [trial.state for trial in study.trials()[2:]] == ["running"] * 12
    outcome, whole = finished(study_named("quiz")), tuned("whole", data, settings(12, **own))
    assert [t["value"] for t in outcome["trials"]] == [t["value"] for t in whole["trials"]]
    assert outcome["effects"] == whole["effects"] and {
        e["value"] for e in effects(outcome, "loss.lambda")
    } == {0.2}
    assert {t["params"]["loss.lambda"] for t in outcome["trials"][5:]} == {0, 0.2}
    assert "λ = 0.2 (fixed, not searched)" in outcome["findings"][1]["answer"]
    assert Grader.load(outcome["model_uri"]).spec.tagger.thresholds == PLANTED


def test_without_a_frozen_model_or_where_heads_fail_nothing_passes_for_a_finding(tmp_path, monkeypatch):
    data = saved(planted(0, 6, 25), tmp_path / "a.csv")
    late = tuned("late", data, settings(32, **{"search.total_minutes": 0.01}))
    assert "Heads, which need a frozen model. An estimated" in late["findings"][-1]["answer"]
    searcher = StudySearcher(
        study := StudyRequest("tune", None, data, "broken", settings(99)).begin(LAPTOP), LAPTOP
    )
    while len(study.trials()) < 3:
        task = searcher.suggest("task")["task"]
        searcher.on_trial_complete("task", None if task.work else [*perform(task)][-1], error=bool(task.work))
    monkeypatch.setattr(study, "reopen", lambda: None)
    broken = finished(study)
    assert [t["state"] for t in broken["trials"][2:]] == ["failed"] * 32
    assert "their trials failed" in broken["findings"][-1]["answer"]
    for outcome in (late, broken):
        assert not effects(outcome, "loss.lambda") and outcome["findings"][0]["answer"].startswith(
            "Not measured"
        )
        assert not any(key.startswith(("loss.", "tagger.")) for key in outcome["best_params"])


def test_without_references_a_head_says_nothing_of_new_questions_and_each_choice_of_lambda_is_tried(tmp_path):
    data = saved([replace(a, reference_answer="") for a in planted(0, 8, 20)], tmp_path / "a.csv")
    own = {"search.space": {"loss.lambda": [0, 0.1, 0.3, 1]}, "data.columns.reference_answer": ""}
    outcome = tuned("quiz", data, settings(32, **own))
    assert {t["params"]["loss.lambda"] for t in outcome["trials"] if t["screening"]} >= {0, 0.1, 0.3, 1}
    assert {e["questions"] for e in outcome["effects"] if e["setting"] != "nssc"} == {"known"}
    study = study_named("quiz")
    is_zero = ~study.candidate(study.trials()[-1]).logits.any(1)
    assert is_zero.tolist() == study.held_out.is_new.astype(bool).tolist()


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_on_ray_a_pair_of_networks_follows_the_heads_and_has_an_effect_of_its_own(tmp_path):
    own = settings(8, **{"model.name": str(shared_model("bert")), "train.epochs": 1, "search.trials": 2})
    own = {key: value for key, value in own.items() if key not in ("method", "data.levels")} | {
        "search.refit": False
    }
    outcome = gradetune.tune(data=saved(world(12, 20), tmp_path / "a.csv"), settings=own, minutes=60)
    networks = [t["params"] for t in outcome["trials"] if t["member"] == "network"]
    chosen = effects(outcome, "loss.lambda")[0]["value"]
    assert sorted(params["loss.lambda"] for params in networks) == [0, chosen]
    assert networks[0]["tagger.thresholds"] == networks[1]["tagger.thresholds"]
    assert {e["value"] for e in effects(outcome, "loss.lambda", "network")} == {chosen}
    assert "Fine-tuning" in outcome["findings"][0]["answer"]


@pytest.mark.slow
def test_where_the_loss_does_nothing_at_most_2_of_20_studies_claim_a_gain(tmp_path, monkeypatch):
    """Its terms become faint noise in the gradient. Strong or biased noise would really regularise."""

    def noise(h, *_):
        return LossTerms(nce=5e-5 * (h * torch.randn(h.shape, generator=draw)).sum((1, 2)))

    monkeypatch.setattr("gradetune.training.heads.contrastive_terms", noise)
    draw, claims = torch.Generator().manual_seed(0), []
    for seed in range(20):
        data, own = saved(planted(seed, 10, 20), tmp_path / "a.csv"), settings(32, **{"search.seed": seed})
        searcher = StudySearcher(study := StudyRequest("tune", None, data, "null", own).begin(LAPTOP), LAPTOP)
        while not (measured := Measured.read(study.trial_folder(1))):
            searcher.on_trial_complete("task", [*perform(searcher.suggest("task")["task"])][-1])
        of_lambda = [e for e in measured.effects if (e.member, e.setting) == ("head", "loss.lambda")]
        assert len(of_lambda) == 2 and all(e.log_loss.difference for e in of_lambda)
        claims.append(any(e.log_loss.high < 0 for e in of_lambda))
    print(f"{sum(claims)} of 20 claim a gain")
    assert sum(claims) <= 2
