"""Updates, on graders that were really trained."""

from dataclasses import replace

import numpy as np
import pytest

import gradetune
import released
from graders import UNDEFENDED, nssc, saved, trained, world
from gradetune import Grader, InputError
from gradetune.config.schema import DataConfig
from gradetune.data.sources import read_corpus
from gradetune.modeling.entailment import FrozenEncoder
from gradetune.registry.evidence import Evidence
from gradetune.registry.models import located, version_at
from gradetune.registry.store import client
from gradetune.signals.hashes import row_hash
from gradetune.updating.new_answers import NewAnswers
from gradetune.updating.parent import Parent
from gradetune.updating.update import _test_answers
from quizzes import written
from tiny import shared_model

OLD = world(8, 24)


def stack(**more):
    return {"method": "stack", "model.name": str(shared_model("deberta"))} | more


def term(seed, questions=range(8, 11), each=40):
    """Answers to new questions, whose grade only their own graded answers can tell."""
    own = [a for a in world(max(questions) + 1, each, seed) if int(a.question_id[1:]) in questions]
    marks = {"correct": "amber", "contradictory": "violet", "incorrect": "teal"}
    return [replace(a, student_answer=f"{marks[a.grade]} {a.id[8:]} {seed}", split="train") for a in own]


def accuracy(version, answers):
    graded = Grader.load(f"models:/quiz/{version}").grade(answers)
    return np.mean([one.predicted_grade == a.grade for one, a in zip(graded, answers, strict=True)])


def evidence(version):
    return Evidence.of_version(version_at(client(), f"models:/quiz/{version}"))


@pytest.fixture
def first(tmp_path):
    return lambda settings: trained("quiz", saved(OLD, tmp_path / "old.csv"), settings)


@pytest.mark.parametrize("kind", ["stack", "nssc", "network"])
def test_it_learns_new_questions_forgets_none_and_needs_no_study(first, tmp_path, kind):
    network = {"model.name": str(shared_model("bert")), "train.epochs": 1} | UNDEFENDED
    first({"stack": stack(), "nssc": nssc(), "network": network}[kind])
    gradetune.delete("quiz", confirm=True)
    (tmp_path / "old.csv").unlink()
    outcome = gradetune.update("models:/quiz@challenger", saved(term(1), tmp_path / "new.csv"))
    assert (outcome["version"], outcome["parent_version"], outcome["new_questions"]) == (2, 1, 3)
    assert outcome["answers"]["learnt"] + outcome["answers"]["held_out"] == 120 > outcome["answers"]["learnt"]
    assert accuracy(1, term(2)) < 0.5 and accuracy(2, term(2)) > 0.9
    assert accuracy(2, world(8, 24, seed=5)) >= accuracy(1, world(8, 24, seed=5)) - 0.01
    assert {one.known_question for one in Grader.load("models:/quiz@challenger").grade([*OLD, *term(2)])} == {
        True
    }
    own = evidence(2)
    assert set(evidence(1).seen) < set(own.seen) and not set(map(row_hash, own.test)) & set(own.seen)
    assert set(evidence(1).test) < set(own.test)
    checks = {
        check["name"]: check["status"] for check in gradetune.promote("quiz", 2, dry_run=True)["checks"]
    }
    assert checks["held_out"] == checks["reproduces"] == "passed"
    assert not [file for file in located("models:/quiz/2")[0].rglob("*.json") if "amber" in file.read_text()]


def test_only_new_answers_are_encoded_and_a_second_update_keeps_the_first(first, tmp_path, monkeypatch):
    first(stack(**UNDEFENDED))
    sizes, run = [], FrozenEncoder.outputs
    monkeypatch.setattr(
        FrozenEncoder,
        "outputs",
        lambda self, inputs, bf16: sizes.append(len(inputs)) or run(self, inputs, bf16),
    )
    gradetune.update("models:/quiz/1", saved([*OLD, *term(1)], tmp_path / "all.csv"))
    assert sum(sizes) <= 120 + 2 * 50  # the test answers are new to the parent, and are timed
    swapped = {"correct": "incorrect", "incorrect": "correct"}
    later = [replace(a, grade=swapped.get(a.grade, a.grade)) for a in term(1, [11])]
    outcome = gradetune.update("models:/quiz/2", saved(later, tmp_path / "later.csv"))
    assert accuracy(3, term(2)) > 0.9 and accuracy(3, later) > 0.9
    page = gradetune.report("quiz", tmp_path / "report.html", nssc=False)
    assert (
        page["parent_version"] == 2
        and page["held_out"]["splits"]["test"]["accuracy"] == outcome["metrics"]["test"]["accuracy"]
    )
    with pytest.raises(InputError, match=r"no answer to learn from .*learnt before.*kept for the gate"):
        gradetune.update("models:/quiz/3", tmp_path / "all.csv")


def test_the_gates_answers_are_not_trained_on_and_a_new_grade_replaces_the_old(first, tmp_path):
    first(stack(**UNDEFENDED))
    regraded = replace(OLD[0], grade="incorrect")
    given = [regraded, *(replace(a, split="train") for a in OLD if a.split == "test")]
    outcome = gradetune.update("models:/quiz/1", saved(given, tmp_path / "new.csv"))
    assert (outcome["answers"]["learnt"], outcome["left_out"]) == (1, {"kept_for_the_gate": 32})
    stored = [
        a.grade
        for a in Parent.of("models:/quiz/2").training.answers
        if a.student_answer == regraded.student_answer
    ]
    assert stored == ["incorrect"] != [OLD[0].grade]


def test_a_reviewed_file_teaches_only_what_people_graded_and_sets_no_threshold(first, tmp_path):
    first(stack(**UNDEFENDED))
    new = [replace(a, student_answer=f"-{a.student_answer}") for a in term(1)]
    table = gradetune.grade(
        "models:/quiz/1",
        saved([replace(a, grade=None) for a in new], tmp_path / "new.csv"),
        tmp_path / "out.csv",
    )
    with pytest.raises(InputError, match="has a person's grade"):
        gradetune.update("models:/quiz/1", tmp_path / "out.csv")
    with pytest.raises(InputError, match="the grader's own grades"):
        gradetune.update(
            "models:/quiz/1", tmp_path / "out.csv", settings={"data.columns.grade": "predicted_grade"}
        )

    rows = table.records()
    for number, (row, answer) in enumerate(zip(rows, new, strict=True)):
        row["needs_review"], row["student_answer"] = number % 2 == 0, f"'{answer.student_answer}"
        row["grade"] = answer.grade if row["needs_review"] else ""
    outcome = gradetune.update(
        "models:/quiz/1", written(tmp_path / "reviewed.csv", [rows[0], *(r.values() for r in rows)])
    )
    assert outcome["answers"] == {"learnt": 60, "reviewed": 60, "held_out": 0}
    assert outcome["left_out"] == {"ungraded": 60}
    training = Parent.of("models:/quiz/2").training
    assert [(a.student_answer, a.grade) for a in training.reviewed] == [
        (a.student_answer, a.grade) for a in new[::2]
    ]
    held_out = Grader.load("models:/quiz/2").decision.held_out
    assert (~held_out.is_new).sum() == len(training.answers) == 160


def test_which_rows_are_learnt_tested_and_replaced(tmp_path):
    copies = [replace(OLD[0], student_answer="the same")] * 9
    unseen = [replace(a, split="test_uq") for a in term(3, [12])]
    own = {"model.name": "", "stack.models": [], "grade.target_accuracy": 0.5} | UNDEFENDED
    trained("quiz", saved([*OLD, *copies, *unseen], tmp_path / "old.csv"), stack(**own))
    parent = Parent.of("models:/quiz/1")

    def read(answers, **more):
        path = saved([replace(a, split="train") for a in answers], tmp_path / "new.csv", **more)
        return NewAnswers.of(read_corpus(path, DataConfig()), parent, DataConfig())

    new = term(1, [0])
    others = ["other"] * 40
    hard = read(new, needs_review=[True] * 40, predicted_grade=others, known_question=[True] * 40)
    assert (len(hard.reviewed), hard.fair, hard.test) == (40, [], [])
    # No answer to a new question skips review, so those are a fair sample.
    assert not read(
        new, needs_review=[True] * 40, predicted_grade=others, known_question=[False] * 40
    ).reviewed

    edited = read([replace(a, reference_answer=f"{a.reference_answer} indeed") for a in [*OLD, *new]])
    assert edited.left_out == {"learnt_before": 160, "kept_for_the_gate": 32}
    assert {a.reference_answer for a in edited.fair} == {f"{new[0].reference_answer} indeed"}
    again = read([replace(a, question="Reworded") for a in unseen])
    test, _ = _test_answers(parent, again)
    kept = sorted(a.wording for a in (*test, *again.fair) if a.question_id == "q12")
    assert kept == sorted(a.wording for a in unseen) and again.fair

    assert len(read([replace(copies[0], grade="incorrect")]).replaced) == 1
    assert read([*copies, replace(copies[0], grade="incorrect")]).replaced == []


def test_cells_and_headers_mean_what_they_did_to_the_parent(tmp_path):
    def file(answers, name):
        final = ["-" if n % 10 == 0 else a.grade for n, a in enumerate(answers)]
        return saved([replace(a, grade="correct") for a in answers], tmp_path / name, final=final)

    own = {"model.name": "", "stack.models": [], "data.columns.grade": "final", "data.ungraded": ["-"]}
    trained("quiz", file(OLD, "old.csv"), stack(**own | UNDEFENDED))
    assert gradetune.update("models:/quiz/1", file(term(1), "new.csv"))["left_out"] == {"ungraded": 12}
    assert accuracy(2, term(2)) > 0.9
    assert gradetune.update("models:/quiz/1", saved(term(1), tmp_path / "plain.csv"))["left_out"] == {}


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.slow
def test_minutes_train_the_network_further(first, tmp_path, lora):
    own = {
        "model.name": str(shared_model("qwen3")),
        "train.epochs": 1,
        "train.learning_rate": 1e-2,
        "model.lora": lora,
    }
    first(own | UNDEFENDED)
    path = saved(term(1, each=60), tmp_path / "new.csv")
    [network] = gradetune.update("models:/quiz/1", path, minutes=10)["networks"]
    assert network["result"].startswith("trained for")
    assert accuracy(2, term(2)) > 0.9
    before, after = (located(f"models:/quiz/{n}")[0] / "members" / "network-0" for n in (1, 2))
    assert (before / "head.safetensors").read_bytes() != (after / "head.safetensors").read_bytes()
    assert {c["name"]: c["status"] for c in gradetune.promote("quiz", 1, dry_run=True)["checks"]}[
        "reproduces"
    ] == "passed"
    [network] = gradetune.update("models:/quiz/1", path, minutes=0.01)["networks"]
    assert "not one epoch" in network["result"]


def test_what_cannot_be_updated_is_refused_with_the_remedy(first, tmp_path):
    folder = first(nssc(**{"gate.keep_answers": False}))["grader_folder"]
    path = saved(term(1), tmp_path / "new.csv")
    for arguments, more, words in [
        (["models:/quiz/1", path], {}, "would forget them"),
        ([folder, path], {}, "no registered version"),
        (["models:/quiz/1", path], {"settings": {"loss.tau": 1}}, "keeps its parent's settings"),
    ]:
        with pytest.raises(InputError, match=words):
            gradetune.update(*arguments, **more)


def test_the_first_releases_average_is_updated_and_keeps_its_grades_on_other_questions(tmp_path, monkeypatch):
    released.unpack(tmp_path)
    monkeypatch.setenv("GRADETUNE_HOME", str(tmp_path / "home"))
    old, names = evidence(2).test, Grader.load("models:/quiz/2").scale.names
    new = [replace(a, grade=names[n % 2]) for n, a in enumerate(term(1, [40]))]
    with pytest.raises(InputError, match="takes 20 answers"):
        gradetune.update("models:/quiz/2", saved(new[:10], tmp_path / "few.csv"))
    version = gradetune.update("models:/quiz/2", saved(new, tmp_path / "new.csv"))["version"]
    before, after = (Grader.load(f"models:/quiz/{n}").grade(old) for n in (2, version))
    assert [one.predicted_grade for one in before] == [one.predicted_grade for one in after]
