"""What `evaluate` reports: the metrics per split, slice, question and group."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .agreement import agreement
from .predictions import Predictions, rows_by
from .raters import with_raters

DSM_LIMIT = 0.1


def per_split(graded: Predictions) -> dict[str, dict[str, Any]]:
    return {split: overall(graded[rows]) for split, rows in graded.splits()}


def overall(graded: Predictions) -> dict[str, Any]:
    """The metrics overall and on the negation slices, beside always guessing the commonest grade."""
    k = len(graded.scale)
    confusion = np.bincount(graded.truth.levels * k + graded.given.levels, minlength=k * k).reshape(k, k)
    return _metrics(graded) | {
        "majority_accuracy": float(confusion.sum(1).max() / len(graded)),
        "confusion": confusion.tolist(),
        "slices": {name: _metrics(graded[rows]) for name, rows in graded.slices.items()},
    }


def per_question(graded: Predictions) -> list[dict[str, Any]]:
    found = []
    for rows in rows_by([answer.question_key for answer in graded.answers]).values():
        first = graded.answers[rows[0]]
        names = {key: getattr(first, key) for key in ("question_id", "question", "reference_answer")}
        found.append(names | _metrics(graded[rows]))
    return found


def per_group(graded: Predictions, labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The metrics for the answers with each label, and `dsm`: how far the grader moves the group.

    That is the group's mean z-score by the grader minus that by people, each standardised over all the
    answers, so a grader that is equally lenient with everyone has none.
    """
    true, given = graded.truth.values, graded.given.values
    moved = None
    if len(graded) > 1 and np.ptp(true) > 1e-9 and np.ptp(given) > 1e-9:
        moved = (given - given.mean()) / given.std(ddof=1) - (true - true.mean()) / true.std(ddof=1)
    found = {}
    for label, rows in sorted(rows_by(labels).items()):
        scores, dsm = _metrics(graded[rows]), None if moved is None else float(moved[rows].mean())
        if dsm is None:
            scores["undefined"]["dsm"] = "Over all groups, the true or the predicted grades do not vary."
        found[label] = scores | {"dsm": dsm, "dsm_flagged": None if dsm is None else abs(dsm) > DSM_LIMIT}
    return found


def _metrics(graded: Predictions) -> dict[str, Any]:
    return with_raters(graded, agreement(graded))
