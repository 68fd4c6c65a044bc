"""Clients that leave, stall and send bad bodies, among others that wait for their grades."""

import http.client
import json
import random
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from studies import wait_until

KINDS = {
    "waits": 200,
    "leaves": None,
    "breaks off": None,
    "stalls": 408,
    "not json": 400,
    "deep": 400,
    "huge": 400,
}


def call(port, route, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request(
        "GET" if body is None else "POST", route, body, {"Content-Type": "application/json"} | headers
    )
    response = connection.getresponse()
    return response.status, response.read().decode()


def drill(port, record, requests=1000):
    """The server must have a short `serve.wait_seconds`."""
    draw, good = random.Random(0), json.dumps({"inputs": [record]})
    bodies = {
        "waits": good,
        "not json": good[:-3],
        "deep": good[:-3] + ', "rubric": ' + '{"a":' * 600 + "1" + "}" * 600 + "}]}",
        "huge": good[:-1] + ', "params": {"tolerance": 1' + "0" * 400 + "}}",
    }

    def client(kind):
        if kind in bodies:
            return kind, call(port, "/invocations", bodies[kind])[0]
        head = "POST /invocations HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
        head += f"Content-Length: {len(good)}"
        with socket.create_connection(("127.0.0.1", port), timeout=120) as own:
            own.sendall(f"{head}\r\n\r\n{good if kind == 'leaves' else good[:9]}".encode())
            if kind == "stalls":
                return kind, int(own.recv(100).split()[1])
            time.sleep(draw.random() / 50)
            return kind, None

    kinds = draw.choices([*KINDS], [60, 20, 5, 3, 4, 4, 4], k=requests)
    with ThreadPoolExecutor(32) as pool:
        found = Counter(pool.map(client, kinds))
    assert found == Counter((kind, KINDS[kind]) for kind in kinds)
    wait_until(lambda: json.loads(call(port, "/health")[1]).get("queued_answers") == 0, 30)
