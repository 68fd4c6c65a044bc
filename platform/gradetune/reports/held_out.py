"""What the report says of the grader on answers that it never saw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config.loading import parse_config
from ..data.answers import Answer
from ..data.splits import TrainingData, unit_hash
from ..evaluation.agreement import agreement, confidence_bins
from ..evaluation.comparison import paired
from ..evaluation.metrics import Labels
from ..evaluation.predictions import Prediction, Predictions
from ..evaluation.scores import overall, per_group, per_question, per_split
from ..grader.calibration import FEWEST_ANSWERS
from ..grader.pretrained import fetch
from ..signals import nssc
from ..signals.concepts import ConceptMatcher, Frequencies, stem_frequencies
from ..signals.reading import read_signals
from ..signals.tagger import Tagger
from ..training.nssc_fit import fit_cut_points

ALL = "all"
_WORST = 15
_CURVE_POINTS = 100


def held_out(
    marked: Predictions,
    predictions: Sequence[Prediction],
    nssc: Predictions | None,
    columns: Mapping[str, Sequence[str]],
) -> dict[str, Any]:
    """`ALL` pools the splits."""
    parts = {ALL: np.arange(len(marked))} | dict(marked.splits())
    reviewed = np.array([mark.needs_review for mark in predictions], dtype=bool)
    return {
        ALL: overall(marked),
        "splits": per_split(marked),
        "baselines": {name: _baselines(marked[rows], nssc and nssc[rows]) for name, rows in parts.items()},
        "by_question": sorted(per_question(marked), key=lambda q: (q["accuracy"], -q["answers"])),
        "by_column": {name: per_group(marked, cells) for name, cells in columns.items()},
        "review": {name: review(marked[rows], reviewed[rows]) for name, rows in parts.items()},
        "reliability": _reliability(marked),
        "worst_errors": _worst_errors(marked, predictions),
    }


def review(marked: Predictions, reviewed: NDArray[np.bool_]) -> dict[str, Any]:
    """The accuracy of the answers that are kept, as the least confident are sent to a person."""
    stated = marked.confidence[~np.isnan(marked.confidence)]
    if len(stated):
        stated = np.quantile(stated, np.linspace(0, 1, _CURVE_POINTS + 1), method="lower")
    kept = [marked.right[marked.confidence >= bound] for bound in np.unique(stated)]
    return {
        "curve": [[1 - len(k) / len(marked), float(k.mean())] for k in kept if len(k) >= FEWEST_ANSWERS],
        "sent": float(reviewed.mean()),
        "kept": int((~reviewed).sum()),
        "accuracy_of_kept": None if reviewed.all() else float(marked.right[~reviewed].mean()),
    }


def _baselines(marked: Predictions, nssc: Predictions | None) -> dict[str, Any]:
    level = int(np.bincount(marked.truth.levels).argmax())
    rivals = {"majority": marked.always(level)} | ({"nssc": nssc} if nssc else {})
    found = {
        name: {"scores": agreement(m), "lead": paired(m, marked)["metrics"]} for name, m in rivals.items()
    }
    found["majority"]["grade"] = marked.scale.names[level]
    return found


def _reliability(marked: Predictions) -> list[dict[str, Any]]:
    if np.isnan(marked.confidence).any():
        return []
    bins = confidence_bins(marked.confidence)
    return [
        {
            "answers": int(rows.sum()),
            "confidence": float(marked.confidence[rows].mean()),
            "accuracy": float(marked.right[rows].mean()),
        }
        for rows in (bins == place for place in np.unique(bins))
    ]


def _worst_errors(marked: Predictions, predictions: Sequence[Prediction]) -> list[dict[str, Any]]:
    """The furthest from the true grade, and of those the most confident."""
    distance = abs(marked.given.values - marked.truth.values).round(9)
    rows = sorted(
        np.flatnonzero(~marked.right).tolist(),
        key=lambda row: (-distance[row], -(predictions[row].confidence or 0)),
    )
    shown = ("split", "question", "reference_answer", "student_answer", "grade")
    return [
        {column: getattr(marked.answers[row], column) for column in shown}
        | {"predicted_grade": predictions[row].grade, "confidence": predictions[row].confidence}
        | {"needs_review": predictions[row].needs_review}
        for row in rows[:_WORST]
    ]


_MOST_TRAINING_ANSWERS = 2000
"""Ample for a few cut points."""


def nssc_baseline(data: TrainingData, answers: Sequence[Answer], encoder: str, metric: str) -> Predictions:
    files = fetch(encoder)
    from ..grader.modeling.embedding import Embedder

    config = parse_config({"method": "nssc"})
    train = sorted(data.train, key=lambda a: unit_hash(a.question_key, a.student_answer))[
        :_MOST_TRAINING_ANSWERS
    ]
    tagger, matcher = Tagger(config.tagger), ConceptMatcher(config.nssc, stem_frequencies(data.train))
    both = [*train, *answers]
    signals = [read_signals(answer, tagger, matcher) for answer in both]
    similarity, _ = Embedder(files, config.prompt.max_tokens).compare(
        [s.tagging.reference for s in signals], [answer.student_answer for answer in both], Frequencies()
    )
    scores = nssc.score(similarity, signals, config.nssc.coefficients)
    cut_points = fit_cut_points(scores[: len(train)], Labels.of(train, data.scale), metric)
    return Predictions.at_levels(answers, nssc.cut(scores[len(train) :], cut_points), data.scale)
