"""What sends a grade to review: a flag, or too little certainty for the grader's promise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from ..data.answers import Answer
from ..data.scale import Scale
from ..modeling.arrays import reading
from ..modeling.calibration import Scored
from ..modeling.flags import Detectors, named
from ..modeling.stack import Encoding
from ..signals.questions import question_hashes
from ..signals.reading import Signals
from .review import HeldOutGrades, Promise, certainties
from .spec import DETECTORS, HELD_OUT, GraderSpec

_SETTINGS_KEPT = 64


@dataclass(frozen=True)
class Safeguards:
    detectors: Detectors | None = None
    held_out: HeldOutGrades | None = None
    _promises: dict[tuple[float, float], dict[str, Promise]] = field(default_factory=dict)

    @classmethod
    def load(cls, spec: GraderSpec, folder: Path | None) -> Self:
        if folder is None:
            return cls()
        with reading(folder):
            return cls(
                Detectors.load(folder / DETECTORS) if spec.flags else None,
                HeldOutGrades.load(folder / HELD_OUT) if spec.held_out else None,
            )

    def flags(
        self,
        answers: Sequence[Answer],
        signals: Sequence[Signals],
        encoding: Encoding,
        scored: Sequence[Scored],
        scale: Scale,
    ) -> list[str]:
        if self.detectors is None:
            return [""] * len(answers)
        positions = np.array(scale.positions)[[one.level for one in scored]]
        return list(map(named, self.detectors.raised(answers, signals, encoding, positions)))

    def promises(self, spec: GraderSpec) -> dict[str, Promise]:
        """For `known` and for `new` questions. None with a fixed share to review, or no held-out grades."""
        if self.held_out is None or spec.grade.review_share is not None:
            return {}
        asked = spec.grade.target_accuracy, spec.grade.tolerance
        if (found := self._promises.get(asked)) is None:
            if len(self._promises) >= _SETTINGS_KEPT:
                self._promises.clear()
            found = self._promises[asked] = {
                kind: self.held_out.promise(spec.scale, *asked, new=kind == "new")
                for kind in ("known", "new")
            }
        return found

    def doubts(
        self,
        answers: Sequence[Answer],
        signals: Sequence[Signals],
        scored: Sequence[Scored],
        spec: GraderSpec,
    ) -> tuple[list[float | None], list[bool]]:
        """Each grade's certainty, and whether that is too low to skip review."""
        scale, levels = spec.scale, np.array([one.level for one in scored])
        tolerances = spec.grade.tolerance / np.array([scale.unit(answer) for answer in answers])
        certainty = [one.confidence for one in scored]
        if spec.grade.tolerance:
            chances = np.array([one.probabilities for one in scored])
            certainty = certainties(chances, levels, scale, tolerances).tolist()
        if self.held_out and (promises := self.promises(spec)):
            # The held-out grades are its own, so the promise covers only grades that partners leave.
            chances = self.held_out.chances(np.array([one.own_logits for one in scored]))
            known = np.isin(question_hashes(answers), self.held_out.known_questions)
            least = np.where(known, promises["known"].threshold, promises["new"].threshold)
            is_changed = self.held_out.own_levels(chances, signals, scale) != levels
            return certainty, (
                is_changed | (certainties(chances, levels, scale, tolerances) < least)
            ).tolist()
        bound = spec.calibration.least_confidence(spec.grade.target_accuracy)
        return certainty, [one.confidence is None or one.confidence < bound for one in scored]
