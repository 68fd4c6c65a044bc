"""`gradetune review`, with its file treated as people treat files."""

import random
from dataclasses import replace

import pandas as pd
import pytest
from openpyxl import load_workbook
from openpyxl.comments import Comment

import gradetune
from graders import saved
from gradetune import InputError
from gradetune.cli.app import main
from gradetune.config.schema import DataConfig
from gradetune.data.sources import read_corpus
from gradetune.reviewing.state import RowState, SheetState, read_state
from gradetune.updating.new_answers import NewAnswers
from gradetune.updating.parent import Parent
from quizzes import PLATFORMS, Quiz, exported, written
from reviewers import MODEL, SHEET, quiz, read, reviewed, ungraded, write

TRUTH = {answer.id: answer.grade for answer in SHEET}


@pytest.fixture(scope="module")
def finished(registry, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(registry))
        path, results = reviewed(SHEET, tmp_path_factory.mktemp("done"))
    return read(path), results


@pytest.fixture
def begun(tmp_path):
    gradetune.review(MODEL, ungraded(SHEET[:120], tmp_path / "sheet.csv"), path := tmp_path / "review.csv")
    return path


def again(rows, path, **settings):
    return gradetune.review(MODEL, write(rows, path), path, settings=settings), read(path)


def learnt(rows, tmp_path):
    config = DataConfig(test_share=0)
    new = NewAnswers.of(read_corpus(write(rows, tmp_path / "given.csv"), config), Parent.of(MODEL), config)
    assert not new.fair
    return {(a.question_id, a.student_answer, a.grade) for a in new.reviewed}


def test_every_row_ends_with_a_final_grade_and_the_claim_is_true(finished):
    rows, results = finished
    assert [row["id"] for row in rows] == [*TRUTH] and not any(row["grade_next"] for row in rows)
    right = {
        by: [row["final_grade"] == TRUTH[row["id"]] for row in rows if row["graded_by"] == by]
        for by in ("person", "model")
    }
    last = results[-1]
    assert (len(right["person"]), len(right["model"])) == (last["by_person"], last["by_model"])
    assert (
        all(right["person"]) and last["by_person"] + last["by_model"] == len(rows) and last["by_model"] > 60
    )
    assert sum(right["model"]) / last["by_model"] >= last["accuracy_at_least"] >= 0.9
    assert all(one["accuracy_at_least"] is None and one["left"] for one in results[:-1])


def test_sorting_the_file_changes_nothing(finished, tmp_path):
    path, results = reviewed(SHEET, tmp_path, lambda rows: random.Random(0).sample(rows, len(rows)))
    assert [one | {"output": ""} for one in results] == [one | {"output": ""} for one in finished[1]]
    assert sorted(read(path), key=lambda row: int(row["id"][1:])) == finished[0]


def test_an_update_learns_only_the_persons_grades_also_where_the_models_were_copied(finished, tmp_path):
    rows = [row | {"grade": row["final_grade"] * (row["graded_by"] == "model")} for row in finished[0]]
    typed = next(row for row in rows if row["graded_by"] == "model")
    typed["final_grade"] = str((int(typed["final_grade"]) + 1) % 3)
    expected = {
        (r["question_id"], r["student_answer"], r["final_grade"])
        for r in rows
        if r["reviewed_grade"] or r is typed
    }
    found = learnt(rows, tmp_path)
    assert (typed["question_id"], typed["student_answer"], typed["final_grade"]) in found
    assert found <= expected and len(found) > 0.9 * len(expected)  # the rest it has learnt before
    assert gradetune.update(MODEL, tmp_path / "given.csv")["answers"]["learnt"] == len(found)


def test_one_grade_settles_copies_unless_people_disagree_and_may_be_typed_as_the_final_one(tmp_path):
    answers = [*SHEET[:60], *(replace(SHEET[0], id=f"copy{n}") for n in range(3))]
    gradetune.review(MODEL, ungraded(answers, tmp_path / "sheet.csv"), path := tmp_path / "review.csv")
    rows = read(path)
    rows[-1]["final_grade"] = "1,5"
    result, rows = again(rows, path)
    assert [(r["final_grade"], r["graded_by"]) for r in (rows[0], *rows[-3:])] == [("1.5", "person")] * 4
    assert (result["by_person"], result["copies"], rows[-1]["reviewed_grade"]) == (4, 3, "1,5")
    rows[0]["reviewed_grade"] = "0"
    assert [r["final_grade"] for r in again(rows, path)[1][-3:]] == ["", "", "1.5"]
    rows[1] |= {"reviewed_grade": "1", "final_grade": "2"}
    with pytest.raises(InputError, match="row 3: the grades 1 and 2 were typed"):
        again(rows, path)


def test_an_edited_answer_loses_the_models_grade_and_found_errors_lower_the_claim(finished, tmp_path):
    rows = [dict(row) for row in finished[0]]
    by_model = [row for row in rows if row["graded_by"] == "model"]
    by_model[0]["student_answer"] = "something else"
    result, after = again(rows, tmp_path / "review.csv")
    assert [(r["id"], r["grade_next"]) for r in after if r["grade_next"]] == [
        (by_model[0]["id"], "its text has changed")
    ]
    for row in by_model[: len(by_model) // 3]:
        row["reviewed_grade"] = str((int(row["final_grade"]) + 1) % 3)
    result, after = again(rows, tmp_path / "other.csv")
    assert not result["done"] and not any(row["graded_by"] == "model" for row in after)


def shifted(rows):
    return [
        row | {"review_state": other["review_state"]} for row, other in zip(rows, rows[::-1], strict=True)
    ]


@pytest.mark.parametrize(
    ("harm", "told"),
    [
        (lambda rows: rows[1:], "has 119 of the review's 120 rows"),
        (lambda rows: [*rows, rows[0]], "row 122 stands twice"),
        (lambda rows: [*rows, rows[0] | {"review_state": ""}], "row 122: its review_state is empty"),
        (lambda rows: [rows[0] | {"review_state": rows[0]["review_state"][:-8]}, *rows[1:]], "is damaged"),
        (shifted, "only some columns were sorted"),
    ],
)
def test_a_harmed_file_is_refused_and_the_advice_keeps_the_grades(begun, tmp_path, harm, told):
    rows = harm([row | {"reviewed_grade": TRUTH[row["id"]] * bool(row["grade_next"])} for row in read(begun)])
    with pytest.raises(InputError, match=f"{told}.*delete the column review_state"):
        again(rows, begun)
    write([{name: cell for name, cell in row.items() if name != "review_state"} for row in rows], begun)
    gradetune.review(MODEL, begun, tmp_path / "anew.csv")
    assert [row["reviewed_grade"] for row in read(tmp_path / "anew.csv")] == [
        row["reviewed_grade"] for row in rows
    ]


def test_a_persons_work_is_never_written_over(begun, tmp_path):
    with pytest.raises(InputError, match="is the input"):
        gradetune.review(MODEL, tmp_path / "sheet.csv", tmp_path / "sheet.csv")
    rows = read(begun)
    rows[0]["reviewed_grade"] = rows[1]["final_grade"] = "1"
    with pytest.raises(InputError, match=r"holds 2 grades that would be lost.*give that file as DATA"):
        gradetune.review(MODEL, tmp_path / "sheet.csv", write(rows, begun))
    assert (
        gradetune.review(
            MODEL, write(rows, tmp_path / "mailed.csv", separator=";", encoding="utf-16"), begun
        )["by_person"]
        == 2
    )
    gradetune.review(MODEL, begun, path := tmp_path / "review.xlsx")
    book = load_workbook(path)
    book.active["A2"].comment = Comment("Ask her.", "teacher")
    book.save(path)
    with pytest.raises(InputError, match="has comments or tabs"):
        gradetune.review(MODEL, path, path)
    book.active["A2"].comment, book["grades"].title = None, "notes"
    book.save(path)
    with pytest.raises(InputError, match="has comments or tabs"):
        gradetune.review(MODEL, path, path)


def test_no_edit_of_a_finished_file_is_lost_to_an_older_copy(finished, tmp_path):
    older, path = write(finished[0], tmp_path / "older.csv"), tmp_path / "review.csv"
    for by, column in (("model", "final_grade"), ("model", "grade"), ("person", "reviewed_grade")):
        rows = [dict(row) for row in finished[0]]
        next(row for row in rows if row["graded_by"] == by)[column] = "0.5"
        with pytest.raises(InputError, match="holds 1 grades that would be lost"):
            gradetune.review(MODEL, older, write(rows, path))
        assert [row["reviewed_grade"] for row in again(rows, path)[1]].count("0.5") == 1


def test_the_models_grades_never_become_a_persons_when_a_review_opens_or_starts_again(finished, tmp_path):
    rows, path = [row | {"grade": row["final_grade"]} for row in finished[0]], tmp_path / "review.csv"
    first, reopened = again(rows, path, **{"grade.target_accuracy": 0.999})
    assert not first["done"] and again(reopened, path)[0] == first
    stateless = [{name: cell for name, cell in row.items() if name != "review_state"} for row in rows]
    assert learnt(stateless, tmp_path) == learnt(rows, tmp_path)
    result = gradetune.review(MODEL, write(stateless, path), anew := tmp_path / "anew.csv")
    assert result["by_person"] == first["by_person"] and [*read(anew)[0]] == [*rows[0]]


def test_the_file_remembers_its_target_and_its_tolerance(tmp_path):
    poor = quiz(range(6), 40, 2, noise=0.3)
    path, results = reviewed(poor, tmp_path, settings={"grade.target_accuracy": 0.7, "grade.tolerance": 1})
    assert results[-1]["by_model"] and results[-1]["accuracy_at_least"] == 0.7
    with pytest.raises(InputError, match="tolerance was 1 when"):
        again(read(path), path, **{"grade.tolerance": 2})


def test_a_workbook_is_a_form_in_which_text_stays_text(tmp_path, capsys):
    texts = ["=1+1", "007", "-x", "'=a"]
    answers = [*(replace(SHEET[0], student_answer=text) for text in texts), *SHEET[:120]]
    main_ = [
        "review",
        MODEL,
        str(ungraded(answers, tmp_path / "sheet.csv")),
        "-o",
        str(path := tmp_path / "review.xlsx"),
    ]
    with pytest.raises(SystemExit, match="0"):
        main(main_)
    assert "Round 1 of at most 7: grade" in capsys.readouterr().out
    book = load_workbook(path)
    tab, place = book.active, {cell.value: cell.column_letter for cell in book.active[1]}
    due = [cell.row for cell in tab[place["grade_next"]][1:] if cell.value]
    assert due == [row for row in range(2, 126) if not tab.row_dimensions[row].hidden]
    assert sorted(tab[f"{place['review_order']}{row}"].value for row in due) == [*range(1, len(due) + 1)]
    assert tab.freeze_panes == "A2" and tab[f"{place['student_answer']}2"].alignment.wrap_text
    assert tab.auto_filter.filterColumn[0].filters.filter == ["teaches the grader"]
    assert tab.column_dimensions[place["review_state"]].hidden
    [rule] = tab.data_validations.dataValidation
    assert all(f"{place['reviewed_grade']}{row}" in rule.sqref for row in due)
    assert [cell.value for cell in book["grades"][rule.formula1.partition("!")[2]][0]] == [0, 1, 2]
    for row in due:
        tab[f"{place['reviewed_grade']}{row}"] = 1
    book.save(path)
    assert gradetune.review(MODEL, path, path)["round"] == 2
    cells = load_workbook(path).active[place["student_answer"]][1:5]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in texts]
    gradetune.review(MODEL, path, tmp_path / "a.csv")
    gradetune.review(MODEL, tmp_path / "a.csv", tmp_path / "b.jsonl")
    assert [*pd.read_json(tmp_path / "b.jsonl", lines=True)["student_answer"][:3]] == texts[:3]


def test_a_graded_file_shows_no_grade_of_the_model_and_keeps_those_typed_over(tmp_path):
    rows = gradetune.grade(
        MODEL, ungraded(SHEET[:40], tmp_path / "sheet.csv"), settings={"grade.probabilities": True}
    ).records()
    rows[3]["predicted_grade"] = typed = str((int(rows[3]["predicted_grade"]) + 1) % 3)
    gradetune.review(MODEL, write(rows, tmp_path / "graded.csv"), path := tmp_path / "review.csv")
    assert [*read(path)[0]][7:] == [
        "grade_next",
        "reviewed_grade",
        "final_grade",
        "graded_by",
        "review_order",
        "review_state",
    ]
    assert [(n, row["final_grade"]) for n, row in enumerate(read(path)) if row["final_grade"]] == [(3, typed)]


def test_the_file_needs_no_other_and_takes_the_first_rounds_settings_again(tmp_path):
    new = [a for a in SHEET if a.question_id == "physics-6"]
    questions = written(
        tmp_path / "questions.csv",
        [
            ["question_id", "question", "reference_answer"],
            *(["physics-6", new[0].question, text] for text in (new[0].reference_answer, "Or so.")),
        ],
    )
    rows = [
        ["Term 2"],
        ["question_id", "text"],
        *([a.question_id, a.student_answer] for a in (*new, SHEET[0])),
    ]
    settings = {
        "data.questions": str(questions),
        "data.header_row": 2,
        "data.columns.student_answer": "text",
        "data.separator": ";",
    }
    data, path = written(tmp_path / "sheet.csv", rows[:-1], separator=";"), tmp_path / "review.csv"
    first = gradetune.review(MODEL, data, path, settings=settings)
    assert (read(path)[0]["reference_answer"], read(path)[0]["reference_2"]) == (
        new[0].reference_answer,
        "Or so.",
    )
    assert gradetune.review(MODEL, path, path, settings=settings) == first
    assert gradetune.review(MODEL, path, path, settings={"data.columns.student_answer": "text"}) == first
    gradetune.review(
        MODEL, written(data, [rows[1], rows[-1]]), path, settings={"data.columns.student_answer": "text"}
    )
    assert read(path)[0]["question"] == SHEET[0].question  # from the grader


@pytest.mark.parametrize("platform", PLATFORMS, ids=lambda platform: platform.__name__)
def test_an_export_is_reviewed_answer_by_answer(platform, tmp_path):
    own = Quiz([("Why does ice float?", 2)], [(f"pupil{n}", [(f"it is light {n}", None)]) for n in range(3)])
    asked = [["question_id", "question", "reference_answer"], ["1.1", "Why does ice float?", "It is light."]]
    settings, path = {"data.questions": str(written(tmp_path / "asked.csv", asked))}, tmp_path / "review.csv"
    result = gradetune.review(MODEL, exported(platform, own, tmp_path), path, settings=settings)
    assert result["to_grade"] == 3
    result, rows = again([row | {"reviewed_grade": "2"} for row in read(path)], path, **settings)
    assert result["done"] and result["accuracy_at_least"] is None
    assert [(row["student_answer"], row["final_grade"]) for row in rows] == [
        (f"it is light {n}", "2") for n in range(3)
    ]


def test_untrained_nssc_and_named_grades_are_reviewed_too(tmp_path):
    from tiny import shared_model

    settings = {"model.name": str(shared_model("bert")), "data.levels": ["poor", "good"]}
    answers = [replace(a, grade="Good " if n else None) for n, a in enumerate(SHEET[:3])]
    result = gradetune.review(
        "nssc", saved(answers, tmp_path / "sheet.csv"), path := tmp_path / "review.csv", settings=settings
    )
    assert result["to_grade"] == 1 and [row["final_grade"] for row in read(path)] == ["", "good", "good"]
    with pytest.raises(InputError, match="another scale"):
        gradetune.review(MODEL, write([row | {"grade": ""} for row in read(path)], path), path)


def test_a_state_of_format_1_opens_and_a_later_one_is_refused():
    cell = "v1:eJyLjjbXMTQy0LHUMdADYQMdIx3DWB1jHVOdaAM9I1OgkLlprE5JUWmqj"
    cell += "pKSjlJRYl5Kfq5CYmlKZomSjiFcIi0xpxiiQikWAGCRFbc="
    sheet = SheetState(7, 120, 9, 0.9, 0.0, 2, 1)
    assert read_state(cell, "") == RowState(
        sheet, 3, 5, (0.25, 0.75), True, "", "random audit", 1, True, "", False
    )
    with pytest.raises(InputError, match="Upgrade gradetune"):
        read_state("v2:x", "row 2")
