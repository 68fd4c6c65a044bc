"""`gradetune serve` beside `mlflow models serve`: clients that each send one answer at a time.

    python benchmarks/serving.py models:/NAME/1 --data sample

The answers are those of the data's test splits, in a random order.
The clients share the machine. Run it when idle.
"""

import argparse
import http.client
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gradetune.cluster.services import free_port
from gradetune.config.loading import parse_config, parse_pairs
from gradetune.data.sources import read_corpus
from gradetune.registry.store import tracking_uri

TEXTS = ("question", "reference_answer", "student_answer")


def post(connection: http.client.HTTPConnection, record: dict[str, str]) -> dict[str, Any]:
    body = json.dumps({"dataframe_records": [record]})
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    reply = (response := connection.getresponse()).read()
    if response.status != 200:
        raise ConnectionError(f"{response.status}: {reply[:200]!r}")
    return json.loads(reply)["predictions"][0]


@contextmanager
def running(server: str, model: str, record: dict[str, str], processes: int = 1) -> Iterator[int]:
    port = free_port()
    command = {
        "gradetune": f"-m gradetune serve {model} --port {port} --replicas {processes}",
        "mlflow": f"-m mlflow models serve -m {model} --env-manager local -h 127.0.0.1 -p {port}"
        f" --workers {processes}",
    }[server]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(), "PATH": path}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([sys.executable, *command.split()], env=environment, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    post(http.client.HTTPConnection("127.0.0.1", port), record)
                    break
                time.sleep(0.5)
            yield port
        finally:
            process.terminate() if server == "gradetune" else os.killpg(process.pid, signal.SIGTERM)


def load(
    port: int, records: list[dict[str, str]], clients: int, seconds: float
) -> list[tuple[float, float, int, dict[str, Any]]]:
    """For each request: when it ended, how long it took, its record's number, and the reply."""
    numbers, began = count(), time.monotonic()

    def client(_: int) -> list[tuple[float, float, int, dict[str, Any]]]:
        connection, done = http.client.HTTPConnection("127.0.0.1", port, timeout=300), []
        while (sent := time.monotonic()) < began + seconds:
            reply = post(connection, records[number := next(numbers) % len(records)])
            done.append((time.monotonic() - began, time.monotonic() - sent, number, reply))
        return done

    with ThreadPoolExecutor(clients) as pool:
        return sorted(
            (one for own in pool.map(client, range(clients)) for one in own), key=lambda one: one[0]
        )


def time_promotions(
    port: int, name: str, records: list[dict[str, str]], clients: int, versions: list[str]
) -> None:
    """A dropped request raises."""
    from gradetune.registry.store import client

    with ThreadPoolExecutor(1) as pool:
        began, moves = time.monotonic(), []
        replies = pool.submit(load, port, records, clients, 20 * len(versions) + 3)
        for version in versions:
            time.sleep(3)
            client().set_registered_model_alias(name, "champion", version)
            moves.append(time.monotonic() - began)
            time.sleep(17)
    for version, moved in zip(versions, moves, strict=True):
        own = [
            at
            for at, _, _, reply in replies.result()
            if at > moved and reply["model_version"] == f"{name}/{version}"
        ]
        print(f"Version {version} first answered {own[0] - moved:.1f} s after the alias moved.")
    print(f"None of {len(replies.result())} requests was dropped.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("settings", nargs="*", help="How to read the data, as KEY=VALUE.")
    parser.add_argument("--data", default="sample")
    parser.add_argument("--questions", type=int, default=10, help="As in one quiz.")
    parser.add_argument("--clients", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--processes", type=int, default=1, help="Our replicas, and MLflow's workers.")
    parser.add_argument(
        "--move-to", nargs="*", default=[], help="Versions to give @champion in turn, under load."
    )
    parser.add_argument("--baseline", help="Another model for MLflow's server, such as an earlier release's.")
    options = parser.parse_args()
    answers = read_corpus(options.data, parse_config(parse_pairs(options.settings)).data).answers
    tested = [answer for answer in answers if answer.split.startswith("test")] or answers
    keys = [*dict.fromkeys(answer.question_key for answer in reversed(tested))][: options.questions]
    records = [{text: getattr(a, text) for text in TEXTS} for a in tested if a.question_key in keys]
    random.Random(0).shuffle(records)
    grades: dict[tuple[str, int], set[str]] = {}
    print("| server | clients | answers a second | p50, ms | p99, ms |\n| --- | --- | --- | --- | --- |")
    for server in ("mlflow", "gradetune"):
        model = (server == "mlflow" and options.baseline) or options.model
        with running(server, model, records[0], options.processes) as port:
            for clients in options.clients:
                done = load(port, records, clients, options.seconds)
                p50, p99 = np.percentile([1000 * one[1] for one in done], [50, 99])
                print(
                    f"| {server} | {clients} | {len(done) / done[-1][0]:.1f} | {p50:.0f} | {p99:.0f} |",
                    flush=True,
                )
                for _, _, number, reply in done:
                    grades.setdefault((model, number), set()).add(reply["predicted_grade"])
            if server == "gradetune" and options.move_to:
                name = options.model.removeprefix("models:/").partition("@")[0]
                time_promotions(port, name, records, options.clients[-1], options.move_to)
    print(f"{sum(len(own) > 1 for own in grades.values())} of {len(grades)} answers got more than one grade.")


if __name__ == "__main__":
    main()
