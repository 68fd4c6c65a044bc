"""Reading JSON Lines: one object per answer."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import InputError
from .answers import Table
from .delimited import decode


def read_json_lines(path: Path) -> tuple[Table, list[str]]:
    """The table, and the line of each of its rows. Numbers stay as typed; null is an empty cell."""
    records = {
        f"{path}, line {number}": _parse(line, f"{path}, line {number}")
        for number, line in enumerate(decode(path).split("\n"), start=1)
        if line.strip()
    }
    if not records:
        raise InputError(f"{path} holds no answers. It needs one JSON object per line.")
    keys = Counter(key for record in records.values() for key in record)
    usual = [key for key, count in keys.items() if count * 2 >= len(records)]
    for origin, record in records.items():
        # A misspelt key would otherwise become a blank answer.
        if missing := [key for key in usual if key not in record]:
            raise InputError(
                f"{origin}: no key {missing[0]!r}, which other lines have. Add it, as null if empty."
            )
    return Table(tuple(keys), [[record.get(key) for key in keys] for record in records.values()]), [*records]


def _parse(line: str, origin: str) -> dict[str, Any]:
    try:
        record = json.loads(
            line, parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object
        )
        json.dumps(record, ensure_ascii=False).encode()  # half of a surrogate pair is not text
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: not valid JSON ({error}). Write one object per line.") from error
    if not isinstance(record, dict):
        raise InputError(f"{origin}: not a JSON object. Write one object per line.")
    return record


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {twice[0]!r} is given twice")
    return dict(pairs)
