"""Which MLflow store is used: `MLFLOW_TRACKING_URI`, or SQLite under `GRADETUNE_HOME`."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from traceback import walk_tb
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from ..environment import NO_TELEMETRY, home, set_defaults, temporarily
from ..errors import GradetuneError, first_line, full_disk
from ..storage import scratch_folder, state_folder

_CLIENT = {
    # MLflow's own retries hold a call to a dead server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def tracking_uri() -> str:
    mlflow = sys.modules.get("mlflow")
    if mlflow is not None and mlflow.is_tracking_uri_set():
        return str(mlflow.get_tracking_uri())
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    # A `?` would end the path, and a `%` begin an escape.
    return "sqlite:///" + re.sub("[?%]", lambda sign: quote(sign[0]), str(home() / "mlflow.db"))


def shown(text: str) -> str:
    """Text without the passwords of any URIs in it."""
    return re.sub(r"(://[^/:@\s]*):[^/@\s]*@", r"\1:***@", text)


def client() -> Any:
    set_defaults(NO_TELEMETRY | _CLIENT)
    uri = tracking_uri()
    from mlflow import MlflowClient

    for noisy in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    registry = os.environ.get("MLFLOW_REGISTRY_URI") or uri
    if not uri.startswith("sqlite:"):
        return MlflowClient(uri, registry)
    state_folder(None, "artifacts")
    with FileLock(home() / "mlflow.lock"):  # processes that create one store at once crash in its migrations
        return MlflowClient(uri, registry)


@contextmanager
def reaching_mlflow(remedy: str = "Start the server, or correct MLFLOW_TRACKING_URI.") -> Iterator[None]:
    """Blame MLflow for what fails inside it. Its servers and stores each have exceptions of their own."""
    try:
        yield
    except GradetuneError:
        raise
    except Exception as error:
        callers = {
            frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in walk_tb(error.__traceback__)
        }
        if failure := full_disk(error):
            raise failure from error
        if "mlflow" in callers:
            if re.search(r"\b40[13]\b|UNAUTHENTICATED|PERMISSION_DENIED", str(error)):
                remedy += (
                    " It refused the login: check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
                )
            raise GradetuneError(
                shown(f"MLflow at {tracking_uri()} failed ({first_line(error)}). {remedy}")
            ) from error
        if isinstance(error, OSError):
            raise GradetuneError(
                f"A file could not be used ({first_line(error)}). Check GRADETUNE_HOME and cluster.storage."
            ) from error
        raise


@contextmanager
def ignoring(*error_codes: str) -> Iterator[None]:
    """Like `contextlib.suppress`. MLflow has one class of exception, and tells its kinds apart by a code."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise


def every_page(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    """All that one of MLflow's searches finds."""
    found, token = [], None
    while True:
        page = search(*arguments, page_token=token)
        found += page
        if not (token := page.token):
            return found


def local_artifact(uri: str) -> Path | None:
    """Its path, if it lies on this machine."""
    from mlflow.utils.file_utils import local_file_uri_to_path

    return Path(local_file_uri_to_path(uri)) if uri.startswith(("file:", "/")) else None


@contextmanager
def fetched(uri: str) -> Iterator[Path]:
    """An artifact as it is stored now, never as an earlier download had it."""
    from mlflow.artifacts import download_artifacts

    if local := local_artifact(uri):
        yield local
        return
    with scratch_folder(home()) as scratch:
        with moving_weights():
            path = download_artifacts(uri, dst_path=str(scratch), tracking_uri=tracking_uri())
        yield Path(path)


def moving_weights() -> AbstractContextManager[None]:
    """MLflow's server is silent while it moves a shard to or from its store: 4 GB, at 5 MB/s or more."""
    name = "MLFLOW_HTTP_REQUEST_TIMEOUT"
    return temporarily({name: os.environ.get(name, "900")})


def require_mlflow() -> None:
    """Better refused now than after hours of training."""
    with reaching_mlflow():
        client().search_experiments(max_results=1)
