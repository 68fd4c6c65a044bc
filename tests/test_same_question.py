"""Grading, splits, `evaluate`, the report, the gate and `update` agree on what is the same question."""

import json
from dataclasses import replace

import pytest

import gradetune
import quizzes
from graders import UNDEFENDED, nssc, saved, trained, world
from gradetune import Grader, InputError
from gradetune.cli import display_scores
from gradetune.registry.evidence import EVIDENCE_TAG
from gradetune.registry.store import client, local_artifact
from gradetune.signals.hashes import row_hash
from quizzes import Quiz, written

MODEL = "models:/quiz/1"
ALL_QUESTIONS = {"data.validation_question_share": 0}
STACK = {"method": "stack", "model.name": "", "stack.models": []} | ALL_QUESTIONS | UNDEFENDED
WORLD = world(8, 16)
LEARNT = [a for a in WORLD if a.split == "train"]
NAMED = [replace(a, question_id=f"unit-{a.question_id}") for a in WORLD]
EDITS = {
    "an instruction": lambda a: replace(a, question=f"{a.question} Explain."),
    "an instruction, no ids": lambda a: replace(a, question=f"{a.question} Think hard.", question_id=""),
    "reworded": lambda a: replace(a, question="Which things belong together?"),
    "reworded, no ids": lambda a: replace(a, question="Which things belong together?", question_id=""),
    "marks": lambda a: replace(a, reference_answer=f"{a.reference_answer} (2 marks)"),
    "marks, no ids": lambda a: replace(a, reference_answer=f"{a.reference_answer} [1 pt]", question_id=""),
    "a note": lambda a: replace(a, reference_answer=f"{a.reference_answer}. Accept synonyms."),
    "a note, no ids": lambda a: replace(a, reference_answer=f"{a.reference_answer} too", question_id=""),
    "other ids": lambda a: replace(a, question=f"{a.question} Explain.", question_id=f"90{a.question_id}"),
}


def table(path, answers, *columns):
    return written(path, [columns, *([getattr(a, column) for column in columns] for a in answers)])


def grades(path, **settings):
    columns = ("predicted_grade", "confidence", "needs_review", "known_question")
    rows = gradetune.grade(MODEL, path, settings=settings).records()
    return [tuple(row[column] for column in columns) for row in rows]


def unsplit(answers):
    return [replace(a, split="train") for a in answers]


def test_naming_one_reference_drops_no_other(tmp_path):
    others = [f"It is also {a.question_id} amber violet teal" for a in NAMED]
    answers = [
        replace(a, student_answer=f"{other} {n}") if a.grade == "correct" and n % 2 else a
        for n, (a, other) in enumerate(zip(NAMED, others, strict=True))
    ]
    closest = ALL_QUESTIONS | {"tagger.reference": "closest"}
    trained("quiz", saved(answers, tmp_path / "a.csv", reference_2=others), nssc(**closest))
    by_id = grades(table(tmp_path / "ids.csv", answers, "question_id", "student_answer"))
    assert [one[0] for one in by_id] == [a.grade for a in answers]
    second = [replace(a, reference_answer=other) for a, other in zip(answers, others, strict=True)]
    assert grades(saved(answers, tmp_path / "1.csv")) == grades(saved(second, tmp_path / "2.csv")) == by_id


def test_a_reused_id_is_a_new_question_and_rewording_changes_no_grade(tmp_path):
    trained("quiz", saved(NAMED, tmp_path / "a.csv"), STACK)
    before = grades(tmp_path / "a.csv")

    def asked(text):
        answers = [replace(a, question=text.format(a.question_id[6:])) for a in NAMED]
        return grades(table(tmp_path / "b.csv", answers, "question_id", "question", "student_answer"))

    for other in ("What goes with number 1{}?", "What goes with letter {}?", "Name a mammal."):
        with pytest.raises(InputError, match="unit-q0 had another text in training"):
            asked(other)
    assert asked("Please say what goes with number {}. Explain your answer. (2 marks)") == before
    assert asked("Number {} goes together with which things?") == [(*one[:2], True, False) for one in before]
    assert grades(saved([*map(EDITS["reworded"], NAMED)], tmp_path / "c.csv")) == before

    reused = [replace(a, question="What goes with salt?", reference_answer="Pepper") for a in NAMED[:16]]
    assert {one[3] for one in grades(saved(reused, tmp_path / "d.csv"))} == {False}
    reused = [replace(a, student_answer=f"{a.grade} {n}") for n, a in enumerate(unsplit(reused))]
    assert gradetune.update(MODEL, saved(reused, tmp_path / "e.csv"))["new_questions"] == 1
    old, new, either = Grader.load("models:/quiz/2").grade(
        [NAMED[0], reused[0], {"question_id": "unit-q0", "student_answer": "pepper"}]
    )
    assert old.known_question and new.known_question and either.needs_review and not either.known_question


@pytest.mark.parametrize("column", ["question_id", "question"])
def test_a_position_identifies_nothing_unless_it_is_the_same_quiz(tmp_path, column):
    answers = [replace(a, **{"question_id": "", column: a.question_id.upper()}) for a in WORLD]
    trained("quiz", saved(answers, tmp_path / "a.csv"), STACK)
    later = table(tmp_path / "b.csv", answers, column, "student_answer", "grade")
    record = {column: "Q1", "student_answer": "it is water"}
    for command in (gradetune.grade, gradetune.evaluate, gradetune.update):
        with pytest.raises(InputError, match=r"row 2: .* only by its position, Q0, .*data\.same_quiz=true"):
            command(MODEL, later)
    with pytest.raises(InputError, match="only by its position"):
        Grader.load(MODEL).grade([record])
    assert grades(later, **{"data.same_quiz": True}) == grades(tmp_path / "a.csv")
    assert Grader.load(MODEL).grade([record | {"same_quiz": True}])[0].known_question
    other = [replace(a, reference_answer="Gold") for a in answers]
    path = table(tmp_path / "c.csv", other, column, "reference_answer", "student_answer")
    assert {one[3] for one in grades(path)} == {False}


def test_a_grader_that_knows_only_positions_is_tested_promoted_and_updated(tmp_path):
    def export(seed):
        answers = world(4, 60, seed)
        students = [
            (f"pupil{n}", [(a.student_answer, 2 * (a.grade == "correct")) for a in answers[n::60]])
            for n in range(60)
        ]
        return written(tmp_path / f"{seed}.csv", quizzes.gradescope(Quiz([("", 2)] * 4, students)))

    assert trained("quiz", export(0), STACK)["metrics"]["test"]["accuracy"] > 0.8
    assert gradetune.promote("quiz", 1, dry_run=True)["rows"]["left_out"] == 0
    later, same = export(1), {"data.same_quiz": True}
    for command in (
        lambda **more: gradetune.grade(MODEL, later, **more),
        lambda **more: gradetune.promote("quiz", 1, data=later, dry_run=True, **more),
        lambda **more: gradetune.report("quiz", tmp_path / "r.html", data=later, nssc=False, **more),
        lambda **more: gradetune.update(MODEL, later, **more),
    ):
        with pytest.raises(InputError, match="only by its position"):
            command()
        outcome = command(settings=same)
    assert outcome["new_questions"] == 0


@pytest.mark.parametrize("format", [1, 2])
def test_the_gate_and_the_report_leave_out_learnt_answers_however_the_question_is_edited(tmp_path, format):
    trained("quiz", saved(WORLD, tmp_path / "a.csv"), nssc(**{"gate.keep_answers": True}))
    if format == 1:
        file = local_artifact(client().get_model_version("quiz", 1).tags[EVIDENCE_TAG])
        old = {
            "format": 1,
            "questions": [],
            "salt": "",
            "seen": [row_hash(a) for a in WORLD if a.split != "test"],
        }
        file.write_text(json.dumps(json.loads(file.read_text()) | old))
    for name, edit in [*EDITS.items()][format - 1 :: 2]:
        path = saved([*map(edit, unsplit(WORLD))], tmp_path / "b.csv")
        rows = gradetune.promote("quiz", 1, data=path, dry_run=True)["rows"]
        assert (rows["used"], rows["left_out"]) == (32, 96), name
    page = gradetune.report("quiz", tmp_path / "report.html", data=path, nssc=False)
    assert page["other_data"]["left_out"] == 96


def test_answers_that_only_validated_are_seen_though_no_test_answer_is_kept(tmp_path):
    trained("quiz", saved(WORLD, tmp_path / "a.csv"), nssc(**{"gate.keep_answers": False}))
    path = saved([*map(EDITS["reworded"], WORLD)], tmp_path / "b.csv")
    assert gradetune.evaluate(MODEL, path, probes=False)["trained_on"] == {"train": 96, "test": 0}


def test_evaluate_leaves_out_learnt_answers_and_says_how_many(tmp_path, capsys):
    trained("quiz", saved(NAMED, tmp_path / "a.csv"), STACK)
    whole = gradetune.evaluate(MODEL, tmp_path / "a.csv", probes=False, by="question_id")
    assert (list(whole["splits"]), whole["trained_on"]) == (["test"], {"train": 96, "test": 0})
    assert {group["answers"] for group in whole["by_column"]["test"]["question_id"].values()} == {4}
    ids = table(tmp_path / "b.csv", NAMED, "question_id", "student_answer", "grade")
    result = gradetune.evaluate(MODEL, ids, probes=False)
    assert (result["splits"]["train"]["answers"], result["trained_on"]) == (32, {"train": 96})
    assert result["splits"]["train"]["confusion"] == whole["splits"]["test"]["confusion"]
    display_scores.of_evaluation(result)
    assert "left out: 96 of train" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"All 96 answers .* were seen in training"):
        gradetune.evaluate(MODEL, saved(LEARNT, tmp_path / "c.csv"))


def test_an_update_learns_an_answer_once_however_its_question_is_edited(tmp_path):
    trained("quiz", saved(WORLD, tmp_path / "a.csv"), STACK)
    for edit in EDITS.values():
        with pytest.raises(InputError, match="96 learnt before, 32 kept for the gate"):
            gradetune.update(MODEL, saved([*map(edit, unsplit(WORLD))], tmp_path / "b.csv"))
    more = [a for a in world(8, 16, seed=1) if a.split == "train"]
    outcome = gradetune.update(MODEL, saved([*map(EDITS["marks"], [*LEARNT, *more])], tmp_path / "c.csv"))
    assert (outcome["left_out"], outcome["new_questions"]) == ({"learnt_before": 96}, 0)
    assert outcome["answers"]["learnt"] + outcome["answers"]["held_out"] == 96


def sides(answers, path):
    return [row["study_split"] for row in gradetune.split(saved(answers, path)).records()]


@pytest.mark.parametrize("edit", ["an instruction", "marks"])
def test_copies_under_another_wording_are_on_one_side_of_a_split(tmp_path, edit):
    plain = [replace(a, question_id="") for a in unsplit(world(12, 30))]
    copies = [*map(EDITS[edit], plain[::2])]
    clean = sides(plain, tmp_path / "a.csv")
    assert sides([*copies, *plain], tmp_path / "b.csv") == [*clean[::2], *clean]


def test_different_questions_under_one_id_are_split_and_counted_apart(tmp_path):
    answers = [replace(a, question_id=f"Q{int(a.question_id[1:]) % 2}") for a in unsplit(world(12, 30))]
    found = sides(answers, tmp_path / "a.csv")
    trained_on = {a.question for a, side in zip(answers, found, strict=True) if side == "train"}
    assert len(trained_on) == 11 and sides(answers[::-1], tmp_path / "b.csv") == found[::-1]
    assert gradetune.check(tmp_path / "a.csv")["splits"]["train"]["questions"] == 12
