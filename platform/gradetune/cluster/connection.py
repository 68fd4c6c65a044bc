"""Joining a Ray cluster, or starting one for the length of a study."""

import json
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..environment import temporarily
from ..errors import GradetuneError, InputError, first_line
from .local import LOOPBACK_SWITCH, local_environment
from .services import running_services

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parents[1]
_DRIVER = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build workers a new environment
    "RAY_TRAIN_V2_ENABLED": "1",
}
# What a user needs from the workers comes through the trials' records. The rest stays in Ray's logs.
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


@contextmanager
def connected() -> Iterator[bool]:
    """The caller's own Ray session, else `RAY_ADDRESS`, else `gradetune up`'s head, else an embedded Ray.

    Yields whether it started that one, which then ends with the block.
    """
    with ExitStack() as stack:
        address = None
        stack.enter_context(temporarily(_DRIVER))
        import ray

        if not ray.is_initialized():
            services = running_services()
            address = os.environ.get("RAY_ADDRESS") or (services.ray_address if services else "local")
            if address == "local" or (services and address == services.ray_address):
                stack.enter_context(_on_loopback())
            stack.callback(ray.shutdown)
            _start() if address == "local" else _join(address)
        yield address == "local"


def runtime_environment() -> dict[str, Any]:
    """All that a joined cluster's workers are sent: the driver's code, and no variable."""
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}").get("runtime_env") or {}
    # Ray refuses to merge two lists of modules, and a job that has one has chosen its own.
    return {} if "py_modules" in job else {"py_modules": [str(_PACKAGE)]}


def _start() -> None:
    import ray

    log.info("Starting a local Ray.")
    path = os.pathsep.join(filter(None, [str(_PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    installed = _PACKAGE.parent.name == "site-packages"
    try:
        with temporarily(local_environment() | ({} if installed else {"PYTHONPATH": path})):
            # Nothing large passes through the object store, so a container's small /dev/shm will do.
            ray.init("local", include_dashboard=False, object_store_memory=80 << 20, **_QUIET)
    except OSError as error:
        raise GradetuneError(
            f"Ray did not start ({first_line(error)}). Set RAY_TMPDIR to a short path with free space."
        ) from error


def _join(address: str) -> None:
    import ray

    if "://" in address:
        raise InputError(
            f"RAY_ADDRESS={address} is a jobs or client server. Use `ray job submit --working-dir . -- "
            "jobs/tune_lambda.py`, or run on a node of the cluster with RAY_ADDRESS=auto."
        )
    try:
        host, _, port = address.rpartition(":")
        if host and port.isdigit():  # Ray itself would try a dead address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, runtime_env=runtime_environment(), **_QUIET)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address} ({first_line(error)}). Check RAY_ADDRESS and the "
            "cluster's token, or unset RAY_ADDRESS to run on this machine."
        ) from error
    log.info("Joined the Ray cluster at %s.", address)


@contextmanager
def _on_loopback() -> Iterator[None]:
    from ray._private import ray_constants

    # Ray reads the switch once, on import, which the caller may have done already.
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    token = {name: value for name, value in local_environment().items() if name.startswith("RAY_AUTH")}
    try:
        with temporarily(token | {LOOPBACK_SWITCH: "0"}):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before
