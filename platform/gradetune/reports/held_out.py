"""What the report says of the grader on answers that it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config.loading import parse_config
from ..data.answers import Answer
from ..data.splits import TrainingData, unit_hash
from ..evaluation.agreement import agreement, confidence_bins
from ..evaluation.bootstrap import wilson
from ..evaluation.comparison import paired
from ..evaluation.metrics import Labels
from ..evaluation.predictions import Prediction, Predictions
from ..evaluation.recorded_grades import RecordedGrades
from ..evaluation.scores import overall, per_group, per_question, per_split
from ..modeling.calibration import FEWEST_ANSWERS
from ..modeling.pretrained import fetch
from ..signals import nssc
from ..signals.concepts import ConceptMatcher, Frequencies, stem_frequencies
from ..signals.hashes import question_hashes
from ..signals.reading import read_signals
from ..signals.tagger import Tagger
from ..training.cut_points import fit_cut_points

ALL = "all"
_WORST = 15
_CURVE_POINTS = 100
_MOST_TRAINING_ANSWERS = 2000
"""Ample for the NSSC baseline's few cut points."""


def held_out(
    graded: Predictions,
    predictions: Sequence[Prediction],
    nssc: Predictions | None,
    columns: Mapping[str, Sequence[str]],
    tolerance: float = 0.0,
) -> dict[str, Any]:
    """`ALL` pools the splits."""
    parts = {ALL: np.arange(len(graded))} | dict(graded.splits())
    reviewed = np.array([one.needs_review for one in predictions], dtype=bool)
    # As with a fixed share, flagged answers go first.
    certainty = [-1 if one.flags else one.certainty or one.confidence for one in predictions]
    ranked = replace(graded, confidence=np.array(certainty, dtype=float))
    return {
        ALL: overall(graded),
        "splits": per_split(graded),
        "baselines": {name: _baselines(graded[rows], nssc and nssc[rows]) for name, rows in parts.items()},
        "by_question": sorted(per_question(graded), key=lambda q: (q["accuracy"], -q["answers"])),
        "by_column": {name: per_group(graded, cells) for name, cells in columns.items()},
        "review": {name: review(ranked[rows], reviewed[rows], tolerance) for name, rows in parts.items()},
        "reliability": _reliability(graded),
        "worst_errors": _worst_errors(graded, predictions),
    }


def review(graded: Predictions, reviewed: NDArray[np.bool_], tolerance: float = 0.0) -> dict[str, Any]:
    """The accuracy of the answers that are kept, as the least confident are sent to a person."""
    right = graded.within(tolerance)
    stated = graded.confidence[~np.isnan(graded.confidence)]
    if len(stated):
        stated = np.quantile(stated, np.linspace(0, 1, _CURVE_POINTS + 1), method="lower")
    kept = [right[graded.confidence >= bound] for bound in np.unique(stated)]
    return {
        "curve": [[1 - len(k) / len(graded), float(k.mean())] for k in kept if len(k) >= FEWEST_ANSWERS],
        "sent": float(reviewed.mean()),
        "kept": int((~reviewed).sum()),
        "accuracy_of_kept": None if reviewed.all() else float(right[~reviewed].mean()),
    }


def promises(
    record: RecordedGrades, graded: Predictions, trained_on: Sequence[Answer], tolerance: float
) -> dict[str, dict[str, Any]]:
    """What the grader promised for known and for new questions, beside what these answers delivered."""
    known = np.isin(question_hashes(graded.answers), question_hashes(trained_on))
    skipped, right = ~np.array([one.needs_review for one in record.test], bool), graded.within(tolerance)
    found = {}
    for kind, promise in record.promises.items():
        own = known == (kind == "known")
        kept = right[own & skipped]
        found[kind] = promise.model_dump() | {
            "answers": int(own.sum()),
            "kept": len(kept),
            "accuracy_of_kept": float(kept.mean()) if len(kept) else None,
            "interval": wilson(float(kept.mean()), len(kept)) if len(kept) else None,
        }
    return found


def _baselines(graded: Predictions, nssc: Predictions | None) -> dict[str, Any]:
    level = int(np.bincount(graded.truth.levels).argmax())
    rivals = {"majority": graded.always(level)} | ({"nssc": nssc} if nssc else {})
    found = {
        name: {"scores": agreement(m), "lead": paired(m, graded)["metrics"]} for name, m in rivals.items()
    }
    found["majority"]["grade"] = graded.scale.names[level]
    return found


def _reliability(graded: Predictions) -> list[dict[str, Any]]:
    if np.isnan(graded.confidence).any():
        return []
    bins = confidence_bins(graded.confidence)
    return [
        {
            "answers": int(rows.sum()),
            "confidence": float(graded.confidence[rows].mean()),
            "accuracy": float(graded.right[rows].mean()),
        }
        for rows in (bins == place for place in np.unique(bins))
    ]


def _worst_errors(graded: Predictions, predictions: Sequence[Prediction]) -> list[dict[str, Any]]:
    """The furthest from the true grade, and of those the most confident."""
    distance = abs(graded.given.values - graded.truth.values).round(9)
    rows = sorted(
        np.flatnonzero(~graded.right).tolist(),
        key=lambda row: (-distance[row], -(predictions[row].confidence or 0)),
    )
    shown = ("split", "question", "reference_answer", "student_answer", "grade")
    return [
        {column: getattr(graded.answers[row], column) for column in shown}
        | {"predicted_grade": predictions[row].grade, "confidence": predictions[row].confidence}
        | {"needs_review": predictions[row].needs_review}
        for row in rows[:_WORST]
    ]


def nssc_baseline(data: TrainingData, answers: Sequence[Answer], encoder: str, metric: str) -> Predictions:
    files = fetch(encoder)
    from ..modeling.embedding import Embedder

    config = parse_config({"method": "nssc"})
    shuffled = sorted(data.train, key=lambda a: unit_hash(a.question_key, a.student_answer))
    train = shuffled[:_MOST_TRAINING_ANSWERS]
    tagger, matcher = Tagger(config.tagger), ConceptMatcher(config.nssc, stem_frequencies(data.train))
    both = [*train, *answers]
    signals = [read_signals(answer, tagger, matcher) for answer in both]
    similarity, _ = Embedder(files, config.prompt.max_tokens).compare(
        [s.tagging.reference for s in signals], [answer.student_answer for answer in both], Frequencies()
    )
    scores = nssc.score(similarity, signals, config.nssc.coefficients)
    cut_points = fit_cut_points(scores[: len(train)], Labels.of(train, data.scale), metric)
    return Predictions.at_levels(answers, nssc.cut(scores[len(train) :], cut_points), data.scale)
