"""Which rows of the data an update learns from, which it tests on, and which it leaves out."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ..config.schema import ColumnsConfig, DataConfig
from ..data.answers import Answer, Corpus
from ..data.columns import identifier, to_answer
from ..data.exports import REVIEWED
from ..data.formats.delimited import unescaped
from ..data.headers import named, plain
from ..data.scale import number
from ..data.splits import assign_splits
from ..data.top_graded import borrowing, top_graded
from ..errors import InputError
from ..grader.questions import Recogniser
from ..registry.evidence import row_hash
from .parent import Parent

log = logging.getLogger(__name__)
_OUR_OWN = ("predictedgrade", "expectedgrade")
_FEWEST_COPIES = 10


@dataclass(frozen=True)
class NewAnswers:
    fair: list[Answer]
    """To learn from. They were graded whatever their difficulty."""
    reviewed: list[Answer]
    """To learn from. They were graded because they needed review."""
    test: list[Answer]
    """To test on, beside the parent's test answers."""
    left_out: Counter[str]
    """How many, by the reason."""

    @classmethod
    def of(cls, corpus: Corpus, parent: Parent, config: DataConfig) -> Self:
        graded, left_out = _graded_by_people(corpus, config)
        recognise = Recogniser(parent.known, parent.spec.tagger.languages)
        grades = {row_hash(a): a for a in (*parent.training.answers, *parent.training.reviewed)}
        tested, seen = {*map(row_hash, parent.evidence.test)}, {*parent.evidence.seen}
        asked = {answer.question_key for answer in grades.values()}
        scale, parts = parent.spec.scale, {part: list[Answer]() for part in ("fair", "reviewed", "test")}
        for given, is_fair in graded:
            answer, is_known = _as_stored(given, recognise)
            value, key = scale.value(answer), row_hash(answer)
            if key in seen and (key not in grades or scale.value(grades[key]) == value):
                left_out["learnt_before"] += 1
            elif key in tested and (
                answer.question_key in asked
                or is_known
                or parent.known is None
                or answer.split.startswith("test")
            ):
                left_out["kept_for_the_gate"] += 1
            elif answer.split.startswith("test") and key not in seen:
                parts["test"].append(answer)
            else:
                parts["fair" if is_fair else "reviewed"].append(replace(answer, split="train"))
        # The gate should see this term's answers too. As in a study, a hash of each text decides.
        divided = assign_splits([*parts["fair"], *parts["test"]], config)
        is_test = [a.split.startswith("test") and row_hash(a) not in seen for a in divided]
        fair = [replace(a, split="train") for a, held in zip(divided, is_test, strict=True) if not held]
        test = [a for a, held in zip(divided, is_test, strict=True) if held]
        held_out = {*map(row_hash, test)}
        fair, reviewed = (
            [a for a in part if row_hash(a) not in held_out] for part in (fair, parts["reviewed"])
        )
        if not (fair or reviewed):
            why = ", ".join(f"{n} {reason.replace('_', ' ')}" for reason, n in left_out.items() if n)
            raise InputError(
                f"{corpus.name} has no answer to learn from ({why or 'all are in a test split'}). Give "
                "answers that a person has graded since, outside any test split."
            )
        pool = top_graded((a for a in (*fair, *reviewed) if not a.other_references), scale)
        fair, reviewed, test = (
            [a if a.other_references else borrowing(a, pool) for a in p] for p in (fair, reviewed, test)
        )
        return cls(fair, reviewed, test, +left_out)


def _as_stored(answer: Answer, recognise: Recogniser) -> tuple[Answer, bool]:
    """In the texts that its question has had so far. With another reference, that question is learnt anew."""
    found = recognise(answer := replace(answer, id=""))
    if found.changed or not found.known:
        return replace(answer, language=found.answer.language), False
    own = recognise.question_of(found.answer)
    others = own.other_references
    if not own.reference_answer:
        others = tuple(
            text for text in others if replace(answer, student_answer=text).wording != answer.wording
        )
    texts = {
        "reference_answer": own.reference_answer,
        "other_references": others,
        "question_id": own.question_id,
    }
    return replace(found.answer, known_as=None, **texts), True  # type: ignore[arg-type]


def _graded_by_people(corpus: Corpus, config: DataConfig) -> tuple[list[tuple[Answer, bool]], Counter[str]]:
    """Each answer that has a person's grade, and whether those of its kind are a fair sample."""
    if ours := [
        h for h in (config.columns.grade or "", *(config.raters or ())) if plain(h).startswith(_OUR_OWN)
    ]:
        raise InputError(
            f"{ours[0]} holds the grader's own grades, from which it can learn nothing but its mistakes. "
            f"Have a person's grades put in a column {REVIEWED}."
        )
    predicted, needed_review, corrected = (
        _cells(corpus, header) for header in ("predicted_grade", "needs_review", REVIEWED)
    )
    as_grade = config.model_copy(update={"raters": None, "columns": ColumnsConfig(reference_answer="")})
    answers = []
    for answer, ours_, cell in zip(corpus.answers, predicted, corrected, strict=True):
        if cell:
            answer = replace(
                answer, grade=to_answer({"student_answer": "", "grade": cell}, answer.origin, as_grade).grade
            )
        answers.append(_unescaped(answer) if ours_ else answer)
    left_out = Counter[str]()
    skipped = {row for row, cell in enumerate(needed_review) if cell.casefold() in ("false", "0")}
    filled = [row for row in skipped if answers[row].grade]
    agree = all(_same(answers[row].grade or "", predicted[row]) for row in filled)
    if agree and len(filled) == len(skipped) >= _FEWEST_COPIES:
        log.warning(
            "All %d answers that needed no review have exactly the predicted grade, so those were probably "
            "copied. They are left out.",
            len(filled),
        )
        left_out["copied_predictions"] = len(filled)
        answers = [replace(a, grade=None) if row in skipped else a for row, a in enumerate(answers)]
    left_out["ungraded"] = sum(a.grade is None for a in answers) - left_out["copied_predictions"]
    if left_out["ungraded"] == len(answers) and not any(a.grade_columns for a in answers):
        raise InputError(
            f"No answer in {corpus.name} has a person's grade. Put those in a column named grade or "
            f"{REVIEWED}. The column predicted_grade is never read as one, even where it was changed by hand."
        )
    # If a person graded nearly every row, nothing was picked for being hard.
    is_fair = not any(predicted) or sum(bool(a.grade) for a in answers) >= 0.9 * len(answers)
    return [(a, is_fair) for a in answers if a.grade or (a.grade_columns and not any(corrected))], left_out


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
