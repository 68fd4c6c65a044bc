"""The routes over a real socket, in front of replicas that grade nothing."""

import http.client
import json
import socket
from types import SimpleNamespace

import pytest
from ray.exceptions import RayError

from gradetune.config.schema import ServeConfig
from gradetune.serving.ingress import Ingress
from gradetune.serving.listener import listening
from gradetune.serving.payload import Reply

GRADED = {"model_version": "quiz/1", "needs_review": True, "flags": "", "known_question": True}
ONE = json.dumps({"inputs": [{"student_answer": "ice"}]})


@pytest.fixture
def replicas():
    async def state():
        return {"model_version": "quiz/1"}

    async def grade(payloads):
        return [Reply(200, [GRADED] * len(payload.records)) for payload in payloads]

    return SimpleNamespace(state=SimpleNamespace(remote=state), grade=SimpleNamespace(remote=grade))


@pytest.fixture
def address(replicas):
    port = socket.create_server(("127.0.0.1", 0))
    with listening(Ingress(replicas, ServeConfig(max_request_bytes=2000)), port):
        yield port.getsockname()


def call(address, method, route, body=None, kind="application/json"):
    connection = http.client.HTTPConnection(*address, timeout=30)
    connection.request(method, route, body, {"Content-Type": kind})
    response = connection.getresponse()
    return response.status, response.read().decode()


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        (("POST", "/invocations", ONE), 200, '{"predictions":[{"model_version":"quiz/1"'),
        (("GET", "/health"), 200, '{"status":"ok","model_version":"quiz/1"}'),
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
