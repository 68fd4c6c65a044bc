"""How a grader knows a question again, and what it says of each batch of grades."""

from dataclasses import replace

import pytest

import gradetune
from graders import UNDEFENDED, saved, trained, world
from gradetune import Answer, InputError
from gradetune.cli.app import main
from gradetune.signals.hashes import question_hash, row_hash
from gradetune.signals.questions import QuestionIndex
from quizzes import written
from tiny import shared_model

ALL_QUESTIONS = {"data.validation_question_share": 0}
BULB = Answer(
    "Why does bulb A light when the switch closes?",
    "The current increases to 2 amperes.",
    "",
    question_id="7",
)


@pytest.mark.parametrize(
    ("changes", "known", "review", "warning"),
    [
        ({"question": "Explain what makes the first bulb glow."}, True, False, ""),
        ({"question": "", "reference_answer": ""}, True, False, ""),
        ({"question_id": "", "question": "why does bulb A light up when the switch closes"}, True, False, ""),
        ({"question_id": "8", "reference_answer": "The curent increases to 2 amperes"}, True, False, "spel"),
        ({"reference_answer": "The curent increases to 2 amperes."}, True, False, "changed in its spelling"),
        (
            {"reference_answer": "The current increases to 3 amperes."},
            True,
            True,
            "has changed since training",
        ),
        ({"question": "Name a mammal.", "reference_answer": "A whale."}, False, False, "counts as new"),
        ({"question_id": "", "reference_answer": "The current decreases to 2 amperes."}, False, False, ""),
        ({"question_id": "", "reference_answer": "The current increases to -2 amperes."}, False, False, ""),
        ({"question_id": "", "question": "What does the meter show?"}, False, False, ""),
    ],
)
def test_a_question_is_known_by_its_id_or_else_by_its_text(caplog, changes, known, review, warning):
    found = QuestionIndex([BULB]).recognise(given := replace(BULB, **changes))
    assert (found.known, found.changed) == (known, review)
    assert warning in caplog.text and bool(caplog.text) == bool(warning)
    assert found.answer.question == (BULB if known else given).question
    assert found.answer.reference_answer == (given.reference_answer or BULB.reference_answer)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("WHY does bulb A light when the switch closes? Explain your answer. [3 points]", "known"),
        ("Why does bulb B light when the switch closes?", "review"),
        ("Why does bulb A not light when the switch closes?", "review"),
        ("Why does bulb A light when the swich closes?", "review"),
        ("When the switch is closed, bulb A glows. What is the cause?", "review"),
        ("Why does bulb A light when the switch opens?", "new"),
        ("Which metals conduct heat, and what makes them light?", "new"),
    ],
)
def test_with_no_reference_only_the_same_text_skips_review(text, verdict):
    known = replace(BULB, reference_answer="", other_references=("it conducts",), question_id="bulb")
    found = QuestionIndex([known]).recognise(Answer(text, "", "text", question_id="bulb"))
    assert (found.known, found.changed) == (verdict == "known", verdict == "review")
    assert found.answer.references == (("",) if verdict == "new" else known.references)


@pytest.mark.parametrize(
    ("given", "read", "review"),
    [
        (["Salt"], ["Salt", "Sugar"], False),
        (["sugar."], ["Salt", "Sugar"], False),
        (["Sugar", "Salt", "Soda"], ["Salt", "Sugar", "Soda"], False),
        (["Salt", "Soda"], ["Salt", "Soda"], True),
    ],
)
def test_a_reference_is_dropped_only_for_another_and_then_with_review(given, read, review):
    index = QuestionIndex([Answer("What dissolves?", "Salt", "", None, ("Sugar",))])
    found = index.recognise(Answer("What dissolves?", given[0], "text", None, (*given[1:],)))
    assert ([*found.answer.references], found.known, found.changed) == (read, True, review)


@pytest.mark.parametrize("own", ["1", "Q12", "q_3b", "Question 4", "2.1", "#7", "Frage 2", "3 (a)"])
def test_an_id_that_is_a_position_needs_the_same_quiz(own):
    asked = Answer("", "", "text", question_id=own, same_quiz=False)
    with pytest.raises(InputError, match="only by its position"):
        QuestionIndex([replace(BULB, question_id=own)]).recognise(asked)
    for named in ("M1", "90412", f"ice-{own}"):
        index = QuestionIndex([replace(BULB, question_id=named)])
        assert index.recognise(replace(asked, question_id=named)).known


def test_a_common_answer_to_another_question_has_not_been_seen():
    index = QuestionIndex.of([known := Answer("Is ice lighter than water?", "Yes", "yes", question_id="1")])
    assert index.has_seen(replace(known, question="Does ice float?"))
    assert not index.has_seen(replace(known, question="Is iron a metal?", question_id="2"))
    assert not index.has_seen(replace(known, question="Name a gas.", reference_answer="Neon"))


def test_the_hashes_are_those_that_the_releases_stored():
    answers = [replace(BULB, student_answer="It is  on"), Answer("", "", "on", question_id="7")]
    assert [(question_hash(a), row_hash(a)) for a in answers] == [
        (6478219488319190941, "aafef934b73415e0"),
        (630815241062472331, "dd1f8df41614f237"),
    ]


def test_an_unknown_question_needs_its_reference():
    with pytest.raises(InputError, match="does not know the question"):
        QuestionIndex([BULB]).recognise(Answer("Other?", "", "text"))


@pytest.mark.parametrize("kind", ["deberta", "qwen3"])
def test_rewording_changes_no_grade_and_every_output_names_the_version(tmp_path, kind, capsys):
    own = {"method": "stack"} if kind == "deberta" else {"train.epochs": 1, "model.memory": True}
    answers = world(8, 30)
    trained(
        "quiz",
        saved(answers, tmp_path / "a.csv"),
        {"model.name": str(shared_model(kind))} | own | ALL_QUESTIONS | UNDEFENDED,
    )
    grader = gradetune.Grader.load("models:/quiz@challenger")
    graded = grader.grade(answers)
    assert (
        grader.grade([replace(a, question=f"Say what goes with {a.question_id}.") for a in answers]) == graded
    )
    assert {(one.known_question, one.model_version) for one in graded} == {(True, "quiz/1")}
    assert (
        gradetune.Grader.load(grader.save(tmp_path / "copy")).grade(answers[:1])[0].model_version == "quiz/1"
    )
    changed = grader.grade([replace(a, reference_answer="It is gold") for a in answers[:30]], review_share=0)
    assert all(one.needs_review for one in changed)

    bare = written(
        tmp_path / "b.csv", [["question", "answer"], *([a.question, a.student_answer] for a in answers)]
    )
    summary = gradetune.grade_file("models:/quiz/1", bare, tmp_path / "out.csv")
    assert (summary["new_questions"], summary["drift"], summary["columns"][-2:]) == (
        0,
        [],
        ["known_question", "model_version"],
    )
    longer = [replace(a, student_answer=a.student_answer * 9) for a in world(16, 5)]
    with pytest.raises(SystemExit, match="0"):
        main(["grade", "models:/quiz/1", str(saved(longer, tmp_path / "c.csv"))])
    told = capsys.readouterr().err
    assert "that quiz/1 graded, 50% are to new questions" in told and "Drift: The answers are longer" in told


@pytest.mark.parametrize(
    ("known", "given"),
    [
        (("What is 12 + 4?", ""), ("What is 12 - 4?", "")),
        (("Solve x > 3", ""), ("Solve x < 3", "")),
        (("Define sexual reproduction.", ""), ("Define asexual reproduction.", "")),
        (("Name the compound CH4.", "methane"), ("Name the compound C2H6.", "ethane")),
        (("What is a saturated chain called?", "alkane"), ("What is an unsaturated chain called?", "alkene")),
    ],
)
def test_a_question_that_differs_in_a_sign_or_a_letter_is_another(known, given):
    recognise = QuestionIndex([Answer(*known, "")]).recognise
    assert not recognise(Answer(*given, "text")).known
    assert recognise(Answer(known[0].upper(), known[1], "text")).known


def test_questions_with_one_text_and_no_reference_are_told_apart_by_their_ids():
    known = [Answer("Explain.", "", "", None, (text,), question_id=text) for text in ("ice", "yeast")]
    recognise = QuestionIndex(known).recognise
    found = [recognise(Answer("Explain.", "", "text", question_id=own)) for own in ("ice", "yeast", "")]
    assert [one.answer.references for one in found] == [("ice",), ("yeast",), ("",)]
