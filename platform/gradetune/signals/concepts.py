"""NSSC's two signals: how much of the reference an answer covers, and whether it reverses any of it."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..config.schema import NsscConfig
from ..data.answers import ENGLISH, Answer
from .hashes import term_hash
from .languages import language
from .polarity import ClauseReading, WordReading, concept_words
from .words import normalise

READINGS: dict[int, type[Any]] = {1: WordReading, 2: ClauseReading}
"""By `nssc.algorithm`. Whatever gives other signals for equal settings needs a new number and golden test."""
ALGORITHM = max(READINGS)
_REFERENCES_KEPT = 4096
_Concept = tuple[str, str, float]
"""Its stem, its word and its weight."""


@dataclass(frozen=True)
class Frequencies:
    """In how many training texts each term stands, by its hash. With no texts, every term weighs 1."""

    texts: int = 0
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: Iterable[Iterable[Hashable]]) -> "Frequencies":
        counts: Counter[str] = Counter()
        number = 0
        for terms in texts:
            counts.update(map(str, set(terms)))
            number += 1
        return cls(number, dict(sorted((term_hash(term), n) for term, n in counts.items())))

    def idf(self, term: Hashable) -> float:
        return 1 + math.log((1 + self.texts) / (1 + self.counts.get(term_hash(term), 0)))


def training_texts(answers: Sequence[Answer]) -> list[str]:
    """What IDF is taken over: every answer, and each reference once."""
    references = dict.fromkeys(reference for answer in answers for reference in answer.references)
    return [*references, *(answer.student_answer for answer in answers)]


def stem_frequencies(answers: Iterable[Answer]) -> Frequencies:
    """Over the `training_texts`, which are not held in memory."""

    def texts() -> Iterator[tuple[str, str]]:
        references: dict[str, str] = {}
        for answer in answers:
            references |= dict.fromkeys(answer.references, answer.language)
            yield answer.student_answer, answer.language
        yield from references.items()

    return Frequencies.of(map(language(code).stem, concept_words(text, code)) for text, code in texts())


@dataclass(frozen=True)
class Match:
    coverage: float
    consistency: float
    missed: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The reference's words for the concepts that the answer lacks."""
    reversed: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """Those for the concepts that just one of the two texts negates."""


@dataclass(frozen=True)
class ConceptMatcher:
    """
    >>> ConceptMatcher(NsscConfig()).match("Copper conducts heat.", "copper does not conduct")
    Match(coverage=0.6666666666666666, consistency=0.5)
    """

    config: NsscConfig
    frequencies: Frequencies = field(default_factory=Frequencies)
    _read: dict[tuple[str, str, str], tuple[Any, list[_Concept]]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @cached_property
    def _extra_cues(self) -> frozenset[str]:
        return frozenset(normalise(cue).strip() for cue in self.config.extra_cues)

    def match(self, reference: str, answer: str, question: str = "", code: str = ENGLISH) -> Match:
        """A reference with no concepts gives coverage 0; no matched concept gives consistency 1.

        A yes against a no reverses the whole answer, whatever else it matches.
        """
        expected, concepts = self._concepts(reference, question, code)
        given = self._reading(answer, code)
        clashing = expected.reversed_by(given)
        missed: list[str] = []
        opposed: list[str] = []
        total = matched = reversed_ = 0.0
        for concept, word, weight in concepts:
            total += weight
            if concept not in given.words:
                missed.append(word)
                continue
            matched += weight
            if concept in clashing:
                reversed_ += weight
                opposed.append(word)
        coverage = matched / total if matched else 0.0
        if expected.verdict and given.verdict and expected.verdict != given.verdict:
            return Match(coverage, 0.0, tuple(missed), (expected.verdict, *opposed))
        soft = self.config.consistency == "soft"
        consistency = 1 - reversed_ / matched if soft and matched else float(not reversed_)
        return Match(coverage, consistency, tuple(missed), tuple(opposed))

    def _reading(self, text: str, code: str) -> Any:
        if code != ENGLISH:
            return WordReading(text, self._extra_cues, code)
        return READINGS[self.config.algorithm](text, self._extra_cues)

    def _concepts(self, reference: str, question: str, code: str) -> tuple[Any, list[_Concept]]:
        """A reference serves many answers, so it is read once."""
        key = reference, question if self.config.question_weight != 1 else "", code
        if (found := self._read.get(key)) is None:
            if len(self._read) >= _REFERENCES_KEPT:
                self._read.clear()
            reading, asked, stem = (
                self._reading(reference, code),
                self._reading(key[1], code).words,
                language(code).stem,
            )
            given = {stem(normalise(word).strip()): weight for word, weight in self.config.weights.items()}
            concepts = [
                (concept, word, weight)
                for concept, word in reading.words.items()
                if (weight := given.get(stem(word), self._idf(stem(word), concept in asked)))
            ]
            found = self._read[key] = reading, concepts
        return found

    def _idf(self, term: str, asked: bool) -> float:
        return self.frequencies.idf(term) * (self.config.question_weight if asked else 1)
