"""From a table's columns to answers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..config.schema import ColumnsConfig
from ..errors import InputError, suggestion
from .answers import SPLITS, Answer, Table

REQUIRED = ("question", "reference_answer", "student_answer")
_OTHER_HEADERS = {
    "question": "prompt|question_text",
    "reference_answer": "reference|(model|right|correct|expected|desired)_answer",
    "student_answer": "answer|(student_)?response",
    "grade": r"(grade|label|score|points|marks?)_?\d*",
}
_SPLIT_NAMES = {name: name for name in SPLITS} | {
    "training": "train",
    "testing": "test",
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


def _candidates(column: str, headers: Sequence[str], chosen: ColumnsConfig) -> list[int]:
    """The header that the user chose, else the standard one, else those that commonly stand for it."""
    plain = [_plain(header) for header in headers]
    if header := getattr(chosen, column):
        exact = [i for i, given in enumerate(headers) if given == header]
        return exact or [i for i, name in enumerate(plain) if name == _plain(header)]
    taken = {_plain(header) for header in chosen.model_dump().values() if header}
    for pattern in ("grade|label" if column == "grade" else column, _OTHER_HEADERS.get(column, column)):
        if matches := [
            i for i, name in enumerate(plain) if re.fullmatch(pattern, name) and name not in taken
        ]:
            return matches
    return []


def is_header(cells: Sequence[str], chosen: ColumnsConfig) -> bool:
    """Whether a row names most of the required columns."""
    return sum(bool(_candidates(column, cells, chosen)) for column in REQUIRED) >= 2


def find_columns(headers: Sequence[str], chosen: ColumnsConfig, source: str) -> dict[str, int]:
    """The position of each standard column that the table has. Of two grade columns, neither is taken."""
    found: dict[str, int] = {}
    for column, header in chosen.model_dump().items():
        matches = _candidates(column, headers, chosen)
        if len(matches) == 1:
            found[column] = matches[0]
        elif matches and (header or column != "grade"):
            raise InputError(
                f"{source}: the columns {' and '.join(repr(headers[i]) for i in matches)} could each be "
                f"{column}. Rename one, or choose with data.columns.{column}=HEADER."
            )
        elif header or column in REQUIRED:
            raise InputError(
                f"{source}: no column {header or column!r} among {', '.join(map(repr, headers[:20]))}."
                f"{suggestion(header or column, headers, cutoff=0.8)} "
                f"Name it with data.columns.{column}=HEADER."
            )
    return found


def to_answers(
    table: Table, origins: Sequence[str], chosen: ColumnsConfig, source: str, split: str = "train"
) -> list[Answer]:
    """One answer per row. `split` stands unless the table has a split column."""
    columns = find_columns(table.columns, chosen, source)
    answers = [
        to_answer({"split": split} | {column: row[i] for column, i in columns.items()}, origin)
        for row, origin in zip(table.rows, origins, strict=True)
    ]
    for answer in answers:
        if split.startswith("test") and not answer.split.startswith("test"):
            raise InputError(
                f"{answer.origin}: its split column says {answer.split}, but it is stored as {split}. "
                "Move the row, or correct the column."
            )
    # Tagging and grading need no grade, so the choice between two columns waits until one is needed.
    rivals = tuple(table.columns[i] for i in _candidates("grade", table.columns, chosen))
    return [replace(answer, grade_columns=rivals) for answer in answers] if len(rivals) > 1 else answers


def to_answer(record: Mapping[str, Any], origin: str) -> Answer:
    """An answer from a mapping of the standard columns. A missing cell is empty text."""
    missing = [column for column in REQUIRED if column not in record]
    if missing:
        raise InputError(f"{origin}: no {' or '.join(missing)}. Each answer needs {', '.join(REQUIRED)}.")
    for column in (*REQUIRED, "grade"):
        if isinstance(record.get(column), list | tuple | dict):
            raise InputError(f"{origin}: {column} holds several values. Give it one text.")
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
