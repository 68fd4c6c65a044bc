"""The routes over a real socket, in front of replicas that grade nothing."""

import asyncio
import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from ray.exceptions import RayError
from starlette.requests import Request

import drill
import gradetune
from gradetune.config.schema import ServeConfig
from gradetune.serving.access import TOKEN
from gradetune.serving.ingress import Ingress
from gradetune.serving.listener import listening
from gradetune.serving.payload import Reply
from studies import wait_until

GRADED = {"model_version": "quiz/1", "needs_review": True, "flags": "", "known_question": True}
ONE = json.dumps({"inputs": [{"student_answer": "ice"}]})


@pytest.fixture
def replicas():
    async def state():
        return {"model_version": "quiz/1"}

    async def grade(payloads):
        return [Reply(200, [GRADED] * len(payload.records)) for payload in payloads]

    return SimpleNamespace(state=SimpleNamespace(remote=state), grade=SimpleNamespace(remote=grade))


@contextmanager
def served(replicas, **settings):
    port = socket.create_server(("127.0.0.1", 0))
    with listening(Ingress(replicas, ServeConfig(**settings)), port):
        yield port.getsockname()[1]


@pytest.fixture
def address(replicas):
    with served(replicas, max_request_bytes=2000) as port:
        yield "127.0.0.1", port


def call(address, method, route, body=None, kind="application/json"):
    connection = http.client.HTTPConnection(*address, timeout=30)
    connection.request(method, route, body, {"Content-Type": kind})
    response = connection.getresponse()
    return response.status, response.read().decode()


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        (("POST", "/invocations", ONE), 200, '{"predictions":[{"model_version":"quiz/1"'),
        (("GET", "/health"), 200, '{"status":"ok","model_version":"quiz/1","queued_answers":0}'),
        (("GET", "/ping"), 200, '"status":"ok"'),
        (("POST", "/invocations", "{"), 400, '"BAD_REQUEST"'),
        (("POST", "/invocations", " " * 2001), 413, "2,000 bytes"),
        (("POST", "/invocations", ONE, "text/plain"), 415, "Content-Type"),
        (("GET", "/invocations"), 404, "POST /invocations"),
        (("GET", "/"), 404, '"ENDPOINT_NOT_FOUND"'),
    ],
)
def test_routes(address, request_, status, words):
    found = call(address, *request_)
    assert found[0] == status and words in found[1], found


def test_metrics_count_requests_and_answers(address):
    for body in (ONE, ONE, "{"):
        call(address, "POST", "/invocations", body)
    lines = call(address, "GET", "/metrics")[1].splitlines()
    assert 'gradetune_requests_total{status="400"} 1.0' in lines
    assert 'gradetune_answers_to_review_total{model_version="quiz/1"} 2.0' in lines


def test_with_no_replica_the_service_is_unavailable(address, replicas):
    async def dead(*_):
        raise RayError

    replicas.state.remote = replicas.grade.remote = dead
    assert call(address, "GET", "/health")[0] == call(address, "POST", "/invocations", ONE)[0] == 503


def test_a_client_that_leaves_in_the_middle_of_its_request_is_no_error(address, caplog):
    head = b"POST /invocations HTTP/1.1\r\nHost: a\r\nContent-Type: text/csv\r\nContent-Length: 9\r\n\r\n"
    with socket.create_connection(address) as client:
        client.sendall(head)
        call(address, "GET", "/health")
    assert call(address, "GET", "/health")[0] == 200 and not caplog.records


def test_every_request_that_waits_is_answered_whatever_the_others_do(replicas):
    with served(replicas, wait_seconds=0.5) as port:
        drill.drill(port, {"student_answer": "ice"}, 300)


def test_a_request_that_cannot_be_sent_on_fails_alone(replicas):
    grade = replicas.grade.remote

    async def picky(payloads):
        await asyncio.sleep(0.02)
        if any(payload.records[0]["student_answer"] == "bad" for payload in payloads):
            raise RecursionError
        return await grade(payloads)

    replicas.grade.remote, bodies = picky, [ONE, ONE, ONE.replace("ice", "bad")] * 5
    with served(replicas) as port, ThreadPoolExecutor(15) as pool:
        assert [*pool.map(lambda body: drill.call(port, "/invocations", body)[0], bodies)] == [
            200,
            200,
            500,
        ] * 5
        assert '"queued_answers":0' in drill.call(port, "/health")[1]


@pytest.mark.parametrize(("is_alive", "status"), [(False, 503), (True, 504)])
def test_no_request_waits_for_ever(replicas, monkeypatch, is_alive, status):
    async def never(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr("gradetune.serving.ingress._HEALTH_SECONDS", 0.05)
    replicas.grade.remote, replicas.state.remote = never, replicas.state.remote if is_alive else never
    with served(replicas, wait_seconds=0.1, request_seconds=0.5 if is_alive else 600) as port:
        assert drill.call(port, "/invocations", ONE)[0] == status


def test_a_full_queue_shows_in_health_and_a_client_that_left_is_not_graded(replicas):
    seen, grade = [], replicas.grade.remote

    async def held(payloads):
        seen.extend(payload.records[0]["student_answer"] for payload in payloads)
        while "go on" not in seen:
            await asyncio.sleep(0.01)
        return await grade(payloads)

    replicas.grade.remote = held
    with served(replicas, max_queued_answers=2) as port, ThreadPoolExecutor(1) as pool:
        first = pool.submit(drill.call, port, "/invocations", ONE)
        wait_until(lambda: seen, 30)
        leaving = http.client.HTTPConnection("127.0.0.1", port)
        leaving.request(
            "POST", "/invocations", ONE.replace("ice", "gone"), {"Content-Type": "application/json"}
        )
        wait_until(lambda: drill.call(port, "/health")[0] == 503, 30)
        leaving.close()
        wait_until(lambda: drill.call(port, "/health")[0] == 200, 30)
        seen.append("go on")
        assert first.result()[0] == drill.call(port, "/invocations", ONE)[0] == 200
    assert "gone" not in seen


def test_beyond_loopback_it_needs_a_token(replicas, monkeypatch, tmp_path):
    monkeypatch.setattr("gradetune.api.serving._servable", str)
    with pytest.raises(gradetune.InputError, match=TOKEN):
        gradetune.serve(tmp_path, host="0.0.0.0")
    ingress = Ingress(replicas, ServeConfig())
    refusals = [
        ingress._refusal(Request({"type": "http", "client": (host, 1)})) for host in ("192.0.2.1", "::1")
    ]
    assert refusals[0].status == 401 and refusals[1] is None
    monkeypatch.setenv(TOKEN, "sesame")
    with served(replicas) as port:
        given = [{}, {"Authorization": "Bearer sesam"}, {"Authorization": "Bearer sesame"}]
        assert [drill.call(port, "/invocations", ONE, **own)[0] for own in given] == [401, 401, 200]
        assert drill.call(port, "/metrics")[0] == 401 and drill.call(port, "/health") == (
            200,
            '{"status":"ok"}',
        )
