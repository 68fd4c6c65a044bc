import pytest

from gradetune.config.schema import DataConfig
from gradetune.data import sources
from gradetune.errors import InputError

HEADER = "question,reference_answer,student_answer"
CSV = f"{HEADER}\nQ,R,A\n"


@pytest.fixture(autouse=True)
def empty_folder_and_no_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "read_hub", lambda source, _: pytest.fail(f"{source} went to the hub"))


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def read(source):
    return sources.read_corpus(source, DataConfig())


def test_a_file_is_train_unless_it_has_a_split_column(tmp_path):
    write(tmp_path, {"test.csv": CSV, "~draft.csv": f"{HEADER},Split\nQ,R,A,Test-UQ\nQ,R,B,dev"})
    assert [answer.split for answer in read("test.csv").answers] == ["train"]
    assert [answer.split for answer in read("~draft.csv").answers] == ["test_uq", "validation"]


def test_a_folder_of_split_files_among_other_things(tmp_path):
    clutter = dict.fromkeys(["~$train.csv", "._train.csv", "notes/pom.xml", "old/train.parquet"], "junk")
    write(tmp_path / "beetle", {"test.csv": f"note,{HEADER}\nhi,Q,R,B", "Training.csv": CSV} | clutter)
    corpus = read("beetle")
    assert [(a.split, a.student_answer) for a in corpus.answers] == [("train", "A"), ("test", "B")]
    assert corpus.table.columns == (*HEADER.split(","), "note", "split")
    assert corpus.table.rows == [["Q", "R", "A", "", "train"], ["Q", "R", "B", "hi", "test"]]


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({}, "sampel", "no such file or folder. Did you mean 'sample'"),
        ({}, "", "no such file or folder"),
        ({}, "data/answers.csv", "no such file or folder"),
        ({"data/answers.csv": CSV}, "data/answers", "Did you mean 'data/answers.csv'"),
        ({"a.xlsx": ""}, "a.xlsx", "Save it as CSV"),
        ({"d/notes.txt": ""}, "d", "no CSV files such as train.csv"),
        ({"d/train.csv": CSV, "d/more.csv": CSV}, "d", "'more' is not a split"),
        ({"d/train.csv": CSV, "d/train.tsv": CSV}, "d", "both the split train"),
        ({"d/test.csv": f"{HEADER},split\nQ,R,A,train"}, "d", "row 2: its split column says train"),
    ],
)
def test_refusals(files, source, message, tmp_path):
    write(tmp_path, files)
    with pytest.raises(InputError, match=message):
        read(source)


@pytest.mark.parametrize(("source", "asked"), [("SciEntsBank", "scientsbank"), ("owner/set", "owner/set")])
def test_other_names_go_to_the_hub(source, asked, monkeypatch):
    def hub(name, _):
        return [sources.Sheet(name, tuple(HEADER.split(",")), lambda: iter([("row 1", ["Q", "R", name])]))]

    monkeypatch.setattr(sources, "read_hub", hub)
    assert read(source).answers[0].student_answer == asked
