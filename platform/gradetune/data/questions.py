"""Questions and their references in a second file."""

import logging
from dataclasses import dataclass
from typing import Any

from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from .columns import ColumnMap, cell_text, identifier, references_of
from .formats.sheet import Sheet, is_blank
from .rubrics import by_level
from .scale import number

log = logging.getLogger(__name__)
MOVABLE = ("question", "reference_answer", "question_id", "max_grade", "rubric")
"""The columns that may be in either the file of answers or the file of questions."""
_OF_ANSWERS = ("student_answer", "grade", "split")


@dataclass(frozen=True)
class Questions:
    name: str
    column_map: ColumnMap
    by_id: dict[str, dict[str, Any]]
    by_text: dict[str, list[dict[str, Any]]]

    @classmethod
    def of(cls, sheet: Sheet, config: DataConfig) -> "Questions":
        """Rows that share an id are one question with several references. Without ids, the text decides."""
        column_map = ColumnMap.of(sheet, config, ["reference_answer"], (*MOVABLE, "id"), _OF_ANSWERS)
        key_column = next((c for c in ("question_id", "id", "question") if c in column_map.positions), None)
        if key_column is None:
            raise InputError(
                f"{sheet.name}: no column says which question a row is. Name it with "
                "data.columns.question_id=HEADER."
            )
        # HTML is kept here, because it is converted when the answer is read.
        as_typed = config.model_copy(update={"html": "keep"})
        found: dict[str, dict[str, Any]] = {}
        nameless = set()
        for origin, row in sheet.rows():
            record = column_map.record(row)
            if not (key := _key(record[key_column])):
                raise InputError(f"{origin}: its {key_column} is empty. Fill it in.")
            nameless |= {n + 1 for n, cell in enumerate(row) if not (sheet.columns[n] or is_blank(cell))}
            question = found.setdefault(key, {"reference_answer": []})
            question["reference_answer"] += references_of(record, origin, as_typed)
            if key_column != "question":
                question["question_id"] = key
            for column in ("question", "max_grade", "rubric"):
                if not _is_empty(cell := record.get(column)):
                    if not _agree(question.setdefault(column, cell), cell):
                        raise InputError(
                            f"{origin}: an earlier row gives {key!r} another {column}. "
                            "Give each question its own id."
                        )
                    if column != "rubric":
                        cell_text(cell, origin, column)
            if not (
                question["reference_answer"] or "rubric" in question or config.columns.reference_answer == ""
            ):
                raise InputError(f"{origin}: the reference answer is empty. Fill it in, or give a rubric.")
        if nameless - {1}:  # the first is often the index that pandas writes
            log.warning(
                "%s: column %d has no header, and is not read. Head further references reference_2, "
                "reference_3 and so on.",
                sheet.name,
                min(nameless - {1}),
            )
        by_text: dict[str, list[dict[str, Any]]] = {}
        for question in found.values():
            by_text.setdefault(_key(question.get("question")), []).append(question)
        by_text.pop("", None)
        return cls(sheet.name, column_map, found if key_column != "question" else {}, by_text)

    def completed(self, record: dict[str, Any], origin: str) -> dict[str, Any]:
        """An answer's record with its question's text, references, rubric and maximum."""
        by_id = bool(self.by_id) and "question_id" in record
        if not by_id and "question" not in record:
            raise InputError(
                f"{origin}: no column links it to a question of {self.name}. Name the one that does, as in "
                "data.columns.question_id=id or data.columns.question=HEADER."
            )
        key = _key(record["question_id" if by_id else "question"])
        matches = [self.by_id[key]] if key in self.by_id else [] if by_id else self.by_text.get(key, [])
        if len(matches) != 1:
            raise InputError(
                f"{origin}: {self.name} has {len(matches) or 'no'} questions {key[:80]!r}."
                f"{'' if matches else suggestion(key, self.by_id or self.by_text, cutoff=0.8)} "
                "Give each question one id, the same in both files."
            )
        return _joined(record, matches[0])

    def of_export(self, record: dict[str, Any], shares_its_text: bool) -> dict[str, Any] | None:
        """By its text first, since teachers seldom know a platform's ids. None if it is not listed."""
        matches = [] if shares_its_text else self.by_text.get(_key(record["question"]), [])
        match = matches[0] if len(matches) == 1 else self.by_id.get(_key(record["question_id"]))
        return None if match is None else _joined(record, match)


def _joined(record: dict[str, Any], question: dict[str, Any]) -> dict[str, Any]:
    own = {c: record[c] for c in ("reference_answer", "max_grade", "rubric") if not _is_empty(record.get(c))}
    return record | question | own


def _is_empty(cell: Any) -> bool:
    levels = by_level(cell)
    return is_blank(cell) if levels is None else all(map(is_blank, levels.values()))


def _key(cell: Any) -> str:
    return " ".join(identifier(cell).split())


def _agree(one: Any, other: Any) -> bool:
    value = number(_key(one))
    return _key(one) == _key(other) or (value is not None and value == number(_key(other)))
