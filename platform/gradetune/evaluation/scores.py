"""What `evaluate` reports: metrics per split and slice, with intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config.schema import TaggerConfig
from ..data.answers import Answer, by_split
from ..data.scale import Scale
from ..grader.grader import Grader
from ..signals.tagger import Tagger
from ..signals.words import words
from .metrics import METRICS, Truth, compute, summarise

RESAMPLES = 2000
FEWEST_QUESTIONS = 5
"""A bootstrap over fewer questions than this would look far surer than it is."""


def evaluate_grader(grader: Grader, answers: Sequence[Answer]) -> dict[str, dict[str, Any]]:
    """Scores for each split among the answers."""
    Truth.of(answers, grader.scale)  # a bad grade is refused before any time is spent
    return {
        split: score(
            members,
            [
                grader.scale.level(replace(answer, grade=graded.predicted_grade))
                for answer, graded in zip(members, grader.grade(members), strict=True)
            ],
            grader.scale,
        )
        for split, members in by_split(answers).items()
    }


def score(answers: Sequence[Answer], predicted: Sequence[int], scale: Scale) -> dict[str, Any]:
    """The metrics overall and on the negation slices, beside always guessing the commonest grade."""
    truth, levels = Truth.of(answers, scale), np.array(predicted, dtype=np.intp)
    questions = np.array([answer.question_key for answer in answers])
    # The default cues, whatever the grader's, so that two graders are compared on the same slice.
    cues = Tagger(TaggerConfig())
    negated = np.array([cues.has_cue(words(answer.student_answer)) for answer in answers])
    slices = {"negation": negated, "non_negation": ~negated}
    return _score(truth, levels, questions) | {
        "majority_accuracy": float(np.bincount(truth.levels).max() / len(answers)),
        "slices": {name: _score(truth[rows], levels[rows], questions[rows]) for name, rows in slices.items()},
    }


def _score(truth: Truth, predicted: NDArray[np.intp], questions: NDArray[np.str_]) -> dict[str, Any]:
    distinct, groups = np.unique(questions, return_inverse=True)
    tallies = truth.tally(predicted, groups)
    metrics = summarise(tallies.sum(0))
    intervals: dict[str, list[float] | None] = dict.fromkeys(METRICS)
    if len(distinct) >= FEWEST_QUESTIONS:
        random = np.random.default_rng(0)
        resampled = np.array(
            [tallies[random.integers(len(distinct), size=len(distinct))].sum(0) for _ in range(RESAMPLES)]
        )
        intervals |= {
            metric: np.nanpercentile(compute(metric, resampled), [2.5, 97.5]).tolist()
            for metric in METRICS
            if metrics[metric] is not None
        }
    return metrics | {
        "answers": len(predicted),
        "questions": len(distinct),
        "macro_f1_classes": [truth.scale.names[level] for level in np.unique(truth.levels)],
        "intervals": intervals,
    }
