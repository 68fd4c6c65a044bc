"""Training and searching."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


def tune(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: str | Path | None = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    minutes: float | None = None,
) -> dict[str, Any]:
    """Search for the best grader of `data`, and register it under `name` with the alias `challenger`.

    `config` is a YAML file or a mapping, and `settings` are dotted keys that override it. `resume`
    continues the newest study of this name. `minutes` is the most that the whole call may take.
    Returns what `gradetune tune --json` prints.
    """
    from ..tuning.driver import run_study
    from ..tuning.request import StudyRequest

    if minutes is not None:
        settings = {**(settings or {}), "search.total_minutes": minutes}
    return run_study(StudyRequest("tune", config, data, name, settings), resume)[1]


def train(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: str | Path | None = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Train one grader with the given settings, and register its best epoch. Otherwise like `tune`."""
    from ..tuning.driver import run_study
    from ..tuning.request import StudyRequest

    return run_study(StudyRequest("train", config, data, name, settings), resume)[1]
