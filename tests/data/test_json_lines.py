import pytest

from gradetune.config.schema import DataConfig
from gradetune.data.sources import read_corpus
from gradetune.errors import InputError


def line(answer, grade=1):
    return f'{{"prompt": "Q", "reference": "R", "answer": {answer}, "label": {grade}}}'


def read(tmp_path, *lines):
    (tmp_path / "quiz.jsonl").write_bytes("\r\n".join(lines).encode())
    return read_corpus(tmp_path / "quiz.jsonl", DataConfig()).answers


def test_values_stay_as_typed(tmp_path):
    answers = read(tmp_path, line("1.50", 0), "", line("null", 1.5), line('"a\u2028b"', "null"))
    assert [(a.student_answer, a.grade) for a in answers] == [("1.50", "0"), ("", "1.5"), ("a\u2028b", None)]
    assert answers[1].origin.endswith("quiz.jsonl, line 3")


def test_a_key_that_few_lines_have(tmp_path):
    assert [a.id for a in read(tmp_path, line(1), line('2, "id": 7'), line(3))] == ["", "7", ""]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line(1)[:-1], "not valid JSON"),
        ("[1]", "not a JSON object"),
        (line(1).replace("answer", "anwser"), "no key"),
        (line('1, "answer": 2'), "given twice"),
        (line('["a", "b"]'), "several values"),
        (line('"\\ud83d"'), "surrogates"),
    ],
)
def test_a_bad_line_is_named(bad, message, tmp_path):
    with pytest.raises(InputError, match=rf"quiz\.jsonl, line 2: .*{message}"):
        read(tmp_path, line(1), bad, line(2))
