"""One round of a review: from a file's rows and people's grades to the cells of the next file."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.answers import Answer
from ..data.scale import Scale, number
from ..errors import InputError
from ..grader.grader import BaseGrader, Graded
from ..grader.reader import Reader
from ..grader.spec import GraderSpec
from ..signals.hashes import question_hash
from ..signals.languages import is_foreign
from .given import MODEL, PERSON
from .learning import Corrector
from .rounds import AUDIT, LAST_ROUND, Review, Standing, next_round
from .state import START_AGAIN, RowState, SheetState, checksum, has_changed

_UNVALIDATED = 0.5
"""The probability of a grade that comes with no confidence."""


class Reviewed(NamedTuple):
    state: RowState
    graded_by: str
    order: int
    """The due rows come first, and like answers stand together."""


def first_states(grader: BaseGrader, answers: Sequence[Answer], zeros: Collection[int]) -> list[RowState]:
    """Grade the answers. `zeros` are the rows with a platform's 0, which may be a person's."""
    texts, scale = [checksum(answer.student_answer) for answer in answers], grader.scale
    target, tolerance = grader.spec.grade.target_accuracy, grader.spec.grade.tolerance
    sheet = SheetState(checksum(str(texts)), len(answers), checksum(str(scale.names)), target, tolerance)
    given, states = grader.read(answers), []
    for row, (own, one) in enumerate(
        zip(given, grader.grade_read(given, grader.spec.reviewing(target)), strict=True)
    ):
        reasons = {
            f"flagged: {one.flags}": one.flags,
            "too long for the grader": one.truncated,
            "in another language": is_foreign(own.answer, grader.spec.tagger.languages, own.known),
            "its 0 may be a person's grade": row in zeros,
        }
        must_see = next((reason for reason, holds in reasons.items() if holds), "")
        states.append(RowState(sheet, row, texts[row], _prior(one, scale), not one.known_question, must_see))
    return states


def _prior(one: Graded, scale: Scale) -> tuple[float, ...]:
    """NSSC alone has only a grade and a confidence."""
    own = max(one.confidence or _UNVALIDATED, 1.01 / len(scale))
    spread = (own if place == one.position else (1 - own) / (len(scale) - 1) for place in scale.positions)
    return tuple(one.probabilities.values()) or tuple(round(chance, 4) for chance in spread)


def corrector_of(
    answers: Sequence[Answer], states: Sequence[RowState], spec: GraderSpec, folder: Path
) -> Corrector:
    """After the first round, the frozen model's states come from the feature store."""
    if states[0].sheet.scale != checksum(str(spec.scale.names)):
        raise InputError(f"This review began with a grader on another scale. Give that MODEL. {START_AGAIN}")
    reader = Reader(spec, folder, outputs={})
    encoding = reader.batch(answers, bf16=reader.gains_from_bf16).encoding
    prior, is_new = np.array([one.prior for one in states]), np.array([one.is_new for one in states])
    return Corrector.of(answers, prior, is_new, encoding.states)


@dataclass(frozen=True)
class Round:
    rows: list[Reviewed]
    summary: dict[str, Any]

    @classmethod
    def after(
        cls, answers: Sequence[Answer], states: Sequence[RowState], corrector: Corrector, scale: Scale
    ) -> Self:
        """The answers are in their first order, as the grader recognises them, and with people's grades."""
        sheet, before = _sheet(answers, states, corrector, scale), states[0].sheet
        audited, is_drawn = (
            np.array([one.audited for one in states]),
            np.array([one.is_drawn for one in states]),
        )
        standing = Standing(before.round, [one.due for one in states], audited, is_drawn, before.attempt)
        standing = next_round(sheet, standing, before.target)
        now, is_due = (
            before._replace(round=standing.round, attempt=standing.attempt),
            np.array([*map(bool, standing.due)]),
        )
        order = np.argsort(
            [row for part in (is_due, ~is_due) for row in corrector.side_by_side(np.flatnonzero(part))]
        )
        rows, done = [], not is_due.any()
        for row, (state, source) in enumerate(zip(states, sheet.settled_by.tolist(), strict=True)):
            level, by_model = int(standing.audited[row]), done and source < 0
            final = grade_of(answers[source], scale) if source >= 0 else ""
            own = state._replace(
                sheet=now,
                due=standing.due[row],
                audited=level,
                is_drawn=bool(standing.is_drawn[row]),
                final=scale.name(level, answers[row]) if by_model else final,
                by_model=by_model,
            )
            rows.append(Reviewed(own, MODEL if by_model else PERSON * (source >= 0), int(order[row]) + 1))
        by_person, left = int((~sheet.is_open).sum()), int(sheet.is_open.sum())
        summary = {
            "done": done,
            "answers": len(rows),
            "to_grade": int(is_due.sum()),
            "left": 0 if done else left,
            "by_person": by_person,
            "copies": by_person - int((sheet.levels >= 0).sum()),
            "by_model": left if done else 0,
            "accuracy_at_least": now.target if done and left else None,
            "target_accuracy": now.target,
            "tolerance": now.tolerance,
            "round": now.round,
            "last_round": max(LAST_ROUND, now.round),
            "is_audit": AUDIT in standing.due,
        }
        return cls(rows, summary)


def grade_of(answer: Answer, scale: Scale) -> str:
    """A person's grade, spelt as the scale does. Points between its levels stay as they are."""
    level = scale.level(answer)
    return f"{number(answer.grade or ''):.10g}" if scale.numeric else scale.names[level]


def _sheet(
    answers: Sequence[Answer], states: Sequence[RowState], corrector: Corrector, scale: Scale
) -> Review:
    firsts, tolerance = dict[str, int](), states[0].sheet.tolerance
    texts = (repr((question_hash(a), a.references, a.max_grade, a.student_answer.split())) for a in answers)
    copies = np.array([firsts.setdefault(text, row) for row, text in enumerate(texts)])
    levels, errors = np.full(len(answers), -1), np.full((len(answers), len(scale)), math.inf)
    for row, answer in enumerate(answers):
        if answer.grade or any(answer.ratings):  # several columns that could each be the grade are refused
            offered = [scale.value(replace(answer, grade=scale.name(n, answer))) for n in range(len(scale))]
            levels[row], errors[row] = scale.level(answer), abs(np.array(offered) - scale.value(answer))
    tolerances = tolerance / np.array([*map(scale.unit, answers)])
    must_see = [
        "its text has changed" if has_changed(answer, state) else state.must_see
        for answer, state in zip(answers, states, strict=True)
    ]
    highest = np.array([*map(scale.highest, answers)])
    return Review(
        corrector, scale, copies, levels, errors, must_see, highest, tolerances, states[0].sheet.seed
    )
