"""The release, where state lives, and the environment variables that libraries read."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

VERSION = "0.1.0"
NO_TELEMETRY = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or its server fetches a list of model prices
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def home() -> Path:
    """`GRADETUNE_HOME`, by default in the user's data folder."""
    from platformdirs import user_data_dir

    return Path(os.environ.get("GRADETUNE_HOME") or user_data_dir("gradetune")).expanduser().resolve()


def set_defaults(variables: Mapping[str, str]) -> None:
    """Set each variable that the user has not set."""
    for name, value in variables.items():
        os.environ.setdefault(name, value)


@contextmanager
def temporarily(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the variables, and put back what was there."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
