import csv
import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np
import pytest

import gradetune
from gradetune.cluster.bulk import fill_feature_store, predictions_on_cluster
from gradetune.config.schema import ClusterConfig
from gradetune.data.splits import TrainingData
from gradetune.evaluation.recorded_grades import RecordedGrades
from gradetune.fitting.finalize import finalize
from gradetune.fitting.trial import run_trial
from gradetune.grader.grader import ANSWERS_AT_ONCE
from gradetune.modeling.feature_store import SHARED, stored_files
from gradetune.training.engine import TorchEngine
from gradetune.training.records import Selection
from studies import ROOT
from tiny import SCALE, shared_model, some_answers, tiny_config, tiny_job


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


@pytest.mark.slow
def test_ray_data_fills_the_feature_store_and_grades_the_test_as_one_process_would(
    local_ray, tmp_path, monkeypatch
):
    def job_in(name):
        settings = {"method": "stack", "defence.enabled": True, "train.precision": "auto"}
        return tiny_job(
            tiny_config("qwen3", settings),
            tmp_path / name,
            TrainingData(SCALE, answers[:300], answers[300:330]),
        )

    def tested(job, **options):
        *_, trial = run_trial(job, TorchEngine)
        finalize([job], Selection.of_one(trial), job.study, answers[:600], **options)
        return trial.best.logits, RecordedGrades.read(job.study).test

    answers = [
        replace(a, student_answer=f"{a.student_answer} {n}") for n, a in enumerate(some_answers(60) * 10)
    ]
    layout = ClusterConfig(workers=2, cpus_per_worker=1, gpus_per_worker=0, storage=str(tmp_path))
    logits, grades = tested(job_in("alone"))

    monkeypatch.setenv(SHARED, shared := str(tmp_path / "features"))
    fill_feature_store(job := job_in("spread"), layout, shared)
    files = stored_files().keys()
    *_, trial = run_trial(job, TorchEngine)
    assert len(files) > 1 and stored_files().keys() == files
    np.testing.assert_allclose(trial.best.logits, logits, atol=1e-2)
    _, spread = tested(job_in("tested"), elsewhere=partial(predictions_on_cluster, layout))
    assert [one.grade for one in spread] == [one.grade for one in grades]
