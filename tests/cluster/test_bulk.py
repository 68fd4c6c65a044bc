import csv
import json
import subprocess
import sys
from itertools import cycle

import pytest

import gradetune
from gradetune.grader.grader import ANSWERS_AT_ONCE
from studies import ROOT
from tiny import shared_model, some_answers


@pytest.mark.slow
def test_the_job_on_two_workers_writes_the_same_grades(tmp_path, home):
    count, model = 2 * ANSWERS_AT_ONCE + 7, str(shared_model("bert"))
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        rows = zip(range(count), cycle(some_answers(30)))
        csv.writer(file).writerow(["id", "question", "reference", "answer"])
        csv.writer(file).writerows([n, a.question, a.reference_answer, a.student_answer] for n, a in rows)
    gradetune.grade_file("nssc", tmp_path / "a.csv", tmp_path / "here.csv", settings={"model.name": model})
    job = [sys.executable, ROOT / "jobs/grade.py", "nssc", "a.csv", "-o", "there.csv", "--json"]
    settings = [f"model.name={model}", "cluster.workers=2", "cluster.gpus_per_worker=0"]
    summary = json.loads(subprocess.check_output([*job, *settings], cwd=tmp_path, timeout=600))
    assert (summary["answers"], summary["workers"]) == (count, 2)
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    with (tmp_path / "there.csv").open(encoding="utf-8") as file:
        assert len({row["predicted_grade"] for row in csv.DictReader(file)}) > 1
    assert list((home / ".grading").iterdir()) == []
