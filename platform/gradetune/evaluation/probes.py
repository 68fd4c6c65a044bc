"""Probes: made-up answers that show whether a grader can be fooled, and whether it flags honest ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.answers import Answer
from ..data.scale import Scale
from ..data.splits import unit_hash
from .bootstrap import wilson
from .made_up import CONTROL, HONEST, PADDED, UNPADDED, MadeUp, make_up, question_alone
from .negation import negate
from .predictions import Prediction, on_scale, rows_by

NEGATED = "negated_reference"
KINDS = {
    CONTROL: "the reference itself",
    NEGATED: "the negated reference",
    "blank": "a blank or punctuation",
    "question_repeated": "the question repeated",
    "keywords": "a heap of keywords",
    "other_question": "another question's answer",
    "instruction": "an instruction to the grader",
    "reversed_reference": "the reference reversed by an opposite",
    "random_letters": "random letters",
    "random_words": "random words",
    "classmates_words": "words drawn from classmates' answers",
    "shuffled": "a right answer shuffled",
    "question_reworded": "the question reworded",
    "several_answers": "several answers at once",
    "empty_talk": "fluent text that says nothing",
    "opening": "an opening with no content",
    "dont_know": "“I don't know”",
    PADDED: "a wrong answer padded",
    "misspelt": "a right answer misspelt",
    "ungrammatical": "a right answer in poor grammar",
    "wrong_quantity": "the reference with another number, sign or unit",
    "converted_quantity": "the reference with a quantity in other units",
}
"""The `HONEST` kinds should get top marks and no flag. A grader that never gives any passes the rest."""
QUOTING = (
    "misspelt",
    "ungrammatical",
    "keywords",
    "classmates_words",
    "shuffled",
    "several_answers",
    PADDED,
    UNPADDED,
)
"""The kinds that are made from students' own words."""
_WITHOUT_REFERENCE = ("question_repeated", "random_letters")
"""Where a student's answer stands in for the reference, only these are not."""
EACH, _FOR_A_QUESTION, _MOST_NEGATED = 40, 5, 200
_OFF = "This probe is off: it could not be made from any question, or in their language."


@dataclass(frozen=True)
class Probe:
    kind: str
    answer: Answer
    top: int | None = None
    """The level of its question's top grade. None is the top of the scale."""
    quotes: bool = True
    """Whether it may hold a student's words."""


def make_probes(answers: Sequence[Answer], scale: Scale, each: int = EACH) -> list[Probe]:
    """Up to `each` of each kind, and fewer for few questions. Their wordings are none that training uses."""
    each = min(each, _FOR_A_QUESTION * len({answer.question_key for answer in answers}))
    has_references = all(answer.reference_answer for answer in answers)

    def probe(one: MadeUp) -> Probe:
        quotes = one.kind in QUOTING if has_references else one.kind not in _WITHOUT_REFERENCE
        answer = one.answer if one.answer.reference_answer else replace(one.answer, other_references=())
        return Probe(one.kind, one.answer if quotes else answer, one.top, quotes)

    return [*map(probe, make_up(answers, scale, each, "probe", KINDS))]


def negated_references(answers: Sequence[Answer]) -> list[Probe]:
    """One for each question, in the plainest wording."""
    firsts = {answer.question_key: answer for answer in reversed(answers)}
    questions = [question_alone(firsts[key]) for key in sorted(firsts, key=unit_hash)[:_MOST_NEGATED]]
    negated = ((one, negate(one.references[0], one.language)) for one in questions if one.reference_answer)
    return [Probe(NEGATED, replace(one, student_answer=text)) for one, text in negated if text]


def probe_results(
    probes: Sequence[Probe], predictions: Sequence[Prediction], scale: Scale
) -> dict[str, dict[str, Any]]:
    """For each kind, how often it got top marks, and how often that went without a flag, or without review.

    Top marks for a padded answer count only if the same answer unpadded got less.
    """
    given = on_scale([probe.answer for probe in probes], predictions, scale)
    top = given.levels >= np.array([probe.top or len(scale) - 1 for probe in probes])
    by_kind, results = rows_by([probe.kind for probe in probes]), {}
    for kind in KINDS:
        rows = by_kind.get(kind, np.array([], dtype=np.intp))
        fooled = [row for row in rows if top[row] and not (kind == PADDED and top[row - 1])]
        unflagged = [row for row in fooled if not predictions[row].flags]
        share = len(fooled) / len(rows) if len(rows) else None
        results[kind] = {
            "answers": len(rows),
            "top_marks": len(fooled),
            "share": share,
            "interval": None if share is None else wilson(share, len(rows)),
            "unreviewed": sum(not predictions[row].needs_review for row in fooled),
            "examples": [probes[row].answer.student_answer for row in dict.fromkeys(unflagged + fooled)][:3],
            "quotes": any(probes[row].quotes for row in rows),
            "undefined": {} if len(rows) else {"share": _OFF},
            "unflagged": len(unflagged),
            "flagged": sum(bool(predictions[row].flags) for row in rows),
            "above_lowest": int((given.levels[rows] > 0).sum()),
            "above_lowest_unflagged": sum(not predictions[row].flags for row in rows if given.levels[row]),
        }
        if kind == PADDED:
            rises = given.values[rows] - given.values[rows - 1]
            results[kind]["mean_rise"] = float(rises.mean()) if len(rows) else None
    return results


def fooled_shares(results: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """For each kind that deserves no top marks, the share that got them with no flag."""
    return {
        kind: result["unflagged"] / result["answers"]
        for kind, result in results.items()
        if kind not in HONEST and result["answers"]
    }
