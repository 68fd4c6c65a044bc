"""A header is a claim. These hold a column that was found by its header against what its cells hold."""

import logging
from collections.abc import Collection, Mapping
from itertools import islice

from ..config.data import ColumnsConfig
from ..errors import InputError
from .formats.sheet import Sheet, is_blank
from .headers import candidates, rubric_levels
from .scale import number

log = logging.getLogger(__name__)
_ROWS_READ, _FEWEST_ROWS, _NEARLY_ALL, _FEWEST_WORDS = 5000, 4, 0.9, 4
_TEXTS = ("question", "reference_answer")


def marks_by_rubric(sheet: Sheet, chosen: ColumnsConfig) -> list[str]:
    """The headers that look like a rubric's, if their cells mark each answer and so give its grade away.

    Such a column holds only numbers, or differs among the answers to one question.
    """
    headers = sheet.columns
    if not (places := [*candidates("rubric", headers, chosen), *rubric_levels(headers, chosen, ())]):
        return []
    asked = [n for c in ("question_id", *_TEXTS) for n in candidates(c, headers, chosen)]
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


def checked(sheet: Sheet, positions: Mapping[str, int], claims: Collection[str]) -> dict[str, int]:
    """The positions, without a question's id that numbers the answers. Only `claims` are checked."""
    found = dict(positions)
    if {"question_id", "max_grade"}.isdisjoint(claims):
        return found
    rows = [
        (origin, {column: "" if is_blank(row[n]) else str(row[n]).strip() for column, n in found.items()})
        for origin, row in islice(sheet.rows(), _ROWS_READ)
    ]
    if "question_id" in claims and _numbers_answers([cells for _, cells in rows]):
        header = sheet.columns[found.pop("question_id")]
        log.info(
            "%s: %r differs from answer to answer, so the texts identify a question.", sheet.name, header
        )
    maxima: dict[tuple[str, ...], float] = {}
    for origin, cells in rows if "max_grade" in claims else ():
        question = tuple(cells[column] for column in ("question_id", *_TEXTS) if column in found)
        most = number(cells.get("max_grade", ""))
        if any(question) and most is not None and maxima.setdefault(question, most) != most:
            header = sheet.columns[found["max_grade"]]
            raise InputError(
                f"{origin}: {header} is {most:g}, and {maxima[question]:g} for another answer to this "
                "question, so it does not look like the question's maximum. To ignore the column, write "
                f"data.columns.max_grade= with no name. If it is one, say 'data.columns.max_grade={header}'."
            )
    return found


def _numbers_answers(rows: list[dict[str, str]]) -> bool:
    """Different questions can share their texts, but not one answer apiece."""
    texts = [tuple(cells.get(column, "") for column in _TEXTS) for cells in rows]
    are_telling = all(reference or len(text.split()) >= _FEWEST_WORDS for text, reference in texts)
    with_ids = {(cells["question_id"], own) for cells, own in zip(rows, texts, strict=True)}
    is_apiece = len(with_ids) >= max(_NEARLY_ALL * len(rows), _FEWEST_ROWS)
    return are_telling and is_apiece and 2 * len(set(texts)) <= len(rows)
