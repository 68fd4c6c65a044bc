"""What `evaluate` reports: the metrics per split, slice, question and group."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.answers import Answer
from ..data.scale import Scale
from .agreement import agreement
from .predictions import Predictions, rows_by
from .raters import with_raters

DSM_LIMIT = 0.1


def score(answers: Sequence[Answer], predicted: Sequence[int], scale: Scale) -> dict[str, Any]:
    """`overall`, for predicted levels."""
    return overall(Predictions.at_levels(answers, predicted, scale))


def per_split(marked: Predictions) -> dict[str, dict[str, Any]]:
    return {split: overall(marked[rows]) for split, rows in marked.splits()}


def overall(marked: Predictions) -> dict[str, Any]:
    """The metrics overall and on the negation slices, beside always guessing the commonest grade."""
    k = len(marked.scale)
    confusion = np.bincount(marked.truth.levels * k + marked.given.levels, minlength=k * k).reshape(k, k)
    slices = {"negation": marked.negated, "non_negation": ~marked.negated}
    return _metrics(marked) | {
        "majority_accuracy": float(confusion.sum(1).max() / len(marked)),
        "confusion": confusion.tolist(),
        "slices": {name: _metrics(marked[rows]) for name, rows in slices.items()},
    }


def per_question(marked: Predictions) -> list[dict[str, Any]]:
    found = []
    for rows in rows_by([answer.question_key for answer in marked.answers]).values():
        first = marked.answers[rows[0]]
        names = {key: getattr(first, key) for key in ("question_id", "question", "reference_answer")}
        found.append(names | _metrics(marked[rows]))
    return found


def per_group(marked: Predictions, labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The metrics for the answers with each label, and `dsm`: how far the grader moves the group.

    That is the group's mean z-score by the grader less that by people, each standardised over all the
    answers, so a grader that is equally lenient with everyone has none.
    """
    true, given = marked.truth.values, marked.given.values
    varies = len(marked) > 1 and np.ptp(true) > 1e-9 and np.ptp(given) > 1e-9
    moved = (
        (given - given.mean()) / given.std(ddof=1) - (true - true.mean()) / true.std(ddof=1)
        if varies
        else None
    )
    found = {}
    for label, rows in sorted(rows_by(labels).items()):
        scores, dsm = _metrics(marked[rows]), None if moved is None else float(moved[rows].mean())
        if dsm is None:
            scores["undefined"]["dsm"] = "Over all groups, the true or the predicted grades do not vary."
        found[label] = scores | {"dsm": dsm, "dsm_flagged": None if dsm is None else abs(dsm) > DSM_LIMIT}
    return found


def _metrics(marked: Predictions) -> dict[str, Any]:
    return with_raters(marked, agreement(marked))
