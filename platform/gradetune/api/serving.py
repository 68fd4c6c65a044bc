"""Serving a grader over HTTP."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..cluster.connection import connected
from ..cluster.interrupts import stopping_on_signals
from ..cluster.layout import read_capacity
from ..config.loading import ConfigSource, Overrides, merge_settings, parse_config
from ..config.schema import Config
from ..errors import GradetuneError, InputError
from ..grader.spec import GraderSpec
from ..registry.models import is_mlflow_uri
from ..serving.access import TOKEN, is_loopback
from .grading import UNTRAINED, find_grader

log = logging.getLogger(__name__)
_KEYS = ("serve.", "cluster.cpus_per_worker", "cluster.gpus_per_worker")


def serve(
    model: str,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    config: ConfigSource = None,
    settings: Overrides = None,
    until: threading.Event | None = None,
) -> dict[str, Any]:
    """Answer `POST /invocations` with the grades of `model`, following its alias, until Ctrl-C or `until`.

    Returns the `url` that it served on, and the last `model_version`.
    """
    if idle := [key for key in merge_settings(None, settings) if not key.startswith(_KEYS)]:
        raise InputError(
            f"{', '.join(idle)}: only {', '.join(_KEYS).replace('serve.', 'serve.*')} apply here."
        )
    given = {key: value for key, value in merge_settings(config, settings).items() if key.startswith(_KEYS)}
    resolved, model = parse_config(given), _servable(str(model))
    if not (is_loopback(host) or os.environ.get(TOKEN, "").strip()):
        raise InputError(
            f"--host {host} lets other machines call it, so it needs a token. Set {TOKEN} to a long random "
            "text, which clients then send as the header Authorization: Bearer TOKEN."
        )
    _opened(host, port).close()
    url, state, until = f"http://{host}:{port}", dict[str, Any](), until or threading.Event()
    with connected() as embedded:
        capacity = read_capacity()
        if capacity.gpus and resolved.cluster.gpus_per_worker is None:
            given["cluster.gpus_per_worker"] = 1
        cpus, gpus = resolved.cluster.cpus_per_worker, given.get("cluster.gpus_per_worker") or 0
        if (cpus or gpus) and (fitting := capacity.workers(cpus or 1, gpus)) < resolved.serve.replicas:
            raise InputError(
                f"serve.replicas: the cluster has room for {fitting}. Lower it, or cluster.cpus_per_worker "
                "or cluster.gpus_per_worker."
            )
        threads = max(int(capacity.cpus) // resolved.serve.replicas, 1)
        with (
            _deployed(model, parse_config(given), threads, host, port, embedded) as ask,
            stopping_on_signals(until.set, "the waiting requests"),
        ):
            log.info("Serving on %s/invocations. Ctrl-C stops it.", url)
            while not until.is_set():
                state = _announced(ask(), state)
                until.wait(resolved.serve.poll_seconds)
    return {"url": url, "model_version": state.get("model_version")}


def _opened(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host} port {port} ({error}). Choose another with --port."
        ) from error


def _servable(model: str) -> str:
    """What is wrong with MODEL is said before a cluster is started."""
    if model == UNTRAINED:
        raise InputError(
            "Untrained nssc has no scale of its own. Serve what `gradetune train method=nssc` registers."
        )
    try:
        folder, _ = find_grader(model)
    except InputError:
        raise
    except GradetuneError as error:  # the replicas may remember a version
        log.warning("%s", error)
        return model
    GraderSpec.load(folder)
    return model if is_mlflow_uri(model) else str(folder)


@contextmanager
def _deployed(
    model: str, config: Config, threads: int, host: str, port: int, ends_with_ray: bool
) -> Iterator[Callable[[], Any]]:
    from ray import serve as ray_serve

    from ..serving.application import replicas_of
    from ..serving.ingress import Ingress
    from ..serving.listener import listening

    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    if (status := ray_serve.status()).proxies or status.applications:
        raise InputError(
            "Ray Serve already runs on this cluster. Stop it first: Ctrl-C in the other "
            "`gradetune serve`, or `serve shutdown`."
        )
    quiet = {"enable_access_log": False, "log_level": "ERROR"}
    try:
        ray_serve.start(proxy_location="Disabled", logging_config=quiet)
        try:
            replicas = ray_serve.run(replicas_of(model, config, threads), name="gradetune", route_prefix=None)
        except RuntimeError as error:
            lines = str(error).strip().splitlines()
            cause = next((line for line in reversed(lines) if "gradetune.errors." in line), lines[-1])
            raise GradetuneError(f"The grader did not start ({cause[:500]}).") from error

        def ask() -> Any:
            with suppress(Exception):  # a replica is starting again
                return replicas.state.remote().result(timeout_s=5)

        with listening(Ingress(replicas, config.serve), _opened(host, port)):
            yield ask
    finally:
        if not ends_with_ray:  # Ray reports the end of Serve's controller as a failure
            ray_serve.shutdown()


def _announced(now: dict[str, Any] | None, before: dict[str, Any]) -> dict[str, Any]:
    if now is None:
        return before
    if now["model_version"] != before.get("model_version"):
        log.info("Grading with %s.", now["model_version"])
    if now["problem"] and now["problem"] != before.get("problem"):
        log.warning("%s %s goes on serving.", now["problem"], now["model_version"])
    return now
