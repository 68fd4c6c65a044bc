import json
import subprocess
import sys
from pathlib import Path

import pytest

from gradetune.cli.app import main
from quizzes import Quiz, canvas, written
from tiny import shared_model

QUIZ = "question,reference,answer,grade\nQ,ice floats,ice floats,2\nQ,ice floats,=1+1,0\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(QUIZ)
    Path("bad.csv").write_text(QUIZ + "Q,,x,1\n")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *[f"model.name={shared_model('bert')}"] * ("nssc" in line)])
        return stop.value.code, *capfd.readouterr()

    return run


@pytest.mark.parametrize("command", ["check", "tag", "grade nssc", "evaluate nssc"])
def test_json_is_one_object_and_bad_input_exits_2(command, run):
    code, output, _ = run(f"{command} a.csv --json")
    result = json.loads(output)
    assert (code, (result["splits"]["train"] if "splits" in result else result)["answers"]) == (0, 2)
    for rest, words in [
        ("bad.csv", "bad.csv, row 4"),
        ("b.csv", "no such file"),
        ("a.csv data.shet=1", "data.sheet"),
    ]:
        code, output, errors = run(f"{command} {rest}")
        assert (code, output) == (2, "") and words in errors and "Traceback" not in errors


def test_what_a_person_sees(run):
    assert "student_answer <- 'answer'" in run("check a.csv")[1]
    assert "accuracy" in run("evaluate nssc a.csv")[1]
    header, first, second = run("grade nssc a.csv")[1].splitlines()
    assert header.startswith("question,reference,answer,grade,predicted_grade,confidence,needs_review,sim")
    assert first.startswith("Q,ice floats,ice floats,2,2,,true,1.0,[DIFF0]") and ",'=1+1," in second


def test_an_exports_questions_are_shown_one_to_a_line(run):
    quiz = Quiz([("Why? " * 30, 2), ("How?", 2)], [("ann", [("light", 2), ("yeast", 1)])])
    written(Path("canvas.csv"), canvas(quiz))
    first, second = (
        line
        for line in run("check canvas.csv data.columns.reference_answer=")[1].splitlines()
        if "<-" in line
    )
    assert first.endswith("'...") and len(first) < 100 and second.endswith("How?'")


@pytest.mark.parametrize("command", ["tag", "grade nssc"])
def test_the_input_is_never_overwritten(command, run):
    Path("link.csv").symlink_to("a.csv")
    assert [run(f"{command} a.csv -o {name}")[0] for name in ("a.csv", "link.csv", "a.pdf")] == [2, 2, 2]
    assert Path("a.csv").read_text() == QUIZ


@pytest.mark.parametrize(
    ("line", "unwanted"), [("--help", "pydantic"), ("check sample", "ray"), ("tag sample", "ray")]
)
def test_light_commands_stay_light(line, unwanted):
    script = f"import sys; sys.modules.update(torch=None, {unwanted}=None); import gradetune.__main__"
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
