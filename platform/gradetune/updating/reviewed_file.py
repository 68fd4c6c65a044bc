"""Which grades of a file are a person's, and whether those are a fair sample or only the hard answers."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from scipy.special import pdtr

from ..config.data import ColumnsConfig
from ..config.schema import DataConfig
from ..data.answers import Answer, Corpus
from ..data.columns import identifier, to_answer
from ..data.exports import OF_REVIEW, REVIEWED, SAME_CONFIDENCE, same_grade
from ..data.formats.delimited import unescaped
from ..data.headers import named, plain
from ..data.scale import number
from ..errors import InputError
from ..grader.grader import BaseGrader, Graded

log = logging.getLogger(__name__)
_OUR_OWN = ("predictedgrade", "expectedgrade")
_FEWEST_COPIES, _LEAST_CHANCE, _USUAL_CONFIDENCE = 10, 0.05, 0.95
_MOST_CHANGED = 0.02
_NEARLY_ALL = 0.9
_NO = ("false", "0")
Graders = Callable[[str], BaseGrader]
"""The grader that a `model_version` names."""


@dataclass
class _Row:
    answer: Answer
    predicted: str
    confidence: str
    needs_review: str
    known: str
    version: str
    reviewed: str

    @property
    def skipped(self) -> bool:
        return self.needs_review.casefold() in _NO

    @property
    def kind(self) -> str:
        return "new" if self.known.casefold() in _NO else "known"


def graded_by_people(
    corpus: Corpus, config: DataConfig, always_reviewed: Collection[str], graders: Graders
) -> tuple[list[tuple[Answer, bool]], Counter[str]]:
    """Each answer that has a person's grade, with whether it is of a fair sample, and how many are left out.

    `always_reviewed` are the kinds of question, `known` or `new`, of which no answer skips review.
    """
    if ours := [
        h for h in (config.columns.grade or "", *(config.raters or ())) if plain(h).startswith(_OUR_OWN)
    ]:
        raise InputError(
            f"{ours[0]} holds the grader's own grades, from which it can learn nothing but its mistakes. "
            f"Have a person's grades put in a column {REVIEWED}."
        )
    headers = (*OF_REVIEW[:-1], "model_version", REVIEWED)
    rows = [_Row(*own) for own in zip(corpus.answers, *(_cells(corpus, h) for h in headers), strict=True)]
    is_ours = any(row.predicted or row.needs_review for row in rows)
    if is_ours:
        for row in rows:
            row.answer = _unescaped(row.answer)
        _find_corrections(rows, graders)
        _refuse_copies(rows, corpus.name)
    as_grade = config.model_copy(update={"raters": None, "columns": ColumnsConfig(reference_answer="")})
    for row in rows:
        if row.reviewed:
            record = {"student_answer": "", "grade": unescaped(row.reviewed)}
            row.answer = replace(row.answer, grade=to_answer(record, row.answer.origin, as_grade).grade)
    ungraded = sum(row.answer.grade is None for row in rows)
    if ungraded == len(rows) and not any(row.answer.grade_columns for row in rows):
        raise InputError(
            f"No answer in {corpus.name} has a person's grade. Put those in a column named grade or "
            f"{REVIEWED}. The column predicted_grade is read only where a person has changed it."
        )

    def is_fair(kind: str) -> bool:
        """Whether a person graded nearly every row, and the file still has the easy ones."""
        own, is_marked = [row for row in rows if row.kind == kind], any(row.needs_review for row in rows)
        has_easy = kind in always_reviewed or any(row.skipped for row in own) or not is_marked
        return not is_ours or (
            has_easy and sum(bool(row.answer.grade) for row in own) >= _NEARLY_ALL * len(own)
        )

    fair, has_reviews = {kind: is_fair(kind) for kind in ("known", "new")}, any(row.reviewed for row in rows)
    graded = [
        (row.answer, fair[row.kind])
        for row in rows
        if row.answer.grade or (row.answer.grade_columns and not has_reviews)
    ]
    return graded, Counter(ungraded=ungraded)


def _find_corrections(rows: Sequence[_Row], graders: Graders) -> None:
    """People also type over the predictions. The version that made those tells which they changed.

    Such a grade becomes the row's `reviewed` one, and a prediction whose column has gone is put back.
    """
    by_version = defaultdict(list)
    for row in rows:
        if not row.reviewed and (row.predicted or row.answer.grade):
            by_version[row.version].append(row)
    for version, own in by_version.items():
        grader = graders(version)
        log.info("Looking among %d grades for those that a person has changed.", len(own))
        for row, again in zip(own, grader.grade([row.answer for row in own]), strict=True):
            if not row.predicted:
                row.predicted = again.predicted_grade
            elif _is_corrected(row, again, grader):
                row.reviewed = row.predicted


def _is_corrected(row: _Row, again: Graded, grader: BaseGrader) -> bool:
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


def _refuse_copies(rows: Sequence[_Row], name: str) -> None:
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


def _cells(corpus: Corpus, header: str) -> Sequence[str]:
    places = named(header, corpus.table.columns)
    return [next(filter(None, (identifier(row[n]) for n in places)), "") for row in corpus.table.rows]


def _unescaped(answer: Answer) -> Answer:
    """As it was before `grade` wrote it to a CSV file."""
    texts = {
        name: unescaped(getattr(answer, name)) for name in ("question", "reference_answer", "student_answer")
    }
    return replace(answer, grade=answer.grade and unescaped(answer.grade), **texts)  # type: ignore[arg-type]
