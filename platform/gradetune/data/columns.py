"""From a table's columns to answers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..config.schema import ColumnsConfig
from ..errors import InputError, suggestion
from .answers import SPLITS, Answer, Table

REQUIRED = ("question", "reference_answer", "student_answer")
_SPLIT_NAMES = {name: name for name in SPLITS} | {
    "training": "train",
    "dev": "validation",
    "val": "validation",
    "valid": "validation",
    "test_unseen_answers": "test_ua",
    "test_unseen_questions": "test_uq",
    "test_unseen_domains": "test_ud",
}


def _plain(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())


def split_named(name: str) -> str | None:
    """The standard split that a cell, file or folder names, if any."""
    return _SPLIT_NAMES.get(_plain(name))


def require_split(name: str, origin: str) -> str:
    split = split_named(name)
    if split is None:
        raise InputError(f"{origin}: {name!r} is not a split. Use one of {', '.join(SPLITS)}.")
    return split


def find_columns(headers: Sequence[str], chosen: ColumnsConfig, source: str) -> dict[str, int]:
    """The position of each standard column that the table has."""
    found: dict[str, int] = {}
    for column, header in chosen.model_dump().items():
        names = [header] if header else [column, "label"] if column == "grade" else [column]
        matches = [i for name in names for i, given in enumerate(headers) if _plain(given) == _plain(name)]
        matches = [i for i in matches if headers[i] == header] or matches
        if len(matches) > 1:
            raise InputError(
                f"{source}: the columns {' and '.join(repr(headers[i]) for i in matches)} could each be "
                f"{column}. Rename one, or choose with data.columns.{column}=HEADER."
            )
        if matches:
            found[column] = matches[0]
        elif header or column in REQUIRED:
            raise InputError(
                f"{source}: no column {names[0]!r} among {', '.join(map(repr, headers[:20]))}."
                f"{suggestion(names[0], headers, cutoff=0.8)} Name it with data.columns.{column}=HEADER."
            )
    return found


def to_answers(
    table: Table, origins: Sequence[str], chosen: ColumnsConfig, source: str, split: str = "train"
) -> list[Answer]:
    """One answer per row. `split` stands unless the table has a split column."""
    columns = find_columns(table.columns, chosen, source)
    return [
        to_answer({"split": split} | {column: row[i] for column, i in columns.items()}, origin)
        for row, origin in zip(table.rows, origins, strict=True)
    ]


def to_answer(record: Mapping[str, Any], origin: str) -> Answer:
    """An answer from a mapping of the standard columns. A missing cell is empty text."""
    missing = [column for column in REQUIRED if column not in record]
    if missing:
        raise InputError(f"{origin}: no {' or '.join(missing)}. Each answer needs {', '.join(REQUIRED)}.")
    if not _text(record["reference_answer"]).strip():
        raise InputError(f"{origin}: the reference answer is empty. Give every row its question's reference.")
    others = record.get("other_references")
    if isinstance(others, str):
        others = [others]
    return Answer(
        question=_text(record["question"]),
        reference_answer=_text(record["reference_answer"]),
        student_answer=_text(record["student_answer"]),
        grade=_text(record.get("grade")).strip() or None,
        other_references=() if _is_missing(others) else tuple(map(_text, others)),  # type: ignore[arg-type]
        id=_text(record.get("id")),
        question_id=_text(record.get("question_id")).strip(),
        split=require_split(_text(record.get("split", "train")), origin),
        origin=origin,
    )


def _is_missing(cell: Any) -> bool:
    # pandas marks an empty cell with NaN or with its own NA.
    return cell is None or (isinstance(cell, float) and cell != cell) or type(cell).__name__ == "NAType"


def _text(cell: Any) -> str:
    return "" if _is_missing(cell) else str(cell)
