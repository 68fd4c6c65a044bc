"""The grades that one predictor gave to some answers, beside the true ones. All evidence starts here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..data.answers import SPLITS, Answer
from ..data.scale import Scale
from ..signals.languages import language
from .metrics import Floats, Labels, Rows
from .top_grades import top_levels


class Prediction(NamedTuple):
    """What a predictor said of one answer."""

    grade: str
    confidence: float | None = None
    needs_review: bool = False
    flags: str | None = None
    """None if the predictor has no detectors."""
    certainty: float | None = None
    """Within its tolerance, if it has one."""


def predictions_by(grader: Any, answers: Sequence[Any]) -> list[Prediction]:
    """`grader` is a `Grader`, of this package or of the copy that a registered model carries."""
    return as_predictions(grader.spec, grader.grade(answers))


def as_predictions(spec: Any, graded: Sequence[Any]) -> list[Prediction]:
    has_flags, has_tolerance = getattr(spec, "flags", False), getattr(spec.grade, "tolerance", 0)
    return [
        Prediction(
            one.predicted_grade,
            one.confidence,
            one.needs_review,
            one.flags if has_flags else None,
            one.certainty if has_tolerance else None,
        )
        for one in graded
    ]


def on_scale(answers: Sequence[Answer], predictions: Sequence[Prediction], scale: Scale) -> Labels:
    return Labels.of([replace(a, grade=p.grade) for a, p in zip(answers, predictions, strict=True)], scale)


def _truth(answers: Sequence[Answer], scale: Scale) -> Labels:
    """A true score that the predictor cannot give is a grade of its own, and is never moved."""
    values = [scale.value(answer) for answer in answers]
    return Labels.at(values, scale.widened(values))


@dataclass(frozen=True)
class Predictions:
    answers: Sequence[Answer]
    truth: Labels
    given: Labels
    confidence: Floats
    """NaN where the predictor states none."""
    flagged: NDArray[np.bool_] | None = None
    deserves_top: NDArray[np.bool_] | None = None
    """Whether its true grade is its question's top one. Both are None for a predictor without flags."""

    @classmethod
    def of(cls, answers: Sequence[Answer], predictions: Sequence[Prediction], scale: Scale) -> Self:
        confidence = np.array([one.confidence for one in predictions], dtype=float)
        has_flags = any(one.flags is not None for one in predictions)
        flagged = np.array([bool(one.flags) for one in predictions]) if has_flags else None
        truth = _truth(answers, scale)
        given = on_scale(answers, predictions, truth.scale)
        deserves_top = Labels.of(answers, scale).levels >= top_levels(answers, scale) if has_flags else None
        return cls(answers, truth, given, confidence, flagged, deserves_top)

    @classmethod
    def at_levels(cls, answers: Sequence[Answer], levels: ArrayLike, scale: Scale) -> Self:
        truth = _truth(answers, scale)
        given = Labels.at(np.array(scale.values)[np.asarray(levels, dtype=np.intp)], truth.scale)
        return cls(answers, truth, given, np.full(len(answers), np.nan))

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, rows: Rows) -> "Predictions":
        answers = [self.answers[row] for row in (np.flatnonzero(rows) if rows.dtype == bool else rows)]
        of_flags = (None if own is None else own[rows] for own in (self.flagged, self.deserves_top))
        return Predictions(answers, self.truth[rows], self.given[rows], self.confidence[rows], *of_flags)

    @property
    def scale(self) -> Scale:
        return self.truth.scale

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.equal(self.given.levels, self.truth.levels)

    def within(self, tolerance: float) -> NDArray[np.bool_]:
        """Whether each grade is within so many points or levels, or with 0 has the true level."""
        if not tolerance:
            return self.right
        units = np.array([self.scale.unit(answer) for answer in self.answers])
        return abs(self.given.values - self.truth.values) * units <= tolerance + 1e-6

    @cached_property
    def questions(self) -> NDArray[np.intp]:
        """The number of each answer's question, from 0 without gaps, whatever the order of the rows."""
        keys = [answer.question_key for answer in self.answers]
        numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
        return np.array([numbers[key] for key in keys], dtype=np.intp)

    @cached_property
    def negated(self) -> NDArray[np.bool_]:
        """By the default cues, whatever the grader's, so that two graders are compared on the same slice."""
        texts = ((language(answer.language), answer.student_answer) for answer in self.answers)
        return np.array([rules.has_cue(rules.words(text)) for rules, text in texts], dtype=bool)

    @property
    def slices(self) -> dict[str, NDArray[np.bool_]]:
        return {"negation": self.negated, "non_negation": ~self.negated}

    def always(self, level: int) -> "Predictions":
        """The same answers, all given one level."""
        given = Labels.at(np.full(len(self), self.scale.values[level]), self.scale)
        return Predictions(self.answers, self.truth, given, np.full(len(self), np.nan))

    def splits(self) -> Iterator[tuple[str, NDArray[np.intp]]]:
        """The rows of each split that has any, in the splits' usual order."""
        found = rows_by([answer.split for answer in self.answers])
        return ((split, found[split]) for split in SPLITS if split in found)


def rows_by(labels: Sequence[str]) -> dict[str, NDArray[np.intp]]:
    """The rows that have each label, in the order in which the labels first appear."""
    found: dict[str, list[int]] = {}
    for row, label in enumerate(labels):
        found.setdefault(label, []).append(row)
    return {label: np.array(rows, dtype=np.intp) for label, rows in found.items()}
