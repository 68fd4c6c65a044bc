"""From the members' logits to a grade: calibration, cut points and NSSC's layer, then flags and review."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import GradetuneError
from ..modeling.arrays import reading
from ..modeling.batch import Batch
from ..modeling.calibration import decide, probabilities
from ..modeling.flags import Detectors, named
from ..signals import nssc
from ..signals.hashes import question_hashes
from .learnt import LearntGrades
from .precision import FLAG_SCORES, Scores
from .review import TARGETS, Floats, HeldOutGrades, Promise, certainties
from .spec import DETECTORS, HELD_OUT, LEARNT, GraderSpec

_SETTINGS_KEPT = 64
_WORTH_OF_A_PERSON = 3
"""In a confidence, a grade that a person gave to the same answer weighs so many times the model's."""


class Decided(NamedTuple):
    level: int
    confidence: float | None
    probabilities: Sequence[float]
    """Of each level. NSSC alone has none."""
    flags: str
    certainty: float | None
    is_doubtful: bool
    """Its certainty is too low to skip review."""
    is_recalled: bool
    """People have graded the very same answer."""


@dataclass(frozen=True)
class DecisionRule:
    """Its methods take the spec, since a caller may change the settings for review."""

    detectors: Detectors | None = None
    held_out: HeldOutGrades | None = None
    learnt: LearntGrades | None = None
    _promises: dict[tuple[float, float], dict[str, Promise]] = field(default_factory=dict)

    @classmethod
    def load(cls, spec: GraderSpec, folder: Path | None) -> Self:
        if folder is None:
            return cls()
        with reading(folder):
            return cls(
                Detectors.load(folder / DETECTORS) if spec.flags else None,
                HeldOutGrades.load(folder / HELD_OUT) if spec.held_out else None,
                LearntGrades.load(folder / LEARNT) if spec.recalls else None,
            )

    def decide(
        self, spec: GraderSpec, batch: Batch, scores: Scores, is_known: NDArray[np.bool_]
    ) -> list[Decided]:
        """`scores` are the members' logits and the `flag_scores`. `is_known` chooses the blend's weights."""
        decided, flags = self._without_flags(spec, batch, scores, is_known), [""] * len(batch)
        if self.detectors:
            positions = np.array(spec.scale.positions)
            full_marks = positions[[*map(spec.scale.highest, batch.answers)]].clip(min=1e-9)
            given = positions[[one.level for one in decided]] / full_marks
            flags = [*map(named, self.detectors.raised(batch, given, scores[FLAG_SCORES]))]
        return [one._replace(flags=own) for one, own in zip(decided, flags, strict=True)]

    def flag_scores(self, batch: Batch) -> Scores:
        return {FLAG_SCORES: self.detectors.scores(batch) if self.detectors else np.zeros((len(batch), 0))}

    def outcomes(
        self, spec: GraderSpec, batch: Batch, scores: Scores, is_known: NDArray[np.bool_]
    ) -> NDArray[np.integer]:
        """A row for each answer, which settles its grade, its flags and its review."""
        decided = self._without_flags(spec, batch, scores, is_known)
        return np.column_stack([[(one.level, one.is_doubtful) for one in decided], scores[FLAG_SCORES] > 0])

    def _without_flags(
        self, spec: GraderSpec, batch: Batch, logits: Scores, is_known: NDArray[np.bool_]
    ) -> list[Decided]:
        scale, calibration = spec.scale, spec.calibration
        if not np.isfinite(blended := spec.blend.logits(logits, is_known)).all():
            raise GradetuneError(
                "A member's output is not finite, so nothing was graded. Train the grader again."
            )
        chances = probabilities(blended, calibration.temperature)
        levels = decide(chances, scale.positions, spec.cut_points)
        levels = nssc.adjust(levels, batch.signals, spec.nssc.coefficients, scale)
        people = self.learnt.given_to(batch.answers) if self.learnt else np.zeros(chances.shape, np.int32)
        chances = with_peoples(chances, people)
        levels = np.where(people.any(1), chances.argmax(1), levels)
        highest = np.array([*map(scale.highest, batch.answers)], np.intp)
        levels, chances = np.minimum(levels, highest), _up_to(highest, chances)
        shown, confidence = chances.tolist(), chances[np.arange(len(levels)), levels].tolist()
        if not spec.has_probabilities:
            shown, confidence = (
                [()] * len(levels),
                [(calibration.precisions or [None] * len(scale))[n] for n in levels],
            )
        tolerances = spec.grade.tolerance / np.array([scale.unit(answer) for answer in batch.answers])
        certainty = (
            certainties(chances, levels, scale, tolerances).tolist() if spec.grade.tolerance else confidence
        )
        if self.held_out and spec.promised and (promises := self.promises(spec)):
            # The promise rests on some members' held-out grades, and covers no grade that others change.
            own = self.held_out.chances(spec.promised.logits(logits, is_known))
            was_learnt = np.isin(question_hashes(batch.answers), self.held_out.known_questions)
            least = np.where(was_learnt, promises["known"].threshold, promises["new"].threshold)
            is_changed = np.minimum(self.held_out.own_levels(own, batch.signals, scale), highest) != levels
            is_doubtful = is_changed | (certainties(_up_to(highest, own), levels, scale, tolerances) < least)
        else:
            bound = calibration.least_confidence(spec.grade.target_accuracy)
            is_doubtful = np.array([one is None or one < bound for one in confidence], bool)
        if self.learnt:
            is_doubtful |= self.learnt.exceeds(batch.answers, levels)
            is_doubtful = np.where(people.any(1), np.count_nonzero(people, axis=1) > 1, is_doubtful)
        rows = zip(levels.tolist(), confidence, shown, certainty, is_doubtful, people.sum(1), strict=True)
        return [
            Decided(n, own, each, "", sure, bool(doubt), bool(seen))
            for n, own, each, sure, doubt, seen in rows
        ]

    def promises(self, spec: GraderSpec) -> dict[str, Promise]:
        """For `known` and for `new` questions. None with a fixed share to review, or no held-out grades."""
        if self.held_out is None or spec.grade.review_share is not None:
            return {}
        asked = spec.grade.target_accuracy, spec.grade.tolerance
        if (found := self._promises.get(asked)) is None:
            if len(self._promises) >= _SETTINGS_KEPT:
                self._promises.clear()
            found = {}
            for kind in ("known", "new"):
                rest = asked[1], kind == "new", spec.held_out == "validation"
                at = {own: self.held_out.promise(spec.scale, own, *rest) for own in {asked[0], *TARGETS}}
                found[kind] = at[asked[0]]._replace(
                    by_target=tuple((own, at[own].skipped) for own in TARGETS)
                )
            self._promises[asked] = found
        return found


def with_peoples(chances: Floats, people: NDArray[np.number]) -> Floats:
    """`people` are how often each level was given to the very same answer."""
    return (chances + _WORTH_OF_A_PERSON * people) / (1 + _WORTH_OF_A_PERSON * people.sum(1))[:, None]


def _up_to(highest: NDArray[np.intp], chances: Floats) -> Floats:
    """What lies above a question's full marks counts for full marks."""
    places = np.minimum(np.arange(chances.shape[1]), highest[:, None])
    return np.einsum("ak,akl->al", chances, np.eye(chances.shape[1])[places])
