"""Each check reads a file by the rules of its platform's importer, and returns whose totals it would set."""

import csv
import re

import pytest

import gradetune
from gradetune import InputError
from gradetune.cli.app import main
from quizzes import Quiz, blackboard, canvas, canvas_new, exported, microsoft_forms, moodle, written
from reviewers import MODEL, SHEET, read, reviewed, ungraded, write

ASKED = [(SHEET[0].question, 2), (SHEET[40].question, 2)]
QUIZ = Quiz(
    ASKED,
    [
        ("ada", [("it is one", 1), ("it is two", 2)]),
        ("bo", [("it is", 2), ("it is so", None)]),
        ("cy", [("it is", 2), ("so", 1.5)]),
    ],
)


def rows_of(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))


def by_canvas(path):
    """lib/gradebook_importer.rb: the student's columns are found by their places, and end in Section."""
    header, *rows = rows_of(path)
    assert len(header) > 3 and "Student" in header[0] and "ID" in header[1]
    has_sis = re.search(r"SIS\s+User\s+ID", header[2]) and re.search(r"SIS\s+Login\s+ID", header[3])
    own = 5 if has_sis else 4 if re.search(r"SIS\s+Login\s+ID", header[2]) else 3
    assert "Section" in header[own - 1] and len(header) == own + 1
    assert not re.search("(Current|Final) (Score|Points|Grade)", header[own])
    return {next(filter(None, row[1 : own - 1])): float(row[own]) for row in rows}


def by_moodle(path):
    """Its CSV import maps one column to a user. An empty cell or a dash would erase a grade."""
    header, *rows = rows_of(path)
    assert header[0] in ("Email address", "ID number", "Username")
    assert all(len(row) == len(header) and row[0] for row in rows)
    return {row[0]: float(row[-1]) for row in rows}


def by_blackboard(path):
    """Offline work: a Username, the column's own id after a bar, and double quotes around every cell."""
    assert all(re.fullmatch(r'"([^"]|"")*"(,"([^"]|"")*")*', line) for line in path.read_text().splitlines())
    header, *rows = rows_of(path)
    assert re.fullmatch(r".+\|\d+", header[-1])
    return {row[header.index("Username")]: float(row[-1]) for row in rows}


@pytest.mark.parametrize(
    ("export", "platform", "check", "who"),
    [
        (canvas, "canvas", by_canvas, "id-{}"),
        (canvas_new, "canvas", by_canvas, "id-{}"),
        (microsoft_forms, "canvas", by_canvas, "id-{}"),  # by Student ID, since its ID numbers the responses
        (microsoft_forms, "moodle", by_moodle, "{}@example.org"),
        (blackboard, "blackboard", by_blackboard, "{}"),
    ],
)
def test_it_has_the_totals_that_are_final_and_no_others(export, platform, check, who, tmp_path, capsys):
    data, path = exported(export, QUIZ, tmp_path), tmp_path / "totals.csv"
    column = "grade.gradebook_column=Quiz 1 [Total Pts: 4 Score] |5012"
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "grade",
                MODEL,
                str(data),
                column,
                "grade.review_share=1",
                "--gradebook",
                platform,
                "-o",
                str(path),
            ]
        )
    assert check(path) == {who.format("ada"): 3, who.format("cy"): 3.5}
    assert "1 of 3 students are left out" in capsys.readouterr().err
    wide = gradetune.grade(MODEL, data, settings={"grade.wide": True, "grade.review_share": 1}).records()
    assert [row["final_total"] for row in wide] == ["3", None, "3.5"]


def test_an_export_goes_through_a_review_to_its_gradebook(tmp_path):
    gradetune.review(MODEL, exported(moodle, QUIZ, tmp_path), path := tmp_path / "review.csv")
    rows = [row | {"reviewed_grade": "1" * bool(row["grade_next"])} for row in read(path)]
    assert gradetune.review(MODEL, write(rows, path), path)["done"]
    gradetune.grade(MODEL, path, tmp_path / "totals.csv", settings={"grade.gradebook": "moodle"})
    assert by_moodle(tmp_path / "totals.csv") == {f"{name}@example.org": 2 for name in ("ada", "bo", "cy")}


def test_a_finished_review_gives_its_final_grades(tmp_path):
    path, results = reviewed(SHEET, tmp_path, email=[f"s{n % 40}@example.org" for n in range(len(SHEET))])
    totals = {}
    for row in read(path):
        totals[row["email"]] = totals.get(row["email"], 0) + int(row["final_grade"])
    gradetune.grade(MODEL, path, tmp_path / "totals.csv", settings={"grade.gradebook": "moodle"})
    assert results[-1]["by_model"] and by_moodle(tmp_path / "totals.csv") == totals
    first, *rest = read(path)
    for rows, told in (
        ([first | {"reviewed_grade": "0.5"}, *rest], "since the last round"),
        (rest, "279 of"),
    ):
        with pytest.raises(InputError, match=told):
            gradetune.grade(MODEL, write(rows, path), settings={"grade.gradebook": "moodle"})


def test_students_that_it_could_not_tell_apart_are_refused(tmp_path):
    def totals(path, platform="canvas"):
        return gradetune.grade(MODEL, path, settings={"grade.gradebook": platform})

    with pytest.raises(
        InputError, match=r"no column by which Canvas finds a student. Add one that is headed 'Canvas ID'"
    ):
        totals(ungraded(SHEET[:2], tmp_path / "a.csv"))
    assert totals(ungraded(SHEET[:2], tmp_path / "a.csv", **{"Canvas ID": [1, 2]})).columns[1] == "ID"
    with pytest.raises(InputError, match="row 3: its Username is empty"):
        totals(ungraded(SHEET[:2], tmp_path / "a.csv", username=["a", ""]), "blackboard")
    with pytest.raises(InputError, match="row 5, question 1 is a second attempt by id-ada"):
        totals(written(tmp_path / "b.csv", [*canvas(QUIZ), canvas(QUIZ)[1]]))
