"""A rubric as text, and the part of it that can stand in for a reference answer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..config.schema import DataConfig
from .scale import best_of


def by_level(cell: Any) -> Mapping[str, Any] | None:
    """A mapping from levels to texts, also one that a spreadsheet holds as JSON."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell if isinstance(cell, Mapping) else None


def as_lines(levels: Mapping[str, str]) -> str:
    return "\n".join(f"{level}: {' '.join(text.split())}" for level, text in levels.items())


def as_reference(levels: Mapping[str, str], config: DataConfig) -> str:
    """What it asks of the best level. The lower ones describe what is wrong."""
    best = best_of([*levels], config)
    return as_lines(levels) if best is None else levels[best]
