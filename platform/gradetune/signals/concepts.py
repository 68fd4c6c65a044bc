"""NSSC's two signals: how much of the reference an answer covers, and whether it reverses any of it."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import snowballstemmer

from ..config.schema import NsscConfig
from ..data.answers import Answer
from .negation import content_words
from .words import normalise

ALGORITHM = 1
"""Raised whenever equal settings could give other signals. Golden tests pin each number."""


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))  # a stemmer is not thread-safe


@dataclass(frozen=True)
class Frequencies:
    """In how many training texts each term stands. With no texts, every term weighs 1."""

    texts: int = 0
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: Sequence[Iterable[Hashable]]) -> "Frequencies":
        counts = Counter(str(term) for terms in texts for term in set(terms))
        return cls(len(texts), dict(sorted(counts.items())))

    def idf(self, term: Hashable) -> float:
        return 1 + math.log((1 + self.texts) / (1 + self.counts.get(str(term), 0)))


def training_texts(answers: Sequence[Answer]) -> list[str]:
    """What IDF is taken over: every answer, and each reference once."""
    references = dict.fromkeys(reference for answer in answers for reference in answer.references)
    return [*references, *(answer.student_answer for answer in answers)]


def stem_frequencies(answers: Sequence[Answer]) -> Frequencies:
    return Frequencies.of([[stem(word) for word, _ in content_words(t)] for t in training_texts(answers)])


@dataclass(frozen=True)
class Match:
    coverage: float
    consistency: float


@dataclass(frozen=True)
class ConceptMatcher:
    """
    >>> ConceptMatcher(NsscConfig()).match("Copper conducts heat.", "copper does not conduct")
    Match(coverage=0.6666666666666666, consistency=0.5)
    """

    config: NsscConfig
    frequencies: Frequencies = field(default_factory=Frequencies)

    @cached_property
    def _given_weights(self) -> dict[str, float]:
        return {stem(normalise(word).strip()): weight for word, weight in self.config.weights.items()}

    @cached_property
    def _extra_cues(self) -> frozenset[str]:
        return frozenset(normalise(cue).strip() for cue in self.config.extra_cues)

    def match(self, reference: str, answer: str) -> Match:
        """A reference with no concepts gives coverage 0; no matched concept gives consistency 1."""
        wanted, given = self._polarities(reference), self._polarities(answer)
        total = matched = reversed_ = 0.0
        for concept, polarities in wanted.items():
            weight = self._given_weights.get(concept, self.frequencies.idf(concept))
            total += weight
            if concept in given:
                matched += weight
                reversed_ += weight * polarities.isdisjoint(given[concept])
        if not matched:
            return Match(0.0, 1.0)
        soft = self.config.consistency == "soft"
        return Match(matched / total, 1 - reversed_ / matched if soft else float(not reversed_))

    def _polarities(self, text: str) -> dict[str, set[bool]]:
        found: dict[str, set[bool]] = {}
        for word, negated in content_words(text, self._extra_cues):
            found.setdefault(stem(word), set()).add(negated)
        return found
