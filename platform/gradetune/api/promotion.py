"""Promoting, rolling back and listing registered graders."""

from collections.abc import Mapping
from typing import Any

from ..config.loading import ConfigSource, merge_settings, parse_config
from ..data.answers import Answer
from ..data.frames import Data
from ..data.sources import read_corpus
from ..errors import InputError
from ..promotion import champion
from ..promotion.listing import list_models
from ..registry.evidence import rows_to_judge_by
from ..tuning.experiment import checked_name
from .frames import takes_frames

_LONGEST_REASON = 1000


@takes_frames
def promote(
    name: str,
    version: int | str,
    *,
    data: Data | None = None,
    config: ConfigSource = None,
    settings: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    force: bool = False,
    reason: str | None = None,
) -> dict[str, Any]:
    """Make `version` (a number or an alias) of the model `name` the champion, if it passes the gate.

    `data` defaults to the version's test split; of data with test splits, only those are used. `force`
    overrules the gate, and needs a `reason`. Returns the `checks` and the `decision`: a refusal is no error.
    """
    if force and not (reason or "").strip():
        raise InputError("--force needs a reason, which is recorded with the decision. Add --reason 'WHY'.")
    given, merged = merge_settings(None, settings), merge_settings(config, settings)
    gate = parse_config({"gate.max_fooled": None} | merged).gate
    if idle := [key for key in given if not key.startswith(("gate.", "data.")) or key == "data.source"]:
        raise InputError(f"{', '.join(idle)}: only gate.* applies here, and data.* to the data of --data.")
    if data is None and (idle := [key for key in given if key.startswith("data.")]):
        raise InputError(f"{', '.join(idle)}: this says how to read the data of --data. Give that too.")

    def read_data(own: Mapping[str, Any]) -> list[Answer]:
        answers = read_corpus(str(data), parse_config({**own, **merged}).data).graded().answers
        return [answers[row] for row in rows_to_judge_by(answers)]

    return champion.promote(
        checked_name(name),
        version,
        None if data is None else read_data,
        gate,
        dry_run=dry_run,
        force=force,
        reason=_checked(reason),
    )


def rollback(name: str, *, reason: str | None = None, dry_run: bool = False) -> dict[str, Any]:
    """Restore the previous champion of `name`, and return it as `version`. Each call goes back one more."""
    return champion.rollback(checked_name(name), _checked(reason), dry_run)


def models(name: str | None = None) -> dict[str, Any]:
    """Return the versions of the model `name`, or of all, with their aliases, scores and decisions."""
    return list_models(name)


def _checked(reason: str | None) -> str | None:
    if reason and len(reason) > _LONGEST_REASON:
        raise InputError(f"--reason has {len(reason)} characters. Keep it to {_LONGEST_REASON}.")
    # A shell can pass bytes that are not text.
    return (reason or "").encode(errors="replace").decode().strip() or None
