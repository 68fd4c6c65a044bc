import csv
import io
import random
import re

import pytest

from gradetune.config.schema import DataConfig
from gradetune.data.answers import Table
from gradetune.data.formats.delimited import open_csv, write_csv
from gradetune.data.formats.sheet import File
from gradetune.data.scale import infer_scale
from gradetune.data.sources import read_corpus
from gradetune.errors import InputError

HEADER = "question,reference_answer,student_answer,grade\n"
TYPED = ["None", "NA", "007", "1.50", "", " padded ", "=32 °F", "isn’t café", 'a, b; "c"\r\nd\te']
ROWS = [["Why?", "Because.", text, "1"] for text in TYPED]


def as_text(rows=ROWS, header=HEADER, **dialect):
    output = io.StringIO(newline="")
    csv.writer(output, **dialect).writerows([header.strip().split(","), *rows])
    return output.getvalue()


def format_csv(table, escape_formulas=True):
    output = io.StringIO(newline="")
    write_csv(output, (table.columns, *table.rows), escape_formulas)
    return output.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **columns):
        path = tmp_path / "quiz.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(path, DataConfig(columns=columns))

    return read


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("separator", ",;\t|")
def test_cells_stay_as_typed(encoding, separator, read):
    corpus = read(as_text(delimiter=separator).encode(encoding))
    assert [answer.student_answer for answer in corpus.answers] == TYPED
    assert (corpus.name, corpus.table.rows) == ("quiz", ROWS)


FORMULAS = ["F = m×a", "v = d÷t", "kg·m/s²", "N·m", "m²s", "a±b", "½mv²", "5 cm³", "±5 µm"]
WESTERN = ["crème brûlée", "perché è così", "ação", "Größe", "blåbær", "£5 or €6", "È vero", "“it’s” – à"]
WESTERN += ["¿Por qué el niño?", "as soluções", "AÇÕES", "cœur"]


@pytest.mark.parametrize("text", FORMULAS + WESTERN)
def test_windows_1252_is_read_with_a_warning(text, read, caplog):
    assert read(f"{HEADER}Q,R,{text},1".encode("cp1252")).answers[0].student_answer == text
    assert re.search(r"Windows-1252.*data\.encoding", caplog.text)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Вода испаряется при нагревании", "cp1251"),
        ("水は加熱すると蒸発します", "sjis"),
        ("水加热后会蒸发", "gbk"),
        ("물은 가열하면 증발한다", "cp949"),
        ("يتبخر الماء عند تسخينه", "cp1256"),
        ("Το νερό εξατμίζεται", "cp1253"),
        ("Ciepło przepływa przez metal", "cp1250"),
        ("Led má menší hustotu", "cp1250"),
        ("A hő a fémen át áramlik", "cp1250"),
        ("Isı metal üzerinden akar", "cp1254"),
        ("Šiluma teka per metalą", "cp1257"),
        ("It isn’t", "mac-roman"),
    ],
)
def test_one_answer_in_another_code_page_is_noticed_late_in_a_large_file(text, encoding, read):
    content = HEADER + f"Q,R,{'plain ' * 200},1\n" * 1000 + f"Q,R,{text},1"
    with pytest.raises(InputError, match=r"is not UTF-8.*data\.encoding="):
        read(content.encode(encoding))


@pytest.mark.parametrize(
    "cell",
    ["да".encode("cp1251"), "się".encode("cp1250"), b"\xc3\xa9 caf\xe9"],
)
def test_a_misread_is_never_silent(cell, read, caplog):
    read(HEADER.encode() + b"Q,R," + cell + b",1")
    assert re.search(r"Windows-1252.*data\.encoding", caplog.text)


def test_utf_8_is_not_second_guessed(read, caplog):
    assert read(f"{HEADER}Q,R,cafÃ© ÿþ,1").answers[0].student_answer == "cafÃ© ÿþ"
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_overrides_the_setting(encoding, tmp_path):
    (tmp_path / "quiz.csv").write_bytes(as_text().encode(encoding))
    assert read_corpus(tmp_path / "quiz.csv", DataConfig(encoding="cp1251")).table.rows == ROWS


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
def test_line_endings(ending, read):
    assert read(as_text(lineterminator=ending, quoting=csv.QUOTE_ALL)).table.rows == ROWS


def test_titles_empty_rows_and_repeated_headers_are_skipped_but_counted(read):
    header = HEADER.replace(",", ";")
    corpus = read(f'sep=;\nQuiz, term 1, class 4;;;\n\n{header}Q;R;"a\nb";1\n;;;\n\ufeff{header}Q;R;c;0\n')
    found = [(answer.student_answer, answer.origin.rpartition(", ")[2]) for answer in corpus.answers]
    assert found == [("a\nb", "row 5"), ("c", "row 8")]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Question, Reference Answer ,STUDENT-ANSWER,Grade,x", {}),
        ("Prompt,Model answer,Response,Points,x", {}),
        ("question,reference_answer,student_answer,grade,answer", {}),
        ("question,reference_answer,student_answer,grade,score", {}),
        ("question,answer,response,label,x", {"reference_answer": "answer"}),
        ("a,b,c,d,grade", {"question": "a", "reference_answer": "b", "student_answer": "C", "grade": "d"}),
    ],
)
def test_headers(header, columns, read):
    (a,) = read(f"{header}\nQ,R,A,1,other", **columns).answers
    assert (a.question, a.reference_answer, a.student_answer, a.grade) == ("Q", "R", "A", "1")


@pytest.mark.parametrize(("one", "other"), [("score_1", "score_2"), ("grade", "label")])
def test_two_grade_columns_are_refused_only_when_a_grade_is_needed(one, other, read):
    content = f"question,reference_answer,student_answer,{one},{other}\nQ,R,A,1,2"
    answers = read(content).answers
    assert answers[0].grade is None
    with pytest.raises(InputError, match=rf"'{one}' and '{other}'.*data\.columns\.grade="):
        infer_scale(answers, DataConfig())
    assert read(content, grade=other).answers[0].grade == "2"


@pytest.mark.parametrize(
    ("content", "place", "remedy"),
    [
        ("", " holds no answers", "header row"),
        (HEADER, " holds no answers", "one row per answer"),
        (HEADER + "Q,R,A,1\nQ,R,yes, it is,1\n", ", row 3: 5 cells", "double quotes"),
        (HEADER + "Q,R,A,1\nQ,R", ", row 3: 2 cells", "one cell per header"),
        (HEADER + 'Q,R,A,1\nQ,R,"open,1\nQ,R,B,0\n', ", row 3: not valid CSV", "quote that is not closed"),
        (HEADER + "Q,R,A,1\nQ, ,A,1\n", ", row 3: the reference answer is empty", "Give every row"),
        (
            HEADER.replace("grade", "split") + "Q,R,A,tset",
            ", row 2: 'tset' is not a split",
            "Use one of train",
        ),
        ("Q,R,A,1\n" + HEADER + "Q,R,B,1", ": the header row seems to be missing", "data.header_row="),
        ("question,reference_answer,studnet_answer\nQ,R,A", ": no column", "Did you mean 'studnet_answer'?"),
        (
            "question,reference,answer,response\nQ,R,A,B",
            ": the columns 'answer' and 'response'",
            "Rename one",
        ),
        ((HEADER + "Q,R,水蒸发了,1").encode("gbk"), " is not UTF-8", "CSV UTF-8"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
def test_bad_input_names_the_file_the_row_and_the_remedy(content, place, remedy, read):
    with pytest.raises(InputError, match=f"{re.escape('quiz.csv' + place)}.*{re.escape(remedy)}"):
        read(content)


def test_a_chosen_column_must_exist(read):
    with pytest.raises(InputError, match="no column 'mark'"):
        read(as_text(), grade="mark")


@pytest.mark.parametrize("text", ["=32 °F", "-5 degrees", "+A1", "@SUM(A1)", "\t=1+1", " =1", "-1+1"])
def test_formulas_are_escaped_in_cells_and_headers(text):
    table = Table((text,), [[text]])
    assert format_csv(table) == f"'{text}\r\n" * 2
    assert format_csv(table, escape_formulas=False) == f"{text}\r\n" * 2


def test_numbers_are_not_escaped():
    table = Table(tuple("abcdef"), [["-5", "+1.5", -0.25, True, None, "a=b"]])
    assert format_csv(table) == "a,b,c,d,e,f\r\n-5,+1.5,-0.25,true,,a=b\r\n"


def test_what_is_written_reads_back(tmp_path):
    rng = random.Random(0)
    rows = [["Q", *("".join(rng.choices("a,;|\t\"'\r\n =é\u2028", k=5)) for _ in "ab")] for _ in range(300)]
    table = Table(("question", "reference_answer", "student_answer"), rows)
    (tmp_path / "out.csv").write_bytes(format_csv(table, escape_formulas=False).encode())
    (sheet,) = open_csv(File(tmp_path / "out.csv", "out.csv"), DataConfig())
    assert Table(sheet.columns, [row for _, row in sheet.rows()]) == table
