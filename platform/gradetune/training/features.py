"""A job's answers with their text features, its pretrained files, and the grader that it exports."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.answers import Answer
from ..data.splits import TrainingData
from ..grader.grader import describe
from ..grader.spec import GraderSpec
from ..modeling.pretrained import fetch
from ..signals.concepts import Frequencies
from ..signals.reading import Signals, read_signals
from .cache import cached_matcher, cached_tagger
from .records import Fit, Job


@dataclass(frozen=True)
class Features:
    data: TrainingData
    frequencies: Frequencies
    train: list[Signals]
    validation: list[Signals]

    @classmethod
    def of(cls, job: Job) -> "Features":
        data = job.data()
        tagger, matcher = cached_tagger(job), cached_matcher(job.config.nssc, data.train)
        train, validation = (
            [read_signals(a, tagger, matcher) for a in part] for part in (data.train, data.validation)
        )
        return cls(data, matcher.frequencies, train, validation)

    def read(self, job: Job, answers: Sequence[Answer]) -> list[Signals]:
        """The signals of other answers, such as made-up ones."""
        tagger, matcher = cached_tagger(job), cached_matcher(job.config.nssc, self.data.train)
        return [read_signals(answer, tagger, matcher) for answer in answers]

    def spec(self, job: Job, fit: Fit, **more: Any) -> GraderSpec:
        coefficients = dict(zip(("alpha", "beta", "gamma"), fit.coefficients, strict=True))
        learnt = {
            "nssc": job.config.nssc.model_copy(update=coefficients),
            "concept_frequencies": self.frequencies,
            "calibration": fit.calibration,
            "cut_points": fit.cut_points,
        }
        return describe(job.config, self.data.scale).model_copy(update=learnt | more)


@contextmanager
def pretrained_files(job: Job) -> Iterator[Path]:
    if job.staged_model is None:
        yield fetch(job.config.model.name or "", job.config.model.revision)
    else:
        with job.staged_model.reading() as path:
            yield path
