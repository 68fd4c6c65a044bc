"""One real `gradetune serve` with two replicas, through all that can happen to it."""

import http.client
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import gradetune
from drill import drill
from graders import nssc, saved, trained, world
from gradetune import InputError
from gradetune.cluster.services import free_port
from gradetune.grader.grader import graded_columns
from gradetune.registry.models import located
from gradetune.registry.store import client
from studies import started, wait_until

SECRET = "ZANZIBAR".lower()  # not spelt out, since a job leaves a copy of this file among Ray's logs
RECORDS = [
    {
        "question": a.question,
        "reference_answer": a.reference_answer,
        "student_answer": f"{a.student_answer} {SECRET}",
    }
    for a in world(3, 4, seed=3)
]


def call(port, route, body=None, kind="application/json"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    content = body if body is None or isinstance(body, str) else json.dumps(body)
    connection.request("GET" if body is None else "POST", route, content, {"Content-Type": kind})
    response = connection.getresponse()
    return response.status, response.read().decode()


def health(port):
    with suppress(ConnectionError):
        status, body = call(port, "/health")
        return json.loads(body) if status == 200 else {}
    return {}


@contextmanager
def under_load(port, expected):
    """Yields the versions that have answered. Every request must get its version's own grade."""
    ended, versions = threading.Event(), []

    def client_(number):
        while not ended.is_set():
            status, body = call(port, "/invocations", {"dataframe_records": [RECORDS[number]]})
            assert status == 200, body
            [one] = json.loads(body)["predictions"]
            assert one == expected[one["model_version"]][number]
            versions.append(one["model_version"])
            ended.wait(0.05)

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(client_, number) for number in range(6)]
        try:
            yield versions
        finally:
            ended.set()
            [one.result() for one in clients]


def test_what_cannot_be_served_is_refused_before_ray_starts(tmp_path):
    for model, settings, words in [
        ("models:/none@champion", {}, "no model none"),
        ("nssc", {}, "Untrained"),
        (tmp_path, {"loss.tau": 1}, "only serve"),
    ]:
        with pytest.raises(InputError, match=words):
            gradetune.serve(model, settings=settings)


@pytest.mark.slow
def test_it_follows_the_alias_outlives_a_replica_and_mlflow_and_logs_no_answer(tmp_path, home):
    data, port, expected = saved(world(), tmp_path / "a.csv"), free_port(), {}
    for gamma in (0, 0.5, 0.4):
        grader = gradetune.Grader.load(trained("quiz", data, nssc(gamma=gamma))["model_uri"])
        columns = graded_columns(grader.scale)
        expected[grader.version] = [
            pytest.approx(one.columns(columns), abs=2e-4) for one in grader.grade(RECORDS)
        ]
    next(located("models:/quiz/3")[0].glob("members/*/backbone/model.safetensors")).unlink()
    gradetune.promote("quiz", 1)
    limits = [
        "serve.poll_seconds=0.3",
        "serve.max_request_bytes=300000",
        "serve.max_queued_answers=600",
        "serve.wait_seconds=3",
    ]
    with started("serve", "models:/quiz@champion", "--port", port, "--replicas", 2, *limits) as server:
        try:
            wait_until(lambda: health(port) or server.poll() is not None)
            assert server.poll() is None, server.stderr.read()
            family = [own := psutil.Process(server.pid), *own.children(recursive=True)]
            listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
            assert listening and all(address.endswith("127.0.0.1") for address in listening)

            status, body = call(
                port, "/invocations", {"dataframe_records": RECORDS, "params": {"review_share": 0.5}}
            )
            assert status == 200 and sum(one["needs_review"] for one in json.loads(body)["predictions"]) == 6
            for body, kind, status, words in [
                (
                    {"inputs": [RECORDS[0], RECORDS[0] | {"student_answer": [SECRET]}]},
                    "application/json",
                    400,
                    "Record 2: student_answer",
                ),
                (
                    {"inputs": [{"student_answer": SECRET}]},
                    "application/json",
                    400,
                    "Record 1: the reference",
                ),
                ({"inputs": RECORDS[:1] * 601}, "application/json", 413, "600 answers"),
                (" " * 300_001, "application/json", 413, "300,000 bytes"),
                ("text", "text/plain", 415, "Content-Type"),
            ]:
                found = call(port, "/invocations", body, kind)
                assert found[0] == status and words in found[1], found
            with ThreadPoolExecutor(8) as pool:
                crowd = pool.map(lambda _: call(port, "/invocations", {"inputs": RECORDS * 50})[0], range(8))
            assert set(crowd) == {200, 503}
            drill(port, RECORDS[0])

            with under_load(port, expected) as versions:
                gradetune.promote("quiz", 2)
                wait_until(lambda: set(versions[-30:]) == {"quiz/2"}, 60)
                gradetune.rollback("quiz")
                wait_until(lambda: set(versions[-30:]) == {"quiz/1"}, 60)
                client().set_registered_model_alias("quiz", "champion", "3")
                wait_until(lambda: "models:/quiz/3 does not load" in (health(port).get("problem") or ""), 60)
                # Its replacement finds no registry either.
                (home / "mlflow.db").write_bytes(b"no database" * 1000)
                wait_until(lambda: "MLflow at" in (health(port).get("problem") or ""), 60)
                seen = set()
                wait_until(lambda: seen.add(health(port)["process"]) or len(seen) == 2, 60)
                os.kill(min(seen), signal.SIGKILL)
                wait_until(lambda: health(port).get("process", min(seen)) not in seen, 120)
            assert versions[-1] == "quiz/1"
            metrics = call(port, "/metrics")[1]
            assert (
                f'gradetune_answers_total{{model_version="quiz/2"}} {versions.count("quiz/2")}.0' in metrics
            )
        finally:
            server.send_signal(signal.SIGINT)
            output, errors = server.communicate(timeout=120)
    assert server.returncode == 0 and "Grading with quiz/1" in errors and SECRET not in output + errors
    logs = [file for file in Path(os.environ["RAY_TMPDIR"]).rglob("*") if file.is_file()]
    assert logs and not [file for file in logs if SECRET.encode() in file.read_bytes()]


@pytest.mark.slow
def test_the_application_that_a_ray_service_names_grades_behind_ray_serves_proxy(tmp_path, local_ray):
    from ray import serve

    from gradetune.serving.application import build

    folder = located(trained("quiz", saved(world(), tmp_path / "a.csv"), nssc())["model_uri"])[0]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": (port := free_port())})
    try:
        serve.run(build({"model": str(folder), "serve": {"max_request_answers": 12, "wait_seconds": 3}}))
        status, body = call(port, "/invocations", {"dataframe_records": RECORDS})
        assert call(port, "/invocations", {"dataframe_records": RECORDS * 2})[0] == 413
        drill(port, RECORDS[0])
    finally:
        serve.shutdown()
    assert status == 200
    grades = [one.predicted_grade for one in gradetune.Grader.load(folder).grade(RECORDS)]
    assert [one["predicted_grade"] for one in json.loads(body)["predictions"]] == grades
