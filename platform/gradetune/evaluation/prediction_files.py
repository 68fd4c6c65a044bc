"""Grades that were predicted elsewhere, from a file that is matched to the answers row for row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..config.data import ColumnsConfig
from ..config.schema import DataConfig
from ..data.answers import Answer
from ..data.columns import cell_text, identifier
from ..data.files import sheets_of
from ..data.formats.delimited import unescaped
from ..data.formats.sheet import File
from ..data.headers import candidates, named
from ..data.markup import plain_text
from ..data.scale import MOST_LEVELS, Scale, collapse, infer_scale, number
from ..errors import InputError
from .predictions import Prediction

GRADE, CONFIDENCE = "predicted_grade", "confidence"
_Row = tuple[str, dict[str, Any]]


def read_predictions(
    file: File, answers: Sequence[Answer], config: DataConfig, column: str = GRADE
) -> tuple[list[Answer], list[Prediction]]:
    """The answers, each with its predicted grade and that grade's row, and the predictions themselves.

    Rows are matched by id where both sides have ids, and otherwise by their order.
    """
    rows = _rows(file, config, column)
    ids = [answer.id for answer in answers]
    if "id" in rows[0][1] and any(ids) and [_id(cells) for _, cells in rows] != ids:
        rows = _by_id(rows, answers, file)
    elif len(rows) != len(answers):
        raise InputError(
            f"{file.name} has {len(rows)} predictions for {len(answers)} answers. Give one for each answer, "
            "in the same order, or give both files an id column."
        )
    elif "id" in rows[0][1] and not any(ids) and "student_answer" not in rows[0][1]:
        raise InputError(
            f"{file.name} has ids, and the answers have none. Name theirs with data.columns.id=HEADER, "
            "or remove the column to match the rows by their order."
        )
    predicted, predictions = [], []
    for answer, (origin, cells) in zip(answers, rows, strict=True):
        if "student_answer" in cells:
            _require_same_text(answer, cells["student_answer"], origin, config)
        grade = collapse(unescaped(cell_text(cells[GRADE], origin, GRADE)).strip(), config.ways or 5)
        if not grade:
            raise InputError(f"{origin}: {GRADE} is empty. Fill it in, or take the answer out of the data.")
        predicted.append(replace(answer, grade=grade, origin=origin))
        predictions.append(Prediction(grade, _confidence(cells.get(CONFIDENCE), origin)))
    return predicted, predictions


def scale_for(answers: Sequence[Answer], predicted: Sequence[Answer], config: DataConfig) -> Scale:
    """The scale of the true grades, with any whole score that only the predictions hold.

    Fractional predictions add no levels. They count as given in distances, else as the nearest level.
    """
    scale = infer_scale(answers, config)
    if config.levels or scale.relative:
        return scale
    if not scale.numeric:
        return infer_scale([*answers, *predicted], config)
    scores = {scale.value(answer) for answer in predicted} - set(scale.values)
    if all(score % 1 == 0 for score in scores) and len(scale) + len(scores) <= MOST_LEVELS:
        return replace(Scale.points(sorted({*scale.values, *scores})), maximum=scale.maximum)
    return scale


def _rows(file: File, config: DataConfig, predicted: str) -> list[_Row]:
    # The readers find the header row, and with it the separator, by its column of answers.
    finding = DataConfig(
        columns=ColumnsConfig(student_answer=predicted, question=CONFIDENCE, id=config.columns.id),
        layout="table",
    )
    try:
        sheets = sheets_of(file, finding)
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror or error}.") from error
    sheets = [sheet for sheet in sheets if named(predicted, sheet.columns)]
    if len(sheets) != 1:
        raise InputError(
            f"{file.name}: a file of predictions needs one table with a column {predicted}, not "
            f"{len(sheets)}. Name its column with `evaluate --predicted HEADER`, and keep the data itself "
            "as DATA."
        )
    headers = sheets[0].columns
    places = {GRADE: named(predicted, headers), CONFIDENCE: named(CONFIDENCE, headers)} | {
        column: candidates(column, headers, config.columns) or candidates(column, headers, ColumnsConfig())
        for column in ("id", "student_answer")
    }
    if twice := [column for column, found in places.items() if len(found) > 1]:
        raise InputError(f"{file.name}: several columns could each be {twice[0]}. Keep one.")
    rows = [
        (origin, {column: row[found[0]] for column, found in places.items() if found})
        for origin, row in sheets[0].rows()
    ]
    if not rows:
        raise InputError(f"{file.name} holds no predictions. Give one row for each answer.")
    return rows


def _id(cells: dict[str, Any]) -> str:
    return unescaped(identifier(cells["id"]))


def _by_id(rows: Sequence[_Row], answers: Sequence[Answer], file: File) -> list[_Row]:
    found: dict[str, _Row] = {}
    for row in rows:
        if found.setdefault(_id(row[1]), row) is not row:
            raise InputError(f"{row[0]}: an earlier row has the id {_id(row[1])!r} too. Keep one of them.")
    seen = set()
    for answer in answers:
        if not answer.id or answer.id in seen:
            raise InputError(
                f"{answer.origin}: its id {answer.id!r} is empty or repeated. Give each its own."
            )
        if answer.id not in found:
            raise InputError(
                f"{file.name} has no prediction for the id {answer.id!r} ({answer.origin}). "
                "Add it, or take the answer out of the data."
            )
        seen.add(answer.id)
    return [found[answer.id] for answer in answers]


def _require_same_text(answer: Answer, cell: Any, origin: str, config: DataConfig) -> None:
    text = cell_text(cell, origin, "the answer")
    forms = (plain_text(form, config.html).split() for form in (text, unescaped(text)))
    if answer.student_answer.split() not in forms:
        raise InputError(
            f"{origin} holds another answer than {answer.origin}. Put the predictions in the data's order, "
            "or give both files the same id column."
        )


def _confidence(cell: Any, origin: str) -> float | None:
    if not (text := cell_text(cell, origin, CONFIDENCE).strip()):
        return None
    if (value := number(text)) is None or not 0 <= value <= 1:
        raise InputError(
            f"{origin}: the confidence {text!r} is not a number from 0 to 1. Correct or remove it."
        )
    return value
