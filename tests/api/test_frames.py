"""A DataFrame or a Dataset gives what its file gives."""

import inspect

import datasets
import numpy as np
import pandas as pd
import pytest

import gradetune
from graders import UNDEFENDED, saved, trained, world
from gradetune import Grader, InputError
from studies import study_named

CHEAP = {"method": "stack", "stack.models": []} | UNDEFENDED
KINDS = {"DataFrame": lambda frame: frame, "Dataset": datasets.Dataset.from_pandas}


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADETUNE_HOME", str(folder / "home"))
        trained("quiz", saved(world(), folder / "answers.csv"), CHEAP)
    return folder


@pytest.fixture
def home(quiz, monkeypatch):
    monkeypatch.setenv("GRADETUNE_HOME", str(quiz / "home"))


@pytest.fixture
def file(tmp_path):
    return saved(world(seed=1), tmp_path / "answers.csv")


def test_every_function_with_data_takes_one():
    functions = [f for name in gradetune.__all__ if inspect.isfunction(f := getattr(gradetune, name))]
    with_data = [function for function in functions if "data" in inspect.signature(function).parameters]
    assert len(with_data) == 16
    for function in with_data:
        needed = [p.name for p in inspect.signature(function).parameters.values() if p.default is p.empty]
        with pytest.raises(InputError, match=r"data is a list\. Give a path, a pandas DataFrame"):
            function(**dict.fromkeys(needed, "x") | {"data": [{"student_answer": "ice"}]})


@pytest.mark.parametrize("kind", KINDS)
def test_tables_come_back_as_data_frames_with_the_files_rows(kind, file, tmp_path):
    data = KINDS[kind](pd.read_csv(file))
    for call in (gradetune.tag, gradetune.split, lambda own: gradetune.grade("models:/quiz/1", own)):
        assert call(data).to_dict("records") == call(file).records()
    assert Grader.load("models:/quiz/1").grade(data) == Grader.load("models:/quiz/1").grade(pd.read_csv(file))
    outputs = [
        gradetune.grade_file("models:/quiz/1", own, tmp_path / f"{n}.csv")
        for n, own in enumerate((data, file))
    ]
    assert (tmp_path / "0.csv").read_bytes() == (tmp_path / "1.csv").read_bytes() and outputs[0][
        "answers"
    ] == 120


@pytest.mark.parametrize("kind", KINDS)
def test_results_are_those_of_the_file(kind, file, tmp_path):
    data, predictions = KINDS[kind](pd.read_csv(file)), tmp_path / "always.csv"
    pd.read_csv(file).assign(predicted_grade="correct").to_csv(predictions, index=False)
    for key, call in [
        ("fingerprint", gradetune.check),
        ("splits", lambda own: gradetune.evaluate("models:/quiz/1", own, probes=False, by="question_id")),
        ("rows", lambda own: gradetune.promote("quiz", 1, data=own, dry_run=True)),
        (
            "held_out",
            lambda own: gradetune.report("quiz", tmp_path / "a.html", version=1, data=own, nssc=False),
        ),
        ("tasks", lambda own: gradetune.plan(data=own, minutes=5)),
    ]:
        assert call(data)[key] == call(file)[key], key
    differing = gradetune.compare("models:/quiz/1", predictions, data)["differing"]
    assert isinstance(differing, pd.DataFrame) and len(differing) == 80
    assert (
        gradetune.update("models:/quiz/1", data)["answers"]
        == gradetune.update("models:/quiz/1", file)["answers"]
    )


def test_a_frame_keeps_its_index_its_types_and_its_own_cells(tmp_path):
    frame = pd.DataFrame(
        {
            "question_id": [7, 7, None, 8],
            "reference_answer": pd.Categorical(["It is 3", "It is 3", None, "Ice"]),
            "student_answer": [3.0, np.nan, np.nan, 2.5],
            "grade": np.array([1.1, 0, np.nan, 1.1], np.float32),
            "coverage": ["mine", "own", None, "column"],
        },
        index=[30, 10, 20, 10],
    )
    before, tagged = frame.copy(), gradetune.tag(frame)
    pd.testing.assert_frame_equal(frame, before)
    kept = frame.iloc[[0, 1, 3]].rename(columns={"coverage": "coverage_input"})
    pd.testing.assert_frame_equal(tagged.iloc[:, :5], kept)
    assert tagged.similarity.tolist() == pytest.approx([1 / 3, 0, 0], abs=1e-6)
    assert gradetune.check(frame)["scale"] == ["0", "1.1"]
    indexed = gradetune.split(
        pd.read_csv(saved(world(), tmp_path / "a.csv")).set_index(["question_id", "id"])
    )
    assert indexed.study_split.tolist() == [
        row["study_split"] for row in gradetune.split(tmp_path / "a.csv").records()
    ]
    assert indexed.index.names == ["question_id", "id"] and "id" not in indexed
    with pytest.raises(InputError, match="<DataFrame>, index 10: the reference answer is empty"):
        gradetune.check(frame.assign(reference_answer=["Ice", None, None, "Ice"]))


def test_a_data_sets_splits_and_class_names_are_read(file):
    frame = pd.read_csv(file)
    labels = datasets.ClassLabel(names=["correct", "incorrect", "contradictory"])
    parts = {
        name: datasets.Dataset.from_pandas(part.drop(columns="split"), preserve_index=False).cast_column(
            "grade", labels
        )
        for name, part in frame.groupby("split")
    }
    assert gradetune.check(datasets.DatasetDict(parts))["splits"] == gradetune.check(file)["splits"]
    assert gradetune.tag(parts["test"].select([2, 0])).grade.tolist() == frame.grade[[8, 6]].tolist()


@pytest.mark.usefixtures("local_ray")
@pytest.mark.slow
def test_a_study_on_a_frame_resumes_without_it(file):
    outcome = gradetune.tune(data=pd.read_csv(file), settings=CHEAP)
    assert outcome["name"] == "answers" and outcome["metrics"]["test"]["accuracy"] > 0.9
    assert study_named("answers").description.data_fingerprint
    for again in ({}, {"data": file}, {"data": pd.read_csv(file)}):
        assert gradetune.tune(name="answers", resume=True, **again)["version"] == 1
