import csv
import http.client
import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

import gradetune
from gradetune.cluster.services import free_port
from gradetune.grader.grader import graded_columns
from gradetune.registry.models import located, register
from gradetune.registry.store import tracking_uri
from gradetune.registry.tracking import MlflowRun, Tracker
from studies import wait_until
from tiny import SCALE, some_answers, tiny_config, tiny_job, trained_grader

TEXTS = [*(a.student_answer for a in some_answers(6)), "NA", "007", "", "<p>ice &amp; water</p>", "水"]
ROWS = [{"question": "Why?", "reference_answer": "Ice is not dense.", "student_answer": t} for t in TEXTS]


@pytest.fixture
def expected(tmp_path):
    """Registers `models:/served/1`, and gives what `gradetune grade` adds with it."""
    job = tiny_job(tiny_config("qwen3", {"model.lora": True}), tmp_path / "study")
    trained_grader(job)
    run = Tracker("served", "a").log(MlflowRun("study", "served", "FINISHED", {}, {}))
    register("served", "a/trial-0", run, job.study / "grader", {})
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([ROWS[0], *(row.values() for row in ROWS)])
    records = gradetune.grade("models:/served/1", tmp_path / "a.csv").records()
    return [pytest.approx({c: record[c] for c in graded_columns(SCALE)}, abs=2e-4) for record in records]


def post(port, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    with suppress(ConnectionError):
        content = body if isinstance(body, str) else json.dumps(body)
        connection.request("POST", "/invocations", content, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode()
    return None


@pytest.mark.slow
def test_a_real_server_gives_the_same_grades_and_refuses_bad_requests(expected):
    port = free_port()
    command = f"-m mlflow models serve -m models:/served/1 --env-manager local -h 127.0.0.1 -p {port}"
    path = os.pathsep.join([sys.executable.rpartition("/")[0], os.environ["PATH"]])
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(), "PATH": path}
    server = subprocess.Popen([sys.executable, *command.split()], env=environment, start_new_session=True)
    try:
        status, body = wait_until(lambda: post(port, {"dataframe_records": ROWS}) or server.poll())
        assert status == 200, body
        assert json.loads(body)["predictions"] == expected
        assert json.loads(body)["predictions"][0]["model_version"] == "served/1"
        mixed = [
            ROWS[0] | {"other_references": ["Cold."], "max_grade": 2},
            ROWS[1] | {"other_references": [], "question_id": 7},
        ]
        status, body = post(port, {"dataframe_records": mixed})
        assert status == 200, body
        assert json.loads(body)["predictions"] == expected[:2]
        for request, words in [
            ("{", "JSON"),
            ({"dataframe_records": [{"question": "Q", "reference_answer": "R"}]}, "student_answer"),
            (
                {"dataframe_records": [ROWS[0], {"question": "Q", "reference_answer": "R"}]},
                "Record 2: no student_answer",
            ),
            ({"dataframe_records": [ROWS[0], ROWS[0] | {"reference_answer": ""}]}, "Answer 2: the reference"),
            ({"dataframe_records": [ROWS[0] | {"student_answer": "a" * 100_001}]}, "100,000 characters"),
            ({"dataframe_records": ROWS, "params": {"target_accuracy": 90.0}}, "target_accuracy is a share"),
        ]:
            status, body = post(port, request)
            assert status == 400 and words in body, body[-500:]
    finally:
        os.killpg(server.pid, 9)
        server.wait()


@pytest.mark.slow
def test_the_model_loads_in_a_new_environment_of_its_own_requirements(expected, tmp_path):
    model, python = located("models:/served/1")[0].parents[1], tmp_path / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    install = [python, "-m", "pip", "install", "-q", "--no-compile", "-r", model / "requirements.txt"]
    subprocess.run(install, check=True)
    script = (
        "import importlib.util, json, sys, mlflow.pyfunc, pandas\n"
        "assert not any(map(importlib.util.find_spec, ['gradetune', 'ray', 'deepspeed']))\n"
        "rows = pandas.DataFrame(json.loads(sys.argv[2]))\n"
        "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(rows).to_json(orient='records'))"
    )
    output = subprocess.check_output([python, "-I", "-c", script, model, json.dumps(ROWS)], cwd=tmp_path)
    assert json.loads(output) == expected
