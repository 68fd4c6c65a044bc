"""Which grades of a file are a person's, wherever they were typed."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import repeat

from scipy.special import pdtr

from ..config.data import ColumnsConfig
from ..config.schema import DataConfig
from ..data.answers import Answer, Corpus
from ..data.columns import column_of, to_answer
from ..data.exports import OF_REVIEW, REVIEWED, SAME_CONFIDENCE, same_grade
from ..data.formats.delimited import unescaped
from ..data.headers import GRADED_BY, is_review, plain
from ..data.scale import number
from ..errors import InputError
from ..grader.grader import BaseGrader, Graded
from ..registry.models import located
from .state import RowState, states_of

log = logging.getLogger(__name__)
_OUR_OWN = ("predictedgrade", "expectedgrade")
_FEWEST_COPIES, _LEAST_CHANCE, _USUAL_CONFIDENCE = 10, 0.05, 0.95
_MOST_CHANGED = 0.02
_NO = ("false", "0")
FINAL, PERSON, MODEL = "final_grade", "person", "model"
Load = Callable[[], BaseGrader]


@dataclass
class GivenRow:
    answer: Answer
    """With a person's grade, or with none."""
    predicted: str
    confidence: str
    needs_review: str
    known: str
    version: str
    reviewed: str
    stated: str
    """Its cell under `grade`, whoever gave that."""

    @property
    def skipped(self) -> bool:
        return self.needs_review.casefold() in _NO

    @property
    def kind(self) -> str:
        return "new" if self.known.casefold() in _NO else "known"


def given_grades(corpus: Corpus, config: DataConfig, version: str | None, load: Load) -> list[GivenRow]:
    """`load` gives the grader of this `version`, which is needed only for a file that `grade` wrote."""
    if ours := [
        h for h in (config.columns.grade or "", *(config.raters or ())) if plain(h).startswith(_OUR_OWN)
    ]:
        raise InputError(
            f"{ours[0]} holds the grader's own grades, from which it can learn nothing but its mistakes. "
            f"Have a person's grades put in a column {REVIEWED}."
        )
    headers = (*OF_REVIEW[:-1], "model_version", REVIEWED)
    rows = [
        GivenRow(answer, *[*cells, answer.grade or ""])
        for answer, *cells in zip(corpus.answers, *(column_of(corpus.table, h) for h in headers), strict=True)
    ]
    if is_review(corpus.table.columns):
        states, *marks = states_of(corpus), *(column_of(corpus.table, h) for h in (FINAL, GRADED_BY))
        for row, state, final, by in zip(rows, states or repeat(None), *marks, strict=False):
            typed = typed_since(state, row.stated, row.reviewed, final, by)
            if not all(same_grade(one, typed[0]) for one in typed):
                raise InputError(
                    f"{row.answer.origin}: the grades {' and '.join(typed)} were typed in different columns. "
                    f"Keep the right one in {REVIEWED}, and empty the others."
                )
            row.reviewed, row.answer = (
                next(iter(typed), row.reviewed),
                replace(row.answer, grade=None, ratings=(), grade_columns=()),
            )
    elif any(row.predicted or row.needs_review for row in rows):
        for row in rows:
            row.answer = _unescaped(row.answer)
        _find_corrections(rows, version, load)
        _refuse_copies(rows, corpus.name)
    as_grade = config.model_copy(update={"raters": None, "columns": ColumnsConfig(reference_answer="")})
    for row in rows:
        if row.reviewed:
            record = {"student_answer": "", "grade": unescaped(row.reviewed)}
            row.answer = replace(row.answer, grade=to_answer(record, row.answer.origin, as_grade).grade)
    return rows


def typed_since(state: RowState | None, grade: str, reviewed: str, final: str, graded_by: str) -> list[str]:
    """What a person has put in a review's row since it was written. Its model's grade, copied, is not that.

    Each round moves people's grades to `reviewed_grade`, so a `grade` counts only when it is new.
    """
    is_models = state.by_model if state else graded_by == MODEL
    written = state.final if state else final * bool(graded_by)
    was_graded = state.grade if state else grade * bool(graded_by == PERSON and reviewed)
    pairs = [(reviewed, state.reviewed if state else ""), (final, written)]
    pairs += [(grade, was_graded)] * (not (is_models and same_grade(grade, written)))
    return [now for now, before in pairs if now and not same_grade(now, before)]


def _find_corrections(rows: Sequence[GivenRow], own_version: str | None, load: Load) -> None:
    """People also type over the predictions. The version that made those tells which they changed.

    Such a grade becomes the row's `reviewed` one, and a prediction whose column has gone is put back.
    """
    by_version = defaultdict(list)
    for row in rows:
        if not row.reviewed and (row.predicted or row.answer.grade):
            by_version[row.version].append(row)
    for version, own in by_version.items():
        grader = _grader_of(version, own_version, load)
        log.info("Looking among %d grades for those that a person has changed.", len(own))
        for row, again in zip(own, grader.grade([row.answer for row in own]), strict=True):
            if not row.predicted:
                row.predicted = again.predicted_grade
            elif _is_corrected(row, again, grader):
                row.reviewed = row.predicted


def _grader_of(version: str, own_version: str | None, load: Load) -> BaseGrader:
    """If there is no such version, it may be a copy of the one at hand."""
    if version != own_version and "/" in version:
        with suppress(InputError):
            return BaseGrader.load(located(f"models:/{version}")[0])
    return load()


def _is_corrected(row: GivenRow, again: Graded, grader: BaseGrader) -> bool:
    """The row's confidence shows whether the grader saw the answer as it does now."""
    if same_grade(row.predicted, again.predicted_grade):
        return False
    stated, scale = number(row.confidence), grader.scale
    is_as_then = stated is not None and abs(stated - (again.confidence or 0)) < SAME_CONFIDENCE
    if row.answer.grade and (not is_as_then or same_grade(row.predicted, row.answer.grade)):
        return False  # it has a person's grade, whoever made the prediction
    typed = replace(grader.read([row.answer])[0].answer, grade=unescaped(row.predicted))
    of_typed = again.probabilities.get(scale.names[scale.level(typed)], math.inf)
    if stated is not None and abs(stated - of_typed) < SAME_CONFIDENCE:
        return False  # a near tie, which other hardware decided the other way
    if is_as_then and not row.answer.grade:
        return True
    raise InputError(
        f"{row.answer.origin}: its predicted_grade is {row.predicted}, but {again.model_version} gives "
        f"{again.predicted_grade}, and it is not known which grade is meant. Put any that a person typed "
        f"there in a column {REVIEWED}, and delete the column predicted_grade."
    )


def _refuse_copies(rows: Sequence[GivenRow], name: str) -> None:
    """A person who grades for themselves differs from the grader now and then, as its confidence says."""
    for skipped, which in ((True, "skipped"), (False, "needed")):
        own = [row for row in rows if row.skipped == skipped and row.answer.grade and not row.reviewed]
        expected = sum(1 - (number(row.confidence) or _USUAL_CONFIDENCE) for row in own)
        changed = sum(not same_grade(row.answer.grade or "", row.predicted) for row in own)
        is_close = len(own) >= _FEWEST_COPIES and changed <= _MOST_CHANGED * len(own)
        if is_close and pdtr(changed, expected) < _LEAST_CHANCE:
            raise InputError(
                f"{name}: {len(own) - changed} of the {len(own)} grades of the rows that {which} review "
                "equal the grader's own, so they look copied. If they were, empty those cells. If a person "
                f"gave or checked each, copy them to a column {REVIEWED}."
            )


def _unescaped(answer: Answer) -> Answer:
    """As it was before `grade` wrote it to a CSV file."""
    texts = {
        name: unescaped(getattr(answer, name)) for name in ("question", "reference_answer", "student_answer")
    }
    return replace(answer, grade=answer.grade and unescaped(answer.grade), **texts)  # type: ignore[arg-type]
