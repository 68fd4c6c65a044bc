"""A Ray head and an MLflow UI that outlive the command that starts them."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import psutil

from ..environment import NO_TELEMETRY, home
from ..errors import GradetuneError, InputError
from ..records import Record
from ..storage import Folder
from .local import local_environment

_MARK = "GRADETUNE_SERVICES"
"""Set in each process that `start_services` starts, and so inherited by all that those start."""
_START_SECONDS = 180


class Services(Record):
    FILE: ClassVar[str] = "services.json"
    mark: str
    head: int
    """The process id of Ray's head."""
    ray_address: str
    address_file: str
    """Where Ray's own commands look for the current cluster."""
    dashboard_url: str
    mlflow_url: str


def running_services() -> Services | None:
    services = Services.read(Folder.at(home()))
    with suppress(psutil.Error):
        if services and psutil.Process(services.head).environ().get(_MARK) == services.mark:
            return services
    return None


def start_services(tracking_uri: str, dashboard_port: int, mlflow_port: int) -> Services:
    """Ray's jobs run in the current folder. A tracking server of the user's own has its own UI."""
    from ray._common.utils import get_ray_address_file

    if services := running_services():
        return services
    stop_services()  # whatever is left of a head that died
    own_ui = not tracking_uri.startswith(("http:", "https:"))
    _require_free(dashboard_port, "--dashboard-port")
    if own_ui:
        _require_free(mlflow_port, "--mlflow-port")
    mark, port = os.urandom(8).hex(), free_port()
    logs = home() / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    ray = (
        f"ray.scripts.scripts start --head --block --node-ip-address=127.0.0.1 --port={port} "
        f"--dashboard-host=127.0.0.1 --dashboard-port={dashboard_port} --dashboard-agent-listen-port=0 "
        "--disable-usage-stats "
        "--min-worker-port=0 --max-worker-port=0"  # any free ones: another Ray may be on this machine
    )
    head = _spawn(ray, local_environment() | {_MARK: mark}, logs / "ray.log")
    services = Services(
        mark=mark,
        head=head.pid,
        ray_address=f"127.0.0.1:{port}",
        address_file=get_ray_address_file(None),
        dashboard_url=f"http://127.0.0.1:{dashboard_port}",
        mlflow_url=f"http://127.0.0.1:{mlflow_port}" if own_ui else tracking_uri,
    )
    try:
        services.write(Folder.at(home()))
        if own_ui:
            ui = f"mlflow server --host=127.0.0.1 --port={mlflow_port} --workers=1 --no-serve-artifacts"
            variables = {
                _MARK: mark,
                "MLFLOW_BACKEND_STORE_URI": tracking_uri,  # not an argument, which other users can read
                "MLFLOW_DEFAULT_ARTIFACT_ROOT": (home() / "artifacts").as_uri(),
                "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            }
            server = _spawn(ui, NO_TELEMETRY | variables, logs / "mlflow.log")
            _wait(lambda: _answers(f"{services.mlflow_url}/health"), server, logs / "mlflow.log")
        _wait(lambda: _is_current(services) and _answers(services.dashboard_url), head, logs / "ray.log")
        # `ray job submit` reads this file, and would turn a plain 127.0.0.1 into the LAN address.
        Path(services.address_file).write_text(f"[::ffff:127.0.0.1]:{port}")
    except BaseException:
        _end(services)
        raise
    return services


def stop_services() -> int:
    """End what `start_services` started, and nothing else. Returns the number of processes."""
    services = Services.read(Folder.at(home()))
    return _end(services) if services else 0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _end(services: Services) -> int:
    """Ray's workers leave their process group, so go by the mark and by descent."""
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == services.mark:
                found |= {process, *process.children(recursive=True)}
    found.discard(psutil.Process())
    alive = list(found)
    for ending, seconds in ((signal.SIGTERM, 15), (signal.SIGKILL, 5)):
        for process in alive:
            with suppress(psutil.Error):
                process.send_signal(ending)
        deadline = time.monotonic() + seconds
        while (alive := [process for process in alive if _is_alive(process)]) and time.monotonic() < deadline:
            time.sleep(0.1)
    if _is_current(services):
        Path(services.address_file).unlink()
    (home() / Services.FILE).unlink(missing_ok=True)
    return len(found)


def _is_current(services: Services) -> bool:
    file = Path(services.address_file)
    return file.exists() and re.sub(r"::ffff:|[\[\]]", "", file.read_text()) == services.ray_address


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _require_free(port: int, option: str) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port} ({error}). Choose another with {option}.") from error


def _spawn(command: str, variables: Mapping[str, str], log: Path) -> subprocess.Popen[bytes]:
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    with log.open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", *command.split()],
            env=inherited | dict(variables),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def _answers(url: str) -> bool:
    try:
        with suppress(urllib.error.HTTPError):  # without the token, Ray's answer is 401
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2).close()
    except OSError:
        return False
    return True


def _wait(is_ready: Callable[[], bool], process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if is_ready():
            return
        time.sleep(0.25)
    ending = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
    raise GradetuneError(f"A service did not start. The end of {log} says:\n{ending}")
