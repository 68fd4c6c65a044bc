import datetime
import json
import random
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gradetune.api.output import TABLES, Results, check_output, write_results
from gradetune.config.schema import DataConfig
from gradetune.data import limits
from gradetune.data.sources import read_corpus
from gradetune.errors import InputError
from s3 import s3_bucket

HEADER = ("question", "reference_answer", "student_answer", "grade")
PIECES = [*"a,;|\t\"'\r\n =é水😀\u2028\x07-<&", "NA", "007", "1.10", "_x000D_", "<r>", "</r>"]


def read(path, **settings):
    return read_corpus(path, DataConfig(**settings))


def texts(path, **settings):
    return [answer.student_answer for answer in read(path, **settings).answers]


def workbook(path, **tabs):
    book = openpyxl.Workbook()
    for title, rows in tabs.items():
        tab = book.create_sheet(title)
        for row in rows:
            tab.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("suffix", TABLES)
def test_tables_round_trip(suffix, seed, tmp_path):
    rng = random.Random(seed)
    cells = ["<r>a</r>", *("".join(rng.choices(PIECES, k=rng.randint(1, 5))) for _ in range(150))]
    rows = [["Q", "R", cell, str(rng.randint(0, 9) / 2)] for cell in cells]
    write_results(Results(HEADER, rows, {}, False), tmp_path / f"a{suffix}")
    table = read(tmp_path / f"a{suffix}").table
    assert (table.columns, table.rows) == (HEADER, rows)


@pytest.mark.parametrize("orient", ["records", "columns", "split", "index", "table"])
def test_json_layouts(orient, tmp_path):
    frame = pd.DataFrame([["Q", "R", "NA", 1], ["Q", "R", "007", 0]], columns=HEADER)
    frame.to_json(tmp_path / "a.json", orient=orient, indent=1)
    assert texts(tmp_path / "a.json") == ["NA", "007"]


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [["Quiz"], [], HEADER, ["Q", "R", 7, 1.5], [None, None, 1.1, 1], ["Q", "R", "=32 °F", 0]]
    book = workbook(tmp_path / "a.xlsx", notes=[["Read me"], ["now"]], answers=rows)
    tab = book["answers"]
    tab["C4"].number_format, tab["C5"].number_format, tab["D4"].number_format = "000", "0.00", "0"
    tab.merge_cells("A4:A5")
    tab.merge_cells("B4:B5")
    book.save(tmp_path / "a.xlsx")
    found = [(a.question, a.student_answer, a.grade) for a in read(tmp_path / "a.xlsx").answers]
    assert found == [("Q", "007", "1.5"), ("Q", "1.10", "1"), ("Q", "=32 °F", "0")]


def test_an_answer_that_became_a_date_is_refused(tmp_path):
    workbook(tmp_path / "a.xlsx", a=[HEADER, ["Q", "R", datetime.datetime(2024, 1, 2), 1]])
    with pytest.raises(InputError, match=r"row 2: student_answer is stored as the date.*as text"):
        read(tmp_path / "a.xlsx")


def test_several_sheets_are_splits_or_need_a_choice(tmp_path):
    one, two = [HEADER, ["Q", "R", "A", 1]], [HEADER, ["Q", "R", "B", 0]]
    workbook(tmp_path / "a.xlsx", train=one, test=two)
    assert [answer.split for answer in read(tmp_path / "a.xlsx").answers] == ["train", "test"]
    workbook(tmp_path / "a.xlsx", may=one, june=two)
    with pytest.raises(InputError, match=r"data\.sheet"):
        read(tmp_path / "a.xlsx")
    assert texts(tmp_path / "a.xlsx", sheet="june") == ["B"]


def test_a_workbooks_entities_are_not_expanded(tmp_path):
    workbook(tmp_path / "a.xlsx", a=[HEADER, ["Q", "R", "MARK", 1]])
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            if b"MARK" in (content := old.read(name)):
                content = b'<!DOCTYPE a [<!ENTITY e "x">]>' + content.replace(b"MARK", b"&e;")
            new.writestr(name, content)
    with pytest.raises(InputError, match="EntitiesForbidden"):
        read(tmp_path / "b.xlsx")


@pytest.mark.parametrize("name", ["a.zip", "a.xlsx"])
def test_an_archive_that_expands_too_far(name, tmp_path):
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.csv", b"a" * (40 << 20))
    with pytest.raises(InputError, match="times its size"):
        read(tmp_path / name)


def test_limits_on_files_and_cells(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit is 4,096 MiB"):
        read(tmp_path / "huge.csv")
    for length in (100_001, 200_000):
        (tmp_path / "a.csv").write_text(f"reference,answer\nR,a\nR,{'a' * length}")
        with pytest.raises(InputError, match=r"row 3: .*100,000 characters"):
            read(tmp_path / "a.csv")


def test_parquet_labels_go_by_name_and_floats_as_written(tmp_path):
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["correct", "incorrect"]}}}}
    table = pa.table({"reference": ["R"], "answer": pa.array([1.1], pa.float32()), "label": [0]})
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / "a.parquet"
    )
    (answer,) = read(tmp_path / "a.parquet").answers
    assert (answer.student_answer, answer.grade) == ("1.1", "correct")


def test_a_hub_repository_of_csv_keeps_its_text(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train.csv").write_text("question,reference,answer\nQ,R,NA\nQ,R,007\nQ,R,1.10\n")
    assert texts(tmp_path) == ["NA", "007", "1.10"]


def test_a_zip_of_splits(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("quiz/quiz_test.csv", "reference,answer\nR,B")
        archive.writestr("quiz/train.jsonl", '{"reference": "R", "answer": "A"}')
    found = [(a.split, a.student_answer) for a in read(tmp_path / "a.zip").answers]
    assert found == [("train", "A"), ("test", "B")]


def test_a_named_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes("reference,answer\nR,вода".encode("cp1251"))
    assert texts(tmp_path / "a.csv", encoding="cp1251") == ["вода"]


def test_s3_files_and_folders():
    with s3_bucket() as prefix:
        file = prefix.replace("?", "/train.parquet?")
        check_output(file, "sample")
        write_results(Results(HEADER, [["Q", "R", "007", "1"]], {}, True), file)
        assert texts(file) == texts(prefix) == ["007"]
        with pytest.raises(InputError, match="is the input"):
            check_output(file, prefix)
        with pytest.raises(InputError, match="no such file"):
            read(prefix.replace("?", "/absent.csv?"))
