"""A job's answers with their signals, and its pretrained files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from ..data.answers import Answer
from ..data.splits import TrainingData
from ..modeling.batch import Batch, Encoding
from ..modeling.pretrained import fetch
from ..signals.concepts import ConceptMatcher
from ..signals.reading import Signals, read_signals
from ..signals.tagger import Tagger
from .cache import cached_matcher, cached_tagger
from .records import Job


@dataclass(frozen=True)
class TrialData:
    data: TrainingData
    tagger: Tagger
    matcher: ConceptMatcher

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(data := job.data(), cached_tagger(job), cached_matcher(job.config.nssc, data.train))

    @cached_property
    def train(self) -> list[Signals]:
        return self.signals(self.data.train)

    @cached_property
    def validation(self) -> list[Signals]:
        return self.signals(self.data.validation)

    def signals(self, answers: Sequence[Answer]) -> list[Signals]:
        return [read_signals(answer, self.tagger, self.matcher) for answer in answers]

    def batch(self, answers: Sequence[Answer]) -> Batch:
        """With no frozen model."""
        return Batch(answers, self.signals(answers), Encoding.none(len(answers)))


@contextmanager
def pretrained_files(job: Job) -> Iterator[Path]:
    if job.staged_model is None:
        yield fetch(job.config.model.name or "", job.config.model.revision)
    else:
        with job.staged_model.reading() as path:
            yield path
