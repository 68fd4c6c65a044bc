"""Turning a row's cells into an answer."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from .answers import SPLITS, Answer
from .formats.sheet import Row, Sheet, is_blank
from .headers import candidates, find_columns, further_references, named, require_split
from .limits import CELL_CHARACTERS, long_cell
from .markup import plain_text
from .scale import DECIMAL_HINT, collapse, number

REQUIRED = ("question", "reference_answer", "student_answer")
_DEFAULTS = DataConfig()
_GROUPED = {
    ",": re.compile(r"[+-]?([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?"),
    ".": re.compile(r"[+-]?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?"),
}


@dataclass(frozen=True)
class ColumnMap:
    """Where a sheet keeps each standard column."""

    headers: tuple[str, ...]
    positions: dict[str, int]
    references: tuple[int, ...]
    """The columns of further references, such as `reference_2`."""
    raters: tuple[int, ...]
    """The columns of `data.raters`, or else those that could each be the grade."""

    @classmethod
    def of(
        cls, sheet: Sheet, config: DataConfig, required: Sequence[str], optional: Sequence[str] = ()
    ) -> "ColumnMap":
        headers = sheet.columns
        positions = find_columns(headers, config.columns, sheet.name, required, optional)
        raters = [] if "grade" in positions else candidates("grade", headers, config.columns)
        if config.raters and "student_answer" in required:
            positions.pop("grade", None)
            raters = [_rater(header, sheet) for header in config.raters]
        return cls(headers, positions, tuple(further_references(headers, [*positions.values()])), (*raters,))

    def record(self, row: Row) -> dict[str, Any]:
        record = {column: row[i] for column, i in self.positions.items()}
        if self.references:
            record["other_references"] = [cell for i in self.references for cell in several(row[i])]
        if self.raters:
            record["ratings"] = [(self.headers[i], row[i]) for i in self.raters]
        return record

    def mapped(self) -> dict[str, Any]:
        """The header of each standard column."""
        lists = {"other_references": self.references, "raters": self.raters}
        return {column: self.headers[i] for column, i in self.positions.items()} | {
            name: [self.headers[i] for i in places] for name, places in lists.items() if places
        }


def _rater(header: str, sheet: Sheet) -> int:
    if len(found := named(header, sheet.columns)) != 1:
        raise InputError(
            f"{sheet.name}: data.raters names {header!r}, and {len(found)} columns have that header."
            f"{suggestion(header, set(sheet.columns) - {header})} Name each rater's own column."
        )
    return found[0]


def to_answer(record: Mapping[str, Any], origin: str, config: DataConfig = _DEFAULTS) -> Answer:
    """An answer from a mapping of the standard columns. A missing cell is empty text."""
    if missing := [column for column in REQUIRED if column not in record]:
        raise InputError(f"{origin}: no {' or '.join(missing)}. Each answer needs {', '.join(REQUIRED)}.")

    def text(column: str) -> str:
        return cell_text(record.get(column), origin, column)

    references = references_of(record, origin, config)
    ratings = [(header, _grade(cell, origin, header, config)) for header, cell in record.get("ratings", ())]
    grade = _mean(ratings, origin) if config.raters else _grade(record.get("grade"), origin, "grade", config)
    split = record.get("split", "train")
    return Answer(
        question=plain_text(text("question"), config.html),
        reference_answer=references[0],
        student_answer=plain_text(text("student_answer"), config.html),
        grade=collapse(grade or None, config.ways or 5),
        other_references=tuple(references[1:]),
        id=identifier(record.get("id")),
        question_id=identifier(record.get("question_id")),
        split=split if split in SPLITS else require_split(text("split"), origin, config.split_names),
        origin=origin,
        grade_columns=() if config.raters else tuple(header for header, _ in ratings),
        ratings=tuple(rating for _, rating in ratings),
        max_grade=_maximum(_grade(record.get("max_grade"), origin, "max_grade", config), origin),
    )


def references_of(record: Mapping[str, Any], origin: str, config: DataConfig) -> list[str]:
    cells = several(record.get("reference_answer")) + several(record.get("other_references"))
    found = [plain_text(cell_text(cell, origin, "reference_answer"), config.html) for cell in cells]
    if config.reference_separator:
        found = [part.strip() for text in found for part in text.split(config.reference_separator)]
    if not (found := [text for text in found if text.strip()]):
        raise InputError(
            f"{origin}: the reference answer is empty. Give every row its question's reference, "
            "or list them once in a second file, data.questions=FILE."
        )
    return found


def several(cell: Any) -> list[Any]:
    if cell is None or isinstance(cell, str):
        return [] if cell is None else [cell]
    return list(cell) if isinstance(cell, list | tuple) or getattr(cell, "ndim", None) else [cell]


def cell_text(cell: Any, origin: str, column: str) -> str:
    if cell is None:
        return ""
    if not isinstance(cell, str):
        if isinstance(cell, list | tuple | dict) or getattr(cell, "ndim", None):
            raise InputError(f"{origin}: {column} holds several values. Give it one text.")
        if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
            raise InputError(
                f"{origin}: {column} is stored as the date or time {cell}, as happens to 1/2 in a "
                "spreadsheet, so what was typed is not known. Format the column as text, and type it again."
            )
        if isinstance(cell, bytes):
            try:
                cell = cell.decode()
            except UnicodeDecodeError as error:
                raise InputError(
                    f"{origin}: {column} holds bytes that are not UTF-8. Store it as text."
                ) from error
        elif isinstance(cell, bool):
            cell = str(cell).lower()
        elif is_blank(cell):
            return ""
    if len(text := str(cell)) > CELL_CHARACTERS:
        raise long_cell(origin, column)
    return text


def identifier(cell: Any) -> str:
    if cell is None or is_blank(cell):
        return ""
    # One empty cell makes pandas store a column of whole numbers as floats.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _grade(cell: Any, origin: str, column: str, config: DataConfig) -> str:
    if cell is None:
        return ""
    text = cell_text(cell, origin, column).strip()
    # data.decimal applies only to text, and not to a cell that the file stores as a number.
    if config.decimal and type(cell) is str and _GROUPED[config.decimal].fullmatch(text):
        return text.replace("." if config.decimal == "," else ",", "").replace(",", ".")
    return text


def _mean(ratings: Sequence[tuple[str, str]], origin: str) -> str:
    given = [rating for _, rating in ratings if rating]
    scores = [score for rating in given if (score := number(rating)) is not None]
    if given and len(scores) == len(given):
        return f"{sum(scores) / len(scores):.10g}"
    if len({rating.casefold() for rating in given}) > 1:
        raise InputError(
            f"{origin}: the raters give {' and '.join(map(repr, given))}, which have no mean. "
            f"Choose one rater with data.columns.grade=HEADER.{DECIMAL_HINT * any(',' in g for g in given)}"
        )
    return given[0] if given else ""


def _maximum(text: str, origin: str) -> float | None:
    if not text:
        return None
    if (value := number(text)) is None or value <= 0:
        raise InputError(
            f"{origin}: the maximum {text!r} is not a number above 0. Correct it, or write "
            f"data.columns.max_grade= to ignore the column.{DECIMAL_HINT * (',' in text)}"
        )
    return value
