"""The gate, on really trained graders in a real registry."""

import json
import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import gradetune
from graders import nssc, saved, trained, world
from gradetune.cli.app import main
from gradetune.config.schema import GateConfig
from gradetune.data.scale import Scale
from gradetune.environment import home as current_home
from gradetune.evaluation.predictions import Predictions
from gradetune.promotion.checks import _leads
from gradetune.promotion.decisions import Decision
from gradetune.promotion.gate import GateResult
from gradetune.registry.evidence import EVIDENCE_TAG, SCORES_TAG
from gradetune.registry.models import located
from gradetune.registry.store import client, local_artifact
from gradetune.signals.hashes import row_hash, salted

BLIND, GOOD, SCRAMBLED, TWO_WAY, PRIVATE = 1, 2, 3, 4, 5
WORLD = world()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """Five versions of `quiz`, whose studies are deleted. Gives the home, and a copy of it as it is now."""
    folder = tmp_path_factory.mktemp("registry")
    data = saved(WORLD, folder / "quiz.csv")
    grades = random.Random(0).sample([a.grade for a in WORLD], len(WORLD))
    scrambled = [a if a.split == "test" else replace(a, grade=g) for a, g in zip(WORLD, grades, strict=True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(folder / "home"))
        trained("quiz", data, nssc(gamma=0, **{"gate.keep_answers": True}))
        trained("quiz", data, nssc(**{"tagger.thresholds": [0.5]}))
        network = {"model.name": nssc()["model.name"], "train.epochs": 2, "train.learning_rate": 3e-3}
        trained("quiz", saved(scrambled, folder / "scrambled.csv"), network)
        trained("quiz", data, nssc(**{"data.ways": 2}))
        trained("quiz", data, nssc(**{"gate.keep_answers": False}))
    shutil.rmtree(folder / "home" / "studies")
    return folder / "home", shutil.copytree(folder / "home", folder / "copy")


@pytest.fixture(autouse=True)
def fresh(registry, home, monkeypatch):
    """Undoes a test's decisions and damage. The database is overwritten in place, since it is held open."""
    monkeypatch.setenv("GRADETUNE_HOME", str(registry[0]))
    yield
    shutil.rmtree(registry[0] / "artifacts")
    shutil.copytree(registry[1] / "artifacts", registry[0] / "artifacts")
    for version in client().search_model_versions("name = 'quiz'"):
        for key in [key for key in version.tags if key.startswith("gradetune.decision")]:
            client().delete_model_version_tag("quiz", version.version, key)
    client().delete_registered_model_alias("quiz", "champion")


@pytest.fixture
def run(capfd):
    def run(*words):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([*map(str, words)])
        return stop.value.code, *capfd.readouterr()

    return run


def statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


def stopped_by(result):
    assert not result["promoted"]
    return {name: status for name, status in statuses(result).items() if status in ("failed", "unchecked")}


def champion():
    return gradetune.models("quiz")["models"][0]["aliases"].get("champion")


def set_champion(version):
    client().set_registered_model_alias("quiz", "champion", str(version))


def history():
    versions = gradetune.models("quiz")["models"][0]["versions"]
    decisions = sorted((d for version in versions for d in version["decisions"]), key=lambda d: d["number"])
    return [(decision["version"], decision["action"]) for decision in decisions]


def test_a_better_grader_passes_and_a_rollback_restores_the_former_grades(run):
    def grades():
        return gradetune.Grader.load("models:/quiz@champion").grade(WORLD)

    imported = set(sys.modules)
    first = gradetune.promote("quiz", BLIND)
    assert first["promoted"] and statuses(first)["champion"] == "skipped"
    assert "top marks to the negated reference (12 of 12)" in first["notes"][0]
    former = grades()
    code, output, _ = run("promote", "quiz", GOOD, "--dry-run")
    assert (code, champion()) == (0, BLIND) and "would become" in output and "The tagger changes" in output
    better = gradetune.promote("quiz", GOOD)
    assert set(statuses(better).values()) == {"passed"} and better["tagger_changed"]
    assert [one.predicted_grade for one in grades()] == [a.grade for a in WORLD] and grades() != former
    assert gradetune.promote("quiz", "champion")["decision"] == "unchanged"
    assert stopped_by(gradetune.promote("quiz", BLIND)) == {"champion": "failed", "negation": "failed"}

    assert run("rollback", "quiz", "--dry-run")[0] == 0 and champion() == GOOD
    assert run("rollback", "quiz", "--reason", "a complaint")[0] == 0 and grades() == former
    assert history() == [
        (BLIND, "promoted"),
        (GOOD, "promoted"),
        (BLIND, "refused"),
        (BLIND, "restored"),
        (GOOD, "rolled_back"),
    ]
    code, _, errors = run("rollback", "quiz")
    assert (code, champion()) == (2, BLIND) and "no earlier champion" in errors
    assert not list(current_home().rglob("__pycache__"))
    assert not [name for name in sys.modules.keys() - imported if name.startswith("gradetune_")]


def test_a_tie_on_few_answers_is_refused_with_a_remedy_that_works():
    scale = Scale.named(sorted({a.grade for a in WORLD}))
    truth = [scale.level(a) for a in WORLD[:40]]

    def check(wrong, margin):
        ours, theirs = (
            Predictions.at_levels(
                WORLD[:40], [(t + (n in rows)) % len(scale) for n, t in enumerate(truth)], scale
            )
            for rows in (wrong, range(36, 40))
        )
        return _leads("champion", ours, theirs, "the champion", margin, GateConfig())

    tie, worse = check(range(4), 0.02), check(range(20), 0.02)
    assert (tie.status, worse.status, check(range(4), 0.5).status) == ("failed", "failed", "passed")
    assert "wider gate.margin" in tie.detail and "wider" not in worse.detail


def test_a_grader_trained_on_scrambled_labels_is_refused_unless_forced_with_a_reason(run):
    code, output, _ = run("promote", "quiz", SCRAMBLED, "--json")
    assert (code, champion(), stopped_by(json.loads(output))) == (1, None, {"majority": "failed"})
    code, _, errors = run("promote", "quiz", SCRAMBLED, "--force")
    assert (code, champion()) == (2, None) and "--reason" in errors
    reason = "it's <b>urgent</b>' OR 1=1"
    assert run("promote", "quiz", SCRAMBLED, "--force", "--reason", reason)[0] == 0
    (version,) = [v for v in gradetune.models()["models"][0]["versions"] if "champion" in v["aliases"]]
    forced = version["decisions"][-1]
    assert (version["version"], forced["action"], forced["reason"]) == (SCRAMBLED, "forced", reason)
    assert statuses(forced["gate"])["majority"] == "failed"


def test_a_grader_that_is_level_overall_but_worse_on_negation_is_refused(tmp_path):
    # For each negated answer that the blind grader passes wrongly, there is one that the other fails wrongly.
    level = []
    for answer in world(seed=1):
        level.append(answer)
        if answer.grade == "contradictory":
            level.append(replace(answer, student_answer=f"{answer.student_answer} 7", grade="correct"))
    data = saved([replace(a, split="train") for a in level], tmp_path / "level.csv")
    set_champion(GOOD)
    result = gradetune.promote(
        "quiz", BLIND, data=data, settings={"gate.margin": 0.05, "gate.metric": "accuracy"}
    )
    figures = {check["name"]: check["figures"] for check in result["checks"]}
    assert figures["champion"]["candidate"] == figures["champion"]["rival"]
    assert figures["negation"]["candidate"] > figures["negation"]["champion"]
    assert (stopped_by(result), champion()) == ({"negation": "failed"}, GOOD)


def test_with_no_negated_answers_the_negated_references_decide(tmp_path):
    plain = [replace(a, split="train") for a in world(seed=1) if a.grade != "contradictory"]
    set_champion(GOOD)
    result = gradetune.promote("quiz", BLIND, data=saved(plain, tmp_path / "plain.csv"))
    assert stopped_by(result) == {"negation": "failed"} and "references" in result["checks"][-1]["detail"]


def test_rows_that_either_trained_on_are_left_out_however_they_are_written(tmp_path):
    retyped = [
        replace(a, split="train", id="", question_id="", student_answer=f" {a.student_answer.upper()}")
        for a in WORLD
    ]
    set_champion(BLIND)
    rows = gradetune.promote("quiz", GOOD, data=saved(retyped, tmp_path / "all.csv"), dry_run=True)["rows"]
    assert [rows[key] for key in ("used", "left_out", "seen_by_candidate", "seen_by_champion")] == [
        48,
        72,
        72,
        72,
    ]
    seen = saved([a for a in WORLD if a.split == "train"], tmp_path / "seen.csv")
    assert stopped_by(gradetune.promote("quiz", GOOD, data=seen))["held_out"] == "failed"

    # A champion that trained on half of the candidate's test split.
    evidence = local_artifact(client().get_model_version("quiz", BLIND).tags[EVIDENCE_TAG])
    stored = json.loads(evidence.read_text())
    stored["seen"] += [salted(row_hash(a), stored["salt"]) for a in WORLD if a.split == "test"][::2]
    evidence.write_text(json.dumps(stored))
    rows = gradetune.promote("quiz", GOOD, dry_run=True)["rows"]
    assert [rows[key] for key in ("used", "seen_by_candidate", "seen_by_champion")] == [24, 0, 24]


def test_floors_come_from_yaml_and_scales_must_match(tmp_path):
    (tmp_path / "gate.yaml").write_text("gate:\n  floors: {accuracy: 0.9, mae: 0.5}")
    result = gradetune.promote("quiz", BLIND, config=tmp_path / "gate.yaml")
    assert stopped_by(result) == {"floor.accuracy": "failed"} and statuses(result)["floor.mae"] == "passed"
    set_champion(GOOD)
    assert stopped_by(gradetune.promote("quiz", TWO_WAY))["scale"] == "failed"


@pytest.mark.parametrize("damage", ["cut points", "weights", "code"])
def test_an_artifact_that_changed_or_broke_is_refused(damage):
    folder = located(f"models:/quiz/{GOOD}")[0]
    if damage == "cut points":
        spec = json.loads((folder / "grader.json").read_text())
        (folder / "grader.json").write_text(json.dumps(spec | {"cut_points": [-1, 0.75]}))
    else:
        pattern = {
            "weights": "data/grader/members/*/backbone/*.safetensors",
            "code": "code/*/signals/nssc.py",
        }[damage]
        next(folder.parents[1].glob(pattern)).unlink()
    assert stopped_by(gradetune.promote("quiz", GOOD))["reproduces"] == "failed"
    if damage == "weights":
        set_champion(GOOD)
        assert set(stopped_by(gradetune.promote("quiz", BLIND)).values()) == {"unchecked"}


def test_a_version_without_evidence_opens_but_never_passes_silently(tmp_path, request):
    tags = client().get_model_version("quiz", BLIND).tags
    for key in (EVIDENCE_TAG, SCORES_TAG):
        client().delete_model_version_tag("quiz", BLIND, key)
        request.addfinalizer(lambda key=key: client().set_model_version_tag("quiz", BLIND, key, tags[key]))
    listed = gradetune.models("quiz")["models"][0]["versions"][-1]
    assert listed["scores"] == {}
    result = gradetune.promote("quiz", BLIND, data=saved(WORLD, tmp_path / "quiz.csv"))
    assert stopped_by(result) == {"held_out": "unchecked", "reproduces": "unchecked"}
    assert gradetune.promote("quiz", BLIND, force=True, reason="it is in use")["promoted"]
    result = gradetune.promote("quiz", GOOD)
    assert (
        result["promoted"]
        and result["rows"]["seen_by_champion"] is None
        and "cannot be" in result["notes"][0]
    )


def test_no_student_is_quoted_in_a_model_and_in_mlflow_only_on_request(tmp_path):
    def quotes(folder):
        contents = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
        assert not any(b"student-3" in content for content in contents)
        return any(WORLD[-1].student_answer.encode() in content for content in contents)

    models = [located(f"models:/quiz/{version}")[0].parents[1] for version in (BLIND, GOOD)]
    assert [quotes(model) for model in models] == [False, False]
    assert [quotes(model.parents[1]) for model in models] == [True, False]
    assert stopped_by(gradetune.promote("quiz", PRIVATE))["held_out"] == "unchecked"
    assert gradetune.promote("quiz", PRIVATE, data=saved(WORLD, tmp_path / "quiz.csv"))["promoted"]


def test_a_version_carries_its_card():
    version = client().get_model_version("quiz", GOOD)
    card = Path(local_artifact(version.source), "MODEL_CARD.md").read_text()
    assert version.description == card
    facts = [version.tags["data_fingerprint"], version.tags["tagger_version"], "| nssc.gamma | 0.5 |"]
    assert all(fact in card for fact in [*facts, "| test | 48 | 1.000", "tested on only 48 answers"])
    assert str(Path(nssc()["model.name"]).parent) not in card


def test_rollbacks_retrace_the_champions_even_one_set_by_hand(monkeypatch):
    monkeypatch.setattr("gradetune.promotion.champion.run_gate", lambda *_: GateResult())
    for version in (1, 2, 1, 3):
        gradetune.promote("quiz", version)
    set_champion(4)
    assert [gradetune.rollback("quiz")["champion"] for _ in range(4)] == [3, 1, 2, 1]
    with pytest.raises(gradetune.InputError, match="first champion"):
        gradetune.rollback("quiz")


def test_the_alias_stays_if_another_moved_it_or_the_decision_cannot_be_recorded(monkeypatch):
    monkeypatch.setattr("gradetune.promotion.champion.run_gate", lambda *_: set_champion(3) or GateResult())
    with pytest.raises(gradetune.GradetuneError, match="changed while the gate ran"):
        gradetune.promote("quiz", 1)
    monkeypatch.setattr(
        Decision, "record", lambda _, mlflow, name: mlflow.set_model_version_tag(name, "99", "key", "")
    )
    with pytest.raises(gradetune.GradetuneError, match="gradetune models quiz"):
        gradetune.promote("quiz", 1)
    assert (champion(), history()) == (3, [])


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_kill_as_the_alias_moves_leaves_a_true_record(monkeypatch, has_moved):
    from mlflow import MlflowClient

    move = MlflowClient.set_registered_model_alias

    def killed(*arguments):
        if has_moved:
            move(*arguments)
        raise SystemExit

    set_champion(BLIND)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(MlflowClient, "set_registered_model_alias", killed)
        gradetune.promote("quiz", GOOD)
    assert (champion(), len(history())) == ((GOOD, 1) if has_moved else (BLIND, 0))
    gradetune.promote("quiz", TWO_WAY, force=True, reason="later")
    assert len(history()) == 1 + has_moved
    assert gradetune.rollback("quiz")["version"] == (GOOD if has_moved else BLIND)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("promote quizz 1", "Did you mean 'quiz'"),
        ("promote quiz 99999999999999999999", "newest version of quiz is 5"),
        ("promote quiz' 1", "letter or digit"),
        ("promote quiz 1 gate.margn=0", "gate.margin"),
        ("promote quiz 1 train.epochs=2", "only gate.*"),
        ("promote quiz 1 --data sample", "not on the scale"),
        ("rollback quiz", "no champion"),
        ("models quizz", "Did you mean"),
    ],
)
def test_bad_input_exits_2_and_records_nothing(words, message, run):
    code, output, errors = run(*words.split())
    assert (code, output, history()) == (2, "", []) and message in errors


def test_models_lists_versions_aliases_taggers_and_scores(run):
    lines = [line.split() for line in run("models")[1].splitlines()]
    (newest,) = [words for words in lines if words[:1] == ["5"]]
    assert "challenger" in newest and "1.000" in newest
    assert client().get_model_version("quiz", 5).tags["tagger_version"] in newest
