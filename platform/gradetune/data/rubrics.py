"""A rubric as text, and the part of it that can stand in for a reference answer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from ..config.data import ColumnsConfig
from ..config.schema import DataConfig
from .formats.sheet import Sheet, is_blank
from .headers import candidates, rubric_levels
from .scale import best_of, number

_ROWS_READ = 5000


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


def marks_by_rubric(sheet: Sheet, chosen: ColumnsConfig) -> list[str]:
    """The headers that look like a rubric's, if their cells mark each answer and so give its grade away.

    Such a column holds only numbers, or differs among the answers to one question.
    """
    headers = sheet.columns
    if not (places := [*candidates("rubric", headers, chosen), *rubric_levels(headers, chosen, ())]):
        return []
    asked = [
        n for c in ("question_id", "question", "reference_answer") for n in candidates(c, headers, chosen)
    ]
    rows = [row for _, row in islice(sheet.rows(), _ROWS_READ)]
    for place in places:
        filled = {
            (repr([row[n] for n in asked]), str(row[place]).strip())
            for row in rows
            if not is_blank(row[place])
        }
        differs = asked and len(filled) > len({question for question, _ in filled})
        if differs or (filled and all(number(cell) is not None for _, cell in filled)):
            return [headers[n] for n in places]
    return []
