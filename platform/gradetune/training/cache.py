"""What a reused actor keeps from one trial of a study to the next, since few settings change it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..config.schema import NsscConfig
from ..data.answers import ENGLISH, Answer
from ..signals.concepts import ConceptMatcher, Match, stem_frequencies
from ..signals.tagger import Comparison, Tagger
from .records import Job


def known_tokens(job: Job) -> dict[str, tuple[int, ...]]:
    return _store(job.study, job.config.model.name, job.config.model.revision)


def cached_tagger(job: Job) -> Tagger:
    config = job.config.tagger
    return _CachedTagger(config, _store(job.study, config.model_dump_json(exclude={"thresholds"})))


def cached_matcher(config: NsscConfig, train: Sequence[Answer]) -> ConceptMatcher:
    return _matcher(tuple(train), config.model_dump_json(exclude={"alpha", "beta", "gamma", "similarity"}))


@lru_cache(maxsize=6)
def _store(*_: object) -> dict[Any, Any]:
    return {}


@dataclass(frozen=True)
class _CachedTagger(Tagger):
    known: dict[tuple[str, ...], Comparison]

    def compare(self, references: Sequence[str], answer: str, code: str = ENGLISH) -> Comparison:
        if (texts := (answer, code, *references)) not in self.known:
            self.known[texts] = super().compare(references, answer, code)
        return self.known[texts]


@dataclass(frozen=True)
class _CachedMatcher(ConceptMatcher):
    known: dict[tuple[str, str, str, str], Match] = field(default_factory=dict)

    def match(self, reference: str, answer: str, question: str = "", code: str = ENGLISH) -> Match:
        if (texts := (reference, answer, question, code)) not in self.known:
            self.known[texts] = super().match(*texts)
        return self.known[texts]


@lru_cache(maxsize=2)
def _matcher(train: tuple[Answer, ...], settings: str) -> ConceptMatcher:
    return _CachedMatcher(NsscConfig.model_validate_json(settings), stem_frequencies(train))
