from dataclasses import replace

import pandas as pd
import pytest

from gradetune.data.answers import Answer, Table, fingerprint, with_added
from gradetune.data.columns import to_answer
from gradetune.errors import InputError

ANSWER = Answer("Why is it so?", "Because.", "It is.", "1")


def test_a_question_is_its_id_or_else_its_wording_and_reference():
    assert replace(ANSWER, question="Why is\r\nit so? ").question_key == ANSWER.question_key
    assert replace(ANSWER, reference_answer="Other.").question_key != ANSWER.question_key
    assert replace(ANSWER, question_id="7").question_key == "7"


def test_the_fingerprint_follows_content_and_not_the_files_name():
    texts = ("question", "reference_answer", "student_answer", "grade", "question_id", "split")
    changed = [replace(ANSWER, **{name: "x"}) for name in texts] + [replace(ANSWER, other_references=("x",))]
    assert len({fingerprint([answer]) for answer in [ANSWER, *changed]}) == 8
    assert fingerprint([replace(ANSWER, origin="moved.csv, row 2")]) == fingerprint([ANSWER])


def test_added_columns_never_overwrite_the_input():
    table = Table(with_added(("coverage", "coverage_input"), ["coverage"]), [["a", "b", 1]])
    assert table.records() == [{"coverage_input_input": "a", "coverage_input": "b", "coverage": 1}]


@pytest.mark.parametrize(("cell", "text"), [(None, ""), (float("nan"), ""), (pd.NA, ""), (0, "0")])
def test_cells_of_a_data_frame(cell, text):
    answer = to_answer({"question": "Q", "reference_answer": "R", "student_answer": cell, "grade": cell}, "")
    assert (answer.student_answer, answer.grade) == (text, text or None)


def test_a_record_needs_the_three_texts():
    with pytest.raises(InputError, match="Answer 3: no student_answer"):
        to_answer({"question": "Q", "reference_answer": "R"}, "Answer 3")
