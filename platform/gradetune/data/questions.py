"""Questions and their references in a second file."""

from dataclasses import dataclass
from typing import Any

from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from .columns import ColumnMap, cell_text, identifier, references_of
from .formats.sheet import Sheet, is_blank
from .scale import number

MOVABLE = ("question", "reference_answer", "question_id", "max_grade")
"""The columns that may be in either the file of answers or the file of questions."""


@dataclass(frozen=True)
class Questions:
    name: str
    column_map: ColumnMap
    by_id: dict[str, dict[str, Any]]
    by_text: dict[str, list[dict[str, Any]]]

    @classmethod
    def of(cls, sheet: Sheet, config: DataConfig) -> "Questions":
        """Rows that share an id are one question with several references. Without ids, the text decides."""
        column_map = ColumnMap.of(
            sheet, config, ["reference_answer"], optional=[*type(config.columns).model_fields]
        )
        key_column = next((c for c in ("question_id", "id", "question") if c in column_map.positions), None)
        if key_column is None:
            raise InputError(
                f"{sheet.name}: no column says which question a row is. Name it with "
                "data.columns.question_id=HEADER."
            )
        # HTML is kept here, because it is converted when the answer is read.
        as_typed = config.model_copy(update={"html": "keep"})
        found: dict[str, dict[str, Any]] = {}
        for origin, row in sheet.rows():
            record = column_map.record(row)
            if not (key := _key(record[key_column])):
                raise InputError(f"{origin}: its {key_column} is empty. Fill it in.")
            question = found.setdefault(key, {"reference_answer": []})
            question["reference_answer"] += references_of(record, origin, as_typed)
            if key_column != "question":
                question["question_id"] = key
            for column in ("question", "max_grade"):
                cell = record.get(column)
                if not is_blank(cell) and not _agree(question.setdefault(column, cell), cell):
                    raise InputError(
                        f"{origin}: an earlier row gives {key!r} another {column}. "
                        "Give each question its own id."
                    )
                cell_text(cell, origin, column)
        by_text: dict[str, list[dict[str, Any]]] = {}
        for question in found.values():
            by_text.setdefault(_key(question.get("question")), []).append(question)
        by_text.pop("", None)
        return cls(sheet.name, column_map, found if key_column != "question" else {}, by_text)

    def completed(self, record: dict[str, Any], origin: str) -> dict[str, Any]:
        """An answer's record with its question's text, references and maximum."""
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
        own = {c: record[c] for c in ("reference_answer", "max_grade") if not is_blank(record.get(c))}
        return record | matches[0] | own


def _key(cell: Any) -> str:
    return " ".join(identifier(cell).split())


def _agree(one: Any, other: Any) -> bool:
    value = number(_key(one))
    return _key(one) == _key(other) or (value is not None and value == number(_key(other)))
