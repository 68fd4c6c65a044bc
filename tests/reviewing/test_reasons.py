"""`grade --explain` and `suspects`."""

import random
import re
from dataclasses import replace

import numpy as np
import torch

import gradetune
from graders import nssc, saved, trained, tuned, world
from gradetune import Answer, Grader
from gradetune.config.schema import ServeConfig
from gradetune.registry.store import tracking_uri
from gradetune.serving.payload import JSON, parse
from gradetune.serving.replica import Replica
from gradetune.signals.words import without_word, words
from reviewers import MODEL, SHEET, TRAIN, quiz, ungraded


def test_the_words_that_it_names_count_for_more_than_others_and_change_no_grade():
    grader, rng = Grader.load(MODEL), random.Random(0)
    graded, moved = grader.grade(SHEET[::3], explain=True), []
    assert [replace(one, reason="", similar_answers="") for one in graded] == grader.grade(SHEET[::3])
    for answer, one in zip(SHEET[::3], graded, strict=True):
        assert one.reason.startswith(f"Graded {one.predicted_grade} ")
        if named := re.findall('"(.+?)"', one.reason):
            texts = [answer.student_answer] * 2
            for pair in zip(named, rng.sample(words(answer.student_answer), len(named)), strict=True):
                texts = [*map(without_word, texts, pair)]
            after = grader.grade([replace(answer, student_answer=text) for text in texts])
            moved.append([abs(own.probabilities[one.predicted_grade] - one.confidence) for own in after])
    assert len(moved) > 40 and np.mean(moved, 0)[0] > 2 * np.mean(moved, 0)[1]


def test_it_names_a_negation_a_missing_concept_a_rubrics_item_a_quantity_and_a_persons_own_grade():
    first, second = words(TRAIN[0].reference_answer)[2::2]
    rubric = "- names copper wire\n- says that electrons flow"
    answers = [
        replace(TRAIN[0], student_answer=f"it is not {first} and {second} and this and that"),
        replace(TRAIN[0], student_answer=f"it is {first} and wood and glass and sand"),
        Answer("Why does it conduct?", rubric, "it is copper wire", rubric=rubric),
        Answer("How long is it?", "It is 1.5 m.", "it is 1.5 km"),
        TRAIN[0],
        replace(TRAIN[0], student_answer=" "),
    ]
    found = [one.reason for one in Grader.load(MODEL).grade(answers, explain=True)]
    assert '"not"' in found[0] and "by a negation" in found[0]
    assert f"lacks concepts of the reference ({second})" in found[1]
    assert "misses part of the rubric (says that electrons flow)" in found[2]
    assert "gives 1.5 km where the reference has 1.5 m" in found[3]
    assert "people gave that to the very same answer" in found[4] and found[5].endswith("it is empty.")


def test_similar_answers_are_peoples_to_the_same_question_and_only_where_they_are_kept(tmp_path):
    near = replace(TRAIN[0], student_answer=f"{TRAIN[0].student_answer} too")
    rows = gradetune.grade(
        MODEL, ungraded([near, SHEET[-1]], tmp_path / "a.csv"), settings={"grade.explain": True}
    ).records()
    lines = rows[0]["similar_answers"].splitlines()
    assert lines[0] == f"{TRAIN[0].grade}: {TRAIN[0].student_answer}" and len(lines) == 3
    assert {*lines} <= {f"{a.grade}: {a.student_answer}" for a in TRAIN[:60]} and not rows[1][
        "similar_answers"
    ]
    assert Grader.load(MODEL).grade([near], explain=True)[0].similar_answers == rows[0]["similar_answers"]
    [copy] = Grader.load(Grader.load(MODEL).save(tmp_path / "copy")).grade([near], explain=True)
    assert copy.reason == rows[0]["reason"] and not copy.similar_answers


def test_the_server_explains_but_quotes_students_only_if_it_is_told_to(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())  # a replica sets it for good
    record = f'{{"question_id": "physics-0", "student_answer": "{SHEET[0].student_answer} too"}}'
    bodies = [f'{{"instances": [{record}], "params": {own}}}' for own in ('{"explain": true}', "{}")]
    for quotes in (False, True):
        replica = Replica(
            MODEL,
            {"MLFLOW_TRACKING_URI": tracking_uri()},
            torch.get_num_threads(),
            ServeConfig(similar_answers=quotes),
        )
        [explained], [plain] = (
            reply.content for reply in replica._grade([parse(b.encode(), JSON) for b in bodies])
        )
        assert explained["reason"] and bool(explained["similar_answers"]) == quotes and "reason" not in plain


def test_a_grader_of_nssc_alone_gives_reasons_too(tmp_path):
    trained("rules", saved(world(), tmp_path / "world.csv"), nssc())
    negated = next(answer for answer in world(seed=5) if answer.grade == "contradictory")
    [one] = Grader.load("models:/rules/1").grade([negated], explain=True)
    assert one.reason.startswith("Graded contradictory because") and "by a negation" in one.reason


def test_suspects_puts_planted_grades_first_and_the_report_counts_them(tmp_path):
    answers = quiz(range(6), 60, 3)
    planted = {a.student_answer: replace(a, grade=str((int(a.grade) + 1) % 3)) for a in answers[::20]}
    data = saved(
        [planted[a.student_answer] if n % 20 == 0 else a for n, a in enumerate(answers)], tmp_path / "a.csv"
    )
    tuned(
        "noisy", data, {"method": "stack", "stack.models": [], "data.test_share": 0, "defence.enabled": False}
    )
    rows = gradetune.suspects("models:/noisy/1", tmp_path / "suspects.csv").records()
    assert len(rows) == len(answers) and [r["probability"] for r in rows] == sorted(
        r["probability"] for r in rows
    )
    first = [row for row in rows[:36] if row["student_answer"] in planted]
    assert len(first) >= 0.8 * len(planted) and all(row["held_out_grade"] != row["grade"] for row in first)
    report = gradetune.report("noisy", tmp_path / "a.html", nssc=False)
    assert 0 < report["doubtful_share"] < 0.1 and "Doubtful grades" in (tmp_path / "a.html").read_text()
