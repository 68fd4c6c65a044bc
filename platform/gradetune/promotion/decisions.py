"""The record of promotions, refusals and rollbacks: one tag for each, on the version that it is about."""

import getpass
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from ..records import Record

_TAG = "gradetune.decision."
Action = Literal["promoted", "forced", "refused", "restored", "rolled_back"]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "unknown"


class Decision(Record):
    number: int
    """Counts over all versions of the model. It gives the order, since machines' clocks differ."""
    version: int
    action: Action
    at: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    by: str = Field(default_factory=_user)
    reason: str | None = None
    champion: int | None = None
    """The champion until then."""
    former: tuple[int, ...] = ()
    """If the version became champion: the earlier champions. A rollback restores the last of them."""
    gate: dict[str, Any] | None = None
    """Its settings, checks and rows."""
    pending: bool = False
    """It is recorded before the alias moves, and holds only if the version did become the champion."""

    @property
    def tag(self) -> str:
        return f"{_TAG}{self.number:04d}"

    def holds(self, champion: int | None) -> bool:
        return not self.pending or self.version == champion

    def record(self, mlflow: Any, name: str) -> None:
        mlflow.set_model_version_tag(name, str(self.version), self.tag, self.model_dump_json())


def decisions_on(versions: Iterable[Any]) -> list[Decision]:
    """Oldest first."""
    found = [
        Decision.parse(
            text, f"The tag {key} of {version.name} version {version.version}", "Delete it in MLflow."
        )
        for version in versions
        for key, text in version.tags.items()
        if key.startswith(_TAG)
    ]
    return sorted(found, key=lambda decision: (decision.number, decision.at))
