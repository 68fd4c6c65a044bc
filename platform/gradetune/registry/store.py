"""Which MLflow store is used: `MLFLOW_TRACKING_URI`, or SQLite under `GRADETUNE_HOME`."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from ..environment import NO_TELEMETRY, home, set_defaults
from ..errors import GradetuneError, first_line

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
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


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
    home().mkdir(parents=True, exist_ok=True)
    with FileLock(home() / "mlflow.lock"):  # processes that create one store at once crash in its migrations
        return MlflowClient(uri, registry)


@contextmanager
def reaching_mlflow(remedy: str = "Start the server, or correct MLFLOW_TRACKING_URI.") -> Iterator[None]:
    """Servers, databases and artifact stores each fail with exceptions of their own."""
    try:
        yield
    except GradetuneError:
        raise
    except Exception as error:
        raise GradetuneError(
            shown(f"MLflow at {tracking_uri()} failed ({first_line(error)}). {remedy}")
        ) from error
