"""The grades that a new grader gave. The report shows them, and the gate checks that it repeats them."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import Field

from ..data.answers import Answer
from ..data.scale import Scale
from ..records import FrozenModel, Record
from .predictions import Prediction, predictions_by
from .probes import Probe, make_probes


def probes_for(test: Sequence[Answer], train: Sequence[Answer], scale: Scale) -> list[Probe]:
    """They use the test answers' questions, or with no test split the training answers'."""
    return make_probes(test or train, scale)


class StatedPromise(FrozenModel):
    skipped: float
    """The share of answers that should skip review."""
    text: str
    forecast: tuple[float, float] | None = None
    """The accuracy of a hundred that do."""
    by_target: dict[str, float] = Field(default={})
    """The share that would skip review at other targets."""


class RecordedGrades(Record):
    FILE: ClassVar[str] = "grades.json"
    test: tuple[Prediction, ...]
    """In the order of the study's test answers."""
    probes: tuple[Probe, ...]
    probe_marks: tuple[Prediction, ...]
    seconds: float
    """Spent on grading the test answers."""
    promises: dict[str, StatedPromise] = Field(default={})
    """For `known` and for `new` questions."""
    doubtful_share: float | None = None
    """Of the training answers' grades, by the grader's held-out predictions."""

    @classmethod
    def make(
        cls,
        grader: Any,
        test: Sequence[Answer],
        train: Sequence[Answer],
        probes: Sequence[Probe] = (),
        tested: tuple[Sequence[Prediction], float] | None = None,
    ) -> Self:
        """`tested` are the test answers' predictions and their seconds, if other processes have made them."""
        probes = probes or probes_for(test, train, grader.scale)
        probe_marks = predictions_by(grader, [probe.answer for probe in probes])
        began = time.monotonic()
        predictions, seconds = tested or (predictions_by(grader, test), time.monotonic() - began)
        promises = {
            kind: StatedPromise(
                skipped=promise.skipped,
                text=promise.in_words(kind, grader.spec),
                forecast=promise.forecast,
                by_target={f"{target:g}": share for target, share in promise.by_target},
            )
            for kind, promise in grader.decision.promises(grader.spec).items()
        }
        held_out = grader.decision.held_out
        return cls(
            test=predictions,
            probes=probes,
            probe_marks=probe_marks,
            seconds=seconds,
            promises=promises,
            doubtful_share=held_out and held_out.doubtful_share(),
        )

    def of_review(self) -> dict[str, Any]:
        """For a command's result."""
        return {
            "review": {kind: promise.text for kind, promise in self.promises.items()},
            "review_by_target": {kind: promise.by_target for kind, promise in self.promises.items()},
        }

    def without_students(self) -> Self:
        """Without the test answers' grades, and the probes that are made from students' words."""
        kept = [row for row, probe in enumerate(self.probes) if not probe.quotes]
        probes, marks = (tuple(part[row] for row in kept) for part in (self.probes, self.probe_marks))
        return self.model_copy(update={"test": (), "probes": probes, "probe_marks": marks})
