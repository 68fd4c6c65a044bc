"""Files whose headers say something other than their cells, and whether the advice on them works."""

import datetime
import re
import shlex
from collections import Counter

import pytest
from openpyxl import Workbook

import gradetune
from gradetune import InputError
from gradetune.cli.options import configuration
from gradetune.config.schema import DataConfig
from gradetune.data.sources import read_corpus
from quizzes import written

RUST, TIDES = "Why does iron rust in rain?", "What causes the tides?"
KEY = [
    ["question", "reference_answer", "max_grade"],
    [RUST, "It reacts with oxygen.", 2],
    [TIDES, "The Moon.", 2],
]
SAID = [
    ("it oxidises", 2, "the moon pulls", 2),
    ("it gets wet", 1, "gravity", 1),
    ("it is old", 0, "wind", 0),
]
LONG = [[*KEY[1 + n][:2], *row[2 * n : 2 * n + 2]] for n in (0, 1) for row in SAID]
HEADER = ["question", "reference_answer", "student_answer", "grade"]
GRADES = {"0": 2, "1": 2, "2": 2}


@pytest.fixture
def file(tmp_path):
    return lambda rows, name="quiz.csv": written(tmp_path / name, rows)


def counts(path, *words):
    [split] = gradetune.check(path, **configuration(list(words)))["splits"].values()
    return split["answers"], split["questions"], split["grades"]


def advice(path, *words):
    """The settings that its refusal names, as a shell would pass them on."""
    with pytest.raises(InputError) as refusal:
        counts(path, *words)
    named = re.findall(r"'data\.[\w.]+=[^']*'|data\.[\w.]+=[^\s,]*", str(refusal.value))
    return [shlex.split(one)[0].rstrip(".") for one in named]


def test_an_id_for_each_answer_is_no_questions_id(file):
    path = file([["q_id", *HEADER], *([f"A{n}", *row] for n, row in enumerate(LONG))])
    assert counts(path) == (6, 2, GRADES)
    assert counts(path, "data.columns.question_id=q_id")[1] == 6
    twins = file([["q_id", *HEADER], *([name, *row] for name in "AB" for row in LONG[:3])])
    assert counts(twins)[1] == 2  # two questions may share their texts


def test_a_maximum_that_varies_within_a_question_is_refused_and_both_remedies_work(file):
    path = file([[*HEADER, "max_score"], *([*row, row[-1] + 1] for row in LONG)])
    ignore, insist = advice(path)
    assert counts(path, ignore) == (6, 2, GRADES)
    assert set(counts(path, insist)[2]) == {"0%", "50%", "66.6667%"}


def google(maxima):
    header = ["Timestamp", *(f"{q}{end}" for q in (RUST, TIDES) for end in ("", " [Score]", " [Feedback]"))]

    def block(text, points, most):
        return [text, f"{points if most else '--'} / {most}", ""]

    return [header, *(["noon", *block(*row[:2], maxima[0]), *block(*row[2:], maxima[1])] for row in SAID)]


def test_questions_worth_no_points_are_named_and_read_once_they_are_listed(file, caplog):
    key = f"data.questions={file(KEY, 'key.csv')}"
    assert counts(path := file(google((2, 0))))[:2] == (3, 1)
    assert f"worth 0 points: '{TIDES}'" in caplog.text
    assert counts(path, key) == (6, 2, {"0": 1, "1": 1, "2": 1})
    with pytest.raises(InputError, match=r"worth 0 points: 'Why does iron.*'What causes.*data.questions="):
        counts(path := file(google((0, 0))))
    assert counts(path, key) == (6, 2, {})


def test_a_question_with_0_for_everyone_is_ungraded_unless_a_setting_says_otherwise(file, caplog):
    header = ["name", f"7: {RUST}", "2.0", f"8: {TIDES}", "2.0", "n correct", "n incorrect"]
    path = file([header, *(["A", *row[:3], "0.0", 0, 0] for row in SAID)])
    assert counts(path) == (6, 2, {"0": 1, "1": 1, "2": 1})
    [setting] = re.findall(rf"zeros of '{re.escape(TIDES)}'.*say (\S+)\.", caplog.text)
    assert counts(path, setting)[2] == {"0": 4, "1": 1, "2": 1}


def test_scores_that_share_a_level_in_training_are_not_said_to_be_only_in_the_test(file):
    rows = [[*KEY[1][:2], f"answer {n}", n // 2, "train"] for n in range(30)]

    def warned(score):
        path = file([[*HEADER, "split"], *rows, [*KEY[1][:2], "late", score, "test"]])
        return [
            one["count"] for one in gradetune.check(path)["warnings"] if one["kind"] == "grades_only_in_test"
        ]

    assert (warned(1), warned(18)) == ([], [1])


def gradescope(*more):
    header = [
        "Name",
        "Status",
        *(f"Question {n} {h}" for n in (1, 2, 3) for h in ("Response", "Score", "Weight")),
    ]
    return [header, *(["A", "Graded", *row[:2], 2, *row[2:], 2, "{}", 5, 5] for row in SAID), *more]


def test_gradescopes_short_rows_and_questions_without_text(file, caplog):
    assert counts(file(gradescope(["B", "Missing"]))) == (6, 2, GRADES)
    assert "no field for text: '3'" in caplog.text
    with pytest.raises(InputError, match="2 cells under 11 headers"):
        counts(file(gradescope(["B", "Graded"])))


def microsoft():
    header = [
        "Completion time",
        *(f"{a}{q}" for q in (RUST, TIDES) for a in ("", "Points - ", "Feedback - ")),
    ]
    return [header, *(["noon", *row[:2], "", *row[2:], ""] for row in SAID)]


@pytest.mark.parametrize("rows", [microsoft(), google((2, 2))], ids=["microsoft", "google"])
@pytest.mark.parametrize("order", ["0132465", "0142536", "0654321", "2536014"])
def test_columns_that_name_their_question_may_stand_anywhere(file, rows, order):
    def read(own):
        answers = read_corpus(file(own), DataConfig()).answers
        return sorted((a.question, a.student_answer, float(a.grade)) for a in answers)

    assert read([[row[int(n)] for n in order] for row in rows]) == sorted((q, t, g) for q, _, t, g in LONG)


@pytest.mark.parametrize("third", [[['{"ImportId":"_recordId"}', '{"ImportId":"QID1_TEXT"}']], []])
def test_a_surveys_further_header_rows_are_no_answers(file, third):
    path = file([["ResponseId", "Q1"], ["Response ID", RUST], *third, *(["R_1", row[0]] for row in SAID)])
    config = DataConfig(columns={"reference_answer": "", "student_answer": "Q1"})
    found = [(a.question, a.student_answer) for a in read_corpus(path, config).answers]
    assert found == [(RUST, row[0]) for row in SAID]


def test_a_form_without_a_score_is_read_and_any_other_table_with_a_timestamp_is_not(file):
    assert counts(file([["Timestamp", RUST, TIDES], *(["noon", *row[::2]] for row in SAID)])) == (6, 2, {})
    with pytest.raises(InputError, match="no column"):
        counts(file([["Timestamp", "Frage", "Antwort"], ["noon", RUST, "nass"]]))


def test_a_date_matters_only_in_a_question_that_is_read(file, tmp_path):
    book = Workbook()
    for number, row in enumerate(microsoft()):
        book.active.append([*row[:4], datetime.date(2026, 3, 2) if number else row[4], *row[5:]])
    for cell in book.active["E"]:
        cell.number_format = "d/m/yy"
    book.save(path := tmp_path / "quiz.xlsx")
    assert advice(path) == ["data.questions=FILE"]
    assert counts(path, f"data.questions={file(KEY[:2], 'key.csv')}")[:2] == (3, 1)


def test_answers_questions_and_references_in_three_files(file, tmp_path):
    file([["question_id", "answer_text", "grade"], *([1 + n // 3, *row[2:]] for n, row in enumerate(LONG))])
    file([["question_id", "question_text"], [1, RUST], [2, TIDES]], "questions.csv")
    file(
        [["question_id", "refans_text"], [1, "Oxygen."], [1, "Water."], [2, "Moon."]], "reference_answers.csv"
    )
    found = Counter((a.question, a.references) for a in read_corpus(tmp_path, DataConfig()).answers)
    assert found == {(RUST, ("Oxygen.", "Water.")): 3, (TIDES, ("Moon.",)): 3}


@pytest.mark.parametrize("column", [2, 3])
def test_a_bare_carriage_return_is_named_with_its_line(tmp_path, column):
    lines = [[*map(str, row)] for row in (HEADER, *LONG)]
    lines[2][column] += "\r x"
    (path := tmp_path / "quiz.csv").write_bytes("\n".join(map(",".join, lines)).encode())
    with pytest.raises(InputError, match=r"carriage return .* line 3"):
        counts(path)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("żelazo może rdzewieć", "cp1250"), ("śnieg był", "cp1250"), ("demir ıslanır", "cp1254")],
)
def test_another_code_page_is_refused_and_read_once_it_is_named(tmp_path, text, encoding):
    path = written(tmp_path / "quiz.csv", [HEADER, [*KEY[1][:2], text, 1]], encoding)
    assert advice(path)[0].startswith("data.encoding=")
    assert read_corpus(path, DataConfig(encoding=encoding)).answers[0].student_answer == text


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        (["score_1", "score_2"], lambda row: [row[3], row[3]]),
        (["grade", "split"], lambda row: [row[3], "learn"]),
    ],
    ids=["raters", "split"],
)
def test_the_last_setting_that_a_refusal_spells_out_makes_the_file_readable(file, header, cells):
    path = file([[*HEADER[:3], *header], *([*row[:3], *cells(row)] for row in LONG)])
    assert counts(path, advice(path)[-1]) == (6, 2, GRADES)
