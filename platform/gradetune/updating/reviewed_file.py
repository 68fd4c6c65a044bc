"""Which grades of a file are a person's, and whether those are a fair sample or only the hard answers."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..config.data import ColumnsConfig
from ..config.schema import DataConfig
from ..data.answers import Answer, Corpus
from ..data.columns import identifier, to_answer
from ..data.exports import OF_REVIEW, REVIEWED
from ..data.formats.delimited import unescaped
from ..data.headers import named, plain
from ..data.scale import number
from ..errors import InputError

log = logging.getLogger(__name__)
_OUR_OWN = ("predictedgrade", "expectedgrade")
_FEWEST_COPIES, _AGREEMENT_OF_COPIES = 10, 0.95
_NEARLY_ALL = 0.9
_NO = ("false", "0")


def graded_by_people(
    corpus: Corpus, config: DataConfig, always_reviewed: Collection[str]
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
    predicted, needed_review, known, corrected = (_cells(corpus, header) for header in OF_REVIEW)
    is_ours = any(predicted) or any(needed_review)
    as_grade = config.model_copy(update={"raters": None, "columns": ColumnsConfig(reference_answer="")})
    answers = []
    for answer, cell in zip(corpus.answers, corrected, strict=True):
        if cell:
            answer = replace(
                answer, grade=to_answer({"student_answer": "", "grade": cell}, answer.origin, as_grade).grade
            )
        answers.append(_unescaped(answer) if is_ours else answer)
    skipped = {row for row, cell in enumerate(needed_review) if cell.casefold() in _NO}
    copies = _copies(answers, predicted, [row for row in skipped if predicted[row] or not corrected[row]])
    copies |= _copies(
        answers,
        predicted,
        [n for n, cell in enumerate(predicted) if cell and n not in skipped and not corrected[n]],
    )
    if copies:
        log.warning(
            "%d grades were probably copied from the grader's own, and are left out. If a person gave every "
            "grade of this file, remove its columns predicted_grade and needs_review.",
            len(copies),
        )
    ungraded = sum(answer.grade is None for answer in answers)
    if ungraded == len(answers) and not any(a.grade_columns for a in answers):
        raise InputError(
            f"No answer in {corpus.name} has a person's grade. Put those in a column named grade or "
            f"{REVIEWED}. The column predicted_grade is never read as one, even where it was changed by hand."
        )
    answers = [replace(a, grade=None) if row in copies else a for row, a in enumerate(answers)]
    kinds = ["new" if cell.casefold() in _NO else "known" for cell in known]

    def is_fair(kind: str) -> bool:
        """Whether a person graded nearly every row, and the file still has the easy ones."""
        rows = [row for row, own in enumerate(kinds) if own == kind]
        has_easy = kind in always_reviewed or not skipped.isdisjoint(rows) or not any(needed_review)
        return not is_ours or (
            has_easy and sum(bool(answers[n].grade) for n in rows) >= _NEARLY_ALL * len(rows)
        )

    fair = {kind: is_fair(kind) for kind in set(kinds)}
    graded = [
        (a, fair[kind])
        for a, kind in zip(answers, kinds, strict=True)
        if a.grade or (a.grade_columns and not any(corrected))
    ]
    return graded, Counter(copied_predictions=len(copies), ungraded=ungraded)


def _copies(answers: Sequence[Answer], predicted: Sequence[str], rows: Sequence[int]) -> set[int]:
    """Those of `rows` whose grades agree with the predictions too well, or may be the predictions."""
    filled = [row for row in rows if answers[row].grade]
    same = {row for row in filled if _same(answers[row].grade or "", predicted[row])}
    is_copied = len(same) >= max(_FEWEST_COPIES, _AGREEMENT_OF_COPIES * len(filled))
    return {row for row in filled if not predicted[row] or (is_copied and row in same)}


def _cells(corpus: Corpus, header: str) -> Sequence[str]:
    places = named(header, corpus.table.columns)
    return [identifier(row[places[0]]) if places else "" for row in corpus.table.rows]


def _same(grade: str, predicted: str) -> bool:
    score = number(grade)
    return grade.casefold() == unescaped(predicted).casefold() or (
        score is not None and score == number(predicted)
    )


def _unescaped(answer: Answer) -> Answer:
    """As it was before `grade` wrote it to a CSV file."""
    texts = {
        name: unescaped(getattr(answer, name)) for name in ("question", "reference_answer", "student_answer")
    }
    return replace(answer, grade=answer.grade and unescaped(answer.grade), **texts)  # type: ignore[arg-type]
