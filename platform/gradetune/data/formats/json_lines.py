"""Reading JSON and JSON Lines, and writing JSON Lines. Numbers stay as typed, and null is an empty cell."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, TextIO

from ...config.schema import DataConfig
from ...errors import InputError
from ..headers import candidates, split_named
from ..limits import NESTING, WHOLE_FILE_BYTES, require_size
from .decoding import find_encoding, lines
from .sheet import File, Row, Sheet, Typed, is_blank, typed

Records = Callable[[], Iterator[tuple[str, Any]]]


def open_json(file: File, config: DataConfig) -> list[Sheet]:
    """Read one object per line, or one document. The content decides which, not the file's name."""
    encoding = find_encoding(file, config.encoding)

    def records() -> Iterator[tuple[str, Any]]:
        for number, line in enumerate(lines(file, encoding), start=1):
            if line.strip():
                origin = f"{file.name}, line {number}"
                yield origin, _parse(line, origin)

    with file.path.open(encoding=encoding) as text:
        start = text.read(1 << 20).lstrip("\ufeff").strip()
    if not start:
        raise InputError(f"{file.name} holds no answers. It needs one JSON object per answer.")
    first, *rest = islice(filter(str.strip, start.split("\n")), 2)
    if rest and first.startswith("{") and (first.rstrip().endswith("}") or rest[0].startswith("{")):
        return [_sheet(file.name, records, config, "JSON Lines")]
    require_size(file.path.stat().st_size, file.name, WHOLE_FILE_BYTES)
    document = _parse(file.path.read_text(encoding).lstrip("\ufeff"), file.name)
    sheets = []
    for key, items in _tables(document, file.name, config).items():
        name = f"{file.name}, {key}" if key else file.name
        sheet = _sheet(name, partial(_numbered, name, items), config, "JSON")
        sheets.append(replace(sheet, split=split_named(key, config.split_names)))
    return sheets


def _numbered(name: str, items: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{name}, record {number}", item) for number, item in enumerate(items, start=1))


def _tables(document: Any, name: str, config: DataConfig) -> Mapping[str, Sequence[Any]]:
    """The lists of records in a document, by their keys. pandas' layouts count as one list."""
    if isinstance(document, list):
        return {"": document}
    if not isinstance(document, dict):
        raise InputError(f"{name} is not a list of answers. Write one JSON object per answer.")
    try:
        if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
            return {"": [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]}
        lists = {k: v for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
        if lists:
            return lists
        values = list(document.values())
        by_column = any(
            candidates(c, [*document], config.columns) for c in ("student_answer", "reference_answer")
        )
        if by_column and all(isinstance(value, list) for value in values):
            return {"": [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]}
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name}: its rows or columns differ in length. Give each row every column."
        ) from error
    if not all(isinstance(value, dict) for value in values):
        return {"": [document]}
    if not by_column:
        return {"": [record if "id" in record else {"id": key} | record for key, record in document.items()]}
    rows = dict.fromkeys(row for cells in values for row in cells)
    return {"": [{column: cells[row] for column, cells in document.items() if row in cells} for row in rows]}


def _sheet(name: str, records: Records, config: DataConfig, read_as: str) -> Sheet:
    found: dict[str, Any] = {}
    for origin, record in records():
        if not isinstance(record, dict):
            raise InputError(f"{origin}: not a JSON object. Write one object per answer.")
        found |= record
    if not (keys := tuple(found)):
        raise InputError(f"{name} holds no answers. It needs one JSON object per answer.")
    # A member of a nested object, such as `rubric.Correct`, is a column if the user names it as one.
    paths = (header.partition(".") for header in config.columns.model_dump().values() if header)
    nested = {
        "".join(p): (p[0], p[2])
        for p in paths
        if "".join(p) not in found and isinstance(found.get(p[0]), dict) and p[2] in found[p[0]]
    }
    needed = [keys[i] for i in candidates("student_answer", keys, config.columns)]

    def rows() -> Iterator[tuple[str, Row]]:
        for origin, record in records():
            if all(map(is_blank, record.values())):
                continue
            # A misspelt key would otherwise become a blank answer.
            if needed and not any(key in record for key in needed):
                raise InputError(
                    f"{origin}: no key {needed[0]!r}, which other records have. Add it, as null if empty."
                )
            inner = (record.get(key) for key, _ in nested.values())
            members = [
                one.get(own) if isinstance(one, dict) else None
                for one, (_, own) in zip(inner, nested.values(), strict=True)
            ]
            yield origin, [*map(record.get, keys), *members]

    return Sheet(name, (*keys, *nested), rows, read_as=read_as)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return record


def _number(literal: str) -> Typed:
    return typed(literal, float(literal))


_DECODER = json.JSONDecoder(
    parse_int=_number, parse_float=_number, parse_constant=lambda _: None, object_pairs_hook=_object
)


def _parse(text: str, origin: str) -> Any:
    try:
        value = _DECODER.decode(text.lstrip("\ufeff"))
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()  # half of a surrogate pair is not text
    except RecursionError as error:
        raise _too_deep(origin) from error
    except ValueError as error:
        raise InputError(
            f"{origin}: not valid JSON ({error}). Write one object per line, or one list of objects."
        ) from error
    if text.count("[") + text.count("{") > NESTING:
        require_shallow(value, origin)
    return value


def require_shallow(value: Any, origin: str) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(NESTING):
        inner = (one.values() if isinstance(one, dict) else one for one in level)
        if not (level := [item for items in inner for item in items if isinstance(item, dict | list)]):
            return
    raise _too_deep(origin)


def _too_deep(origin: str) -> InputError:
    return InputError(f"{origin}: its lists or objects are nested over {NESTING} deep. Flatten them.")


def write_json_lines(output: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    output.writelines(as_json(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def as_json(value: Any) -> str:
    """A value as JSON text. A number that was read from JSON is written as it was typed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, Typed) and value.number_format is None:
        return str(value)
    if isinstance(value, float | Decimal):
        return str(value) if math.isfinite(value) else "null"
    return json.dumps(value, ensure_ascii=False, default=as_text)


def as_text(value: Any) -> str:
    """A cell of any type as text, for a format that holds only text."""
    if isinstance(value, bool | list | tuple | dict):
        return as_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None or value != value else str(value)
