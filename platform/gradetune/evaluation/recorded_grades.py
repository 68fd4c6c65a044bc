"""The grades that a new grader gave. The report shows them, and the gate checks that it repeats them."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from ..data.answers import Answer
from ..records import Record
from .predictions import Prediction, predictions_by
from .probes import Probe, make_probes

_PROBED_QUESTIONS = 40


def probes_for(test: Sequence[Answer], train: Sequence[Answer]) -> list[Probe]:
    """They use the test answers' questions, or with no test split the training answers'."""
    return make_probes(test or train, _PROBED_QUESTIONS)


class RecordedGrades(Record):
    FILE: ClassVar[str] = "grades.json"
    test: tuple[Prediction, ...]
    """In the order of the study's test answers."""
    probes: tuple[Probe, ...]
    probe_marks: tuple[Prediction, ...]
    seconds: float
    """Spent on grading the test answers."""

    @classmethod
    def make(cls, grader: Any, test: Sequence[Answer], train: Sequence[Answer]) -> Self:
        probes = probes_for(test, train)
        probe_marks = predictions_by(grader, [probe.answer for probe in probes])
        began = time.monotonic()
        predictions = predictions_by(grader, test)
        seconds = time.monotonic() - began
        return cls(test=predictions, probes=probes, probe_marks=probe_marks, seconds=seconds)
