"""Turning a row's cells into an answer."""

import datetime
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from .answers import SPLITS, Answer, Table
from .claims import checked, marks_by_rubric
from .formats.json_lines import as_text
from .formats.sheet import Row, Sheet, is_blank
from .headers import (
    WITHOUT_REFERENCE,
    candidates,
    find_columns,
    further_references,
    named,
    possible_grades,
    require_split,
    rubric_levels,
)
from .limits import CELL_CHARACTERS, long_cell
from .markup import plain_text
from .rubrics import as_lines, as_reference, by_level
from .scale import DECIMAL_HINT, collapse, number

log = logging.getLogger(__name__)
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
    references: tuple[int, ...] = ()
    """The columns of further references, such as `reference_2`."""
    raters: tuple[int, ...] = ()
    """The columns of `data.raters`, or else those that could each be the grade."""
    rubrics: dict[int, str] = field(default_factory=dict)
    """The columns that each hold the rubric of one level, with that level."""
    features: dict[str, int] = field(default_factory=dict)
    """The columns of `data.features`."""

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        config: DataConfig,
        required: Sequence[str],
        optional: Sequence[str] = (),
        ignored: Sequence[str] = (),
    ) -> "ColumnMap":
        """A rubric will do for a required reference, and so will the user's word that there is none."""
        has_answers = "student_answer" not in ignored
        features = {header: _place(header, sheet, "features") for header in config.features if has_answers}
        # A feature's header, such as `llm_score`, must not pass for the grade's.
        headers = tuple("" if n in features.values() else h for n, h in enumerate(sheet.columns))
        chosen = config.columns
        if has_answers and chosen.rubric is None and (marks := marks_by_rubric(sheet, chosen)):
            log.warning(
                "%s: %s is not read as a rubric, since it holds only numbers or differs within a question. "
                "If it is one, give each question its own id, or put the rubrics in data.questions=FILE.",
                sheet.name,
                " with ".join(map(repr, marks)),
            )
            chosen = chosen.model_copy(update={"rubric": ""})
        has_rubric = candidates("rubric", headers, chosen) or rubric_levels(headers, chosen, ())
        if has_rubric or chosen.reference_answer == "":
            required = [column for column in required if column != "reference_answer"]
        positions = find_columns(headers, chosen, sheet.name, required, optional, ignored)
        used = [*positions.values()]
        if has_answers:  # ids that join it to a file of questions are checked by that
            unnamed = [c for c in positions if getattr(chosen, c) is None]
            positions = checked(sheet, positions, {*unnamed} - {"question_id"}.intersection(optional))
        raters = [] if "grade" in (*positions, *ignored) else possible_grades(headers, chosen, used)
        if config.raters and "grade" not in ignored:
            positions.pop("grade", None)
            raters = [_rater(header, sheet, positions) for header in config.raters]
        references = () if chosen.reference_answer == "" else tuple(further_references(headers, used))
        return cls(headers, positions, references, (*raters,), rubric_levels(headers, chosen, used), features)

    @property
    def gives_reference(self) -> bool:
        return bool(self.rubrics) or not self.positions.keys().isdisjoint(("reference_answer", "rubric"))

    def record(self, row: Row) -> dict[str, Any]:
        record = {column: row[i] for column, i in self.positions.items()}
        if self.references:
            record["other_references"] = [cell for i in self.references for cell in several(row[i])]
        if self.raters:
            record["ratings"] = [(self.headers[i], row[i]) for i in self.raters]
        if self.rubrics:
            record["rubric"] = {level: row[i] for i, level in self.rubrics.items()}
        return record | {"features": {header: row[i] for header, i in self.features.items()}}

    def mapped(self) -> dict[str, Any]:
        """The header of each standard column."""
        lists = {"other_references": self.references, "raters": self.raters, "rubric": (*self.rubrics,)}
        return {column: self.headers[i] for column, i in self.positions.items()} | {
            name: [self.headers[i] for i in places] for name, places in lists.items() if places
        }


def _place(header: str, sheet: Sheet, setting: str) -> int:
    if len(found := named(header, sheet.columns)) != 1:
        raise InputError(
            f"{sheet.name}: {len(found) or 'no'} columns have the header {header!r}, which is among "
            f"data.{setting}.{suggestion(header, set(sheet.columns) - {header})} Give it a column of its own."
        )
    return found[0]


def _rater(header: str, sheet: Sheet, positions: Mapping[str, int]) -> int:
    own = _place(header, sheet, "raters")
    if roles := [column for column, place in positions.items() if place == own]:
        raise InputError(
            f"{sheet.name}: data.raters names {header!r}, which is the {roles[0]}. Leave it out."
        )
    return own


def to_answer(record: Mapping[str, Any], origin: str, config: DataConfig = _DEFAULTS) -> Answer:
    """An answer from a mapping of the standard columns. A missing cell is empty text."""
    needed = ["student_answer"] if config.columns.reference_answer == "" else REQUIRED
    if missing := [column for column in needed if column not in record]:
        raise InputError(f"{origin}: no {' or '.join(missing)}. Each answer needs {', '.join(needed)}.")

    def text(column: str) -> str:
        return cell_text(record.get(column), origin, column)

    rubric, standing_in = rubric_of(record.get("rubric"), origin, config)
    references = references_of(record, origin, config) or [standing_in]
    if not references[0] and config.columns.reference_answer != "":
        raise InputError(
            f"{origin}: the reference answer is empty. Give every row its question's reference. "
            f"{WITHOUT_REFERENCE}"
        )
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
        max_grade=_maximum(_number(record.get("max_grade"), origin, "max_grade", config), origin),
        rubric=rubric,
        marked_ungraded=bool(config.ungraded) and not grade and (bool(config.raters) or not ratings),
        features={h: _value(cell, origin, h, config) for h, cell in record.get("features", {}).items()},
        same_quiz=config.same_quiz or identifier(record.get("same_quiz")).casefold() == "true",
    )


def _value(cell: Any, origin: str, header: str, config: DataConfig) -> float:
    if (value := number(text := _number(cell, origin, header, config))) is None:
        raise InputError(
            f"{origin}: {header} is {repr(text[:40]) if text else 'empty'}, and a column of data.features "
            f"needs a number in every row. Fill it in.{DECIMAL_HINT * (',' in text)}"
        )
    return value


def references_of(record: Mapping[str, Any], origin: str, config: DataConfig) -> list[str]:
    cells = several(record.get("reference_answer")) + several(record.get("other_references"))
    found = [plain_text(cell_text(cell, origin, "reference_answer"), config.html) for cell in cells]
    if config.reference_separator:
        found = [part.strip() for text in found for part in text.split(config.reference_separator)]
    return [text for text in found if text.strip()]


def rubric_of(cell: Any, origin: str, config: DataConfig) -> tuple[str, str]:
    """The whole rubric, and the part of it that stands in for a missing reference."""
    if cell is None:
        return "", ""

    def text(part: Any) -> str:
        lines = (cell_text(as_text(one), origin, "rubric") for one in several(part) if not is_blank(one))
        return plain_text("\n".join(lines), config.html).strip()

    if (levels := by_level(cell)) is None:
        return (whole := text(cell)), whole
    texts = {str(level): own for level, part in levels.items() if (own := text(part))}
    return as_lines(texts), as_reference(texts, config)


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
    if is_blank(cell):
        return ""
    # One empty cell makes pandas store a column of whole numbers as floats.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _grade(cell: Any, origin: str, column: str, config: DataConfig) -> str:
    text = _number(cell, origin, column, config)
    for mark in config.ungraded:
        if text.casefold() == mark.casefold() or (number(mark) is not None and number(mark) == number(text)):
            return ""
    return text


def _number(cell: Any, origin: str, column: str, config: DataConfig) -> str:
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


def column_of(table: Table, header: str) -> list[str]:
    """A column as text, or empty ones if there is none. Of several such, the first with a value counts."""
    places = named(header, table.columns)
    return [next(filter(None, (identifier(row[n]) for n in places)), "") for row in table.rows]
