"""Training and searching."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ..data.frames import Data
from .frames import takes_frames


@takes_frames
def tune(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: Data | None = None,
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
    if minutes is not None:
        settings = {**(settings or {}), "search.total_minutes": minutes}
    return _run("tune", config, data, name, settings, resume)


@takes_frames
def train(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    data: Data | None = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Train one grader with the given settings, and register its best epoch. Otherwise like `tune`."""
    return _run("train", config, data, name, settings, resume)


def _run(
    command: Literal["train", "tune"],
    config: str | Path | Mapping[str, Any] | None,
    data: str | Path | None,
    name: str | None,
    settings: Mapping[str, Any] | None,
    resume: bool,
) -> dict[str, Any]:
    from ..tuning.driver import run_study
    from ..tuning.request import StudyRequest

    study, outcome = run_study(StudyRequest(command, config, data, name, settings), resume)
    from .reporting import attach_report

    attach_report(outcome["name"], outcome["version"], study.config.cluster.storage)
    return outcome
