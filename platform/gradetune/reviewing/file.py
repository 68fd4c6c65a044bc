"""A review file's columns, and when one may be replaced."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..config.schema import DataConfig
from ..data.answers import Answer, Corpus, Table, with_added
from ..data.columns import column_of
from ..data.exports import REVIEWED, same_grade
from ..data.files import review_sheet
from ..data.formats.workbook import has_more_than_answers
from ..data.headers import (
    DUE,
    GRADED_BY,
    REVIEW_STATE,
    candidates,
    further_references,
    is_review,
    named,
    rubric_levels,
)
from ..data.layouts import ADDED
from ..errors import InputError
from ..grader.grader import graded_columns
from ..grader.spec import GraderSpec
from .given import FINAL, typed_since
from .state import checksum, read_state

ORDER = "review_order"
COLUMNS = (DUE, REVIEWED, FINAL, GRADED_BY, ORDER, REVIEW_STATE)


def to_show(
    corpus: Corpus, answers: Sequence[Answer], read: Sequence[Answer], spec: GraderSpec, config: DataConfig
) -> Table:
    """The input, without an earlier grading's results. `read` are the answers as the grader knows them."""
    headers = corpus.table.columns
    ours = {*COLUMNS} if is_review(headers) else {headers[n] for n in named(REVIEWED, headers)}
    if "predicted_grade" in headers:
        ours |= {*graded_columns(spec.scale, True, True), *filter(ADDED.fullmatch, headers)}
    kept = [n for n, header in enumerate(headers) if header not in ours]
    more = {} if is_review(headers) else _of_questions(headers, answers, read, config)
    rows = zip(corpus.table.rows, *more.values(), strict=True)
    columns = with_added([headers[n] for n in kept], [*more])
    return Table(columns, [[*(row[n] for n in kept), *cells] for row, *cells in rows])


def _of_questions(
    headers: Sequence[str], answers: Sequence[Answer], read: Sequence[Answer], config: DataConfig
) -> dict[str, list[Any]]:
    """The columns that another file or the grader supplied. A person needs them, and so does an update."""
    chosen = config.columns
    own = [answer if answer.reference_answer else known for answer, known in zip(answers, read, strict=True)]
    more = {
        getattr(chosen, column) or column: [getattr(answer, column) or "" for answer in own]
        for column in ("question", "reference_answer", "max_grade", "rubric")
        if getattr(chosen, column) != "" and not candidates(column, headers, chosen)
        if column != "rubric" or not rubric_levels(headers, chosen, ())
    }
    if not further_references(headers, candidates("reference_answer", headers, chosen)):
        others = [answer.other_references * bool(answer.reference_answer) for answer in answers]
        for n in range(max(map(len, others))):
            more[f"reference_{n + 2}"] = ["".join(texts[n : n + 1]) for texts in others]
    return {header: cells for header, cells in more.items() if any(cells)}


def require_nothing_lost(output: Path, answers: Sequence[Answer], config: DataConfig, is_input: bool) -> None:
    """The file that is to be replaced may hold a person's work. `answers` have the grades to be kept."""
    if (sheet := review_sheet(output)) is None:
        return
    if has_more_than_answers(output):
        raise InputError(f"-o {output} has comments or tabs that a new round would lose. Give another file.")
    table, kept, lost = (
        Table(sheet.columns, [row for _, row in sheet.rows()]),
        defaultdict[int, list[str]](list),
        0,
    )
    for answer in answers:
        kept[checksum(answer.student_answer)] += filter(None, [answer.grade])
    grade = next((sheet.columns[n] for n in candidates("grade", sheet.columns, config.columns)), "grade")
    columns = (column_of(table, header) for header in (REVIEW_STATE, grade, REVIEWED, FINAL, GRADED_BY))
    for cell, *cells in () if is_input else zip(*columns, strict=True):
        state = None
        with suppress(InputError):
            state = read_state(cell, "")
        own, typed = kept[state.text] if state else [], typed_since(state, *cells)
        # What an earlier round has read may since have been corrected in the input.
        lost += not all(any(same_grade(a, b) for b in own) for a in typed) or bool(cells[1] and not own)
    if lost:
        raise InputError(
            f"-o {output} holds {lost} grades that would be lost. For the next round, give that file as "
            "DATA. For a new review, give -o another file."
        )
