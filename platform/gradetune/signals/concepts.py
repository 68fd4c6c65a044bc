"""NSSC's two signals: how much of the reference an answer covers, and whether it reverses any of it."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import snowballstemmer

from ..config.schema import NsscConfig
from ..data.answers import Answer
from .negation import content_words
from .words import normalise

ALGORITHM = 1
"""Raised whenever equal settings could give other signals. Golden tests pin each number."""
_REFERENCES_KEPT = 4096
_Concept = tuple[str, str, float, set[bool]]
"""Its stem, its word, its weight, and whether it stands negated, affirmed or both."""


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    if word.isdigit():
        return word
    return str(snowballstemmer.stemmer("english").stemWord(word))  # a stemmer is not thread-safe


@dataclass(frozen=True)
class Frequencies:
    """In how many training texts each term stands. With no texts, every term weighs 1."""

    texts: int = 0
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: Iterable[Iterable[Hashable]]) -> "Frequencies":
        counts: Counter[str] = Counter()
        number = 0
        for terms in texts:
            counts.update(map(str, set(terms)))
            number += 1
        return cls(number, dict(sorted(counts.items())))

    def idf(self, term: Hashable) -> float:
        return 1 + math.log((1 + self.texts) / (1 + self.counts.get(str(term), 0)))


def training_texts(answers: Sequence[Answer]) -> list[str]:
    """What IDF is taken over: every answer, and each reference once."""
    references = dict.fromkeys(reference for answer in answers for reference in answer.references)
    return [*references, *(answer.student_answer for answer in answers)]


def stem_frequencies(answers: Iterable[Answer]) -> Frequencies:
    """Over the `training_texts`, which are not held in memory."""

    def texts() -> Iterator[str]:
        references: set[str] = set()
        for answer in answers:
            references.update(answer.references)
            yield answer.student_answer
        yield from references

    return Frequencies.of([stem(word) for word, _ in content_words(text)] for text in texts())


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
    _read: dict[str, list[_Concept]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @cached_property
    def _given_weights(self) -> dict[str, float]:
        return {stem(normalise(word).strip()): weight for word, weight in self.config.weights.items()}

    @cached_property
    def _extra_cues(self) -> frozenset[str]:
        return frozenset(normalise(cue).strip() for cue in self.config.extra_cues)

    def match(self, reference: str, answer: str) -> Match:
        """A reference with no concepts gives coverage 0; no matched concept gives consistency 1."""
        given = self._polarities(answer)
        missed: list[str] = []
        opposed: list[str] = []
        total = matched = reversed_ = 0.0
        for concept, word, weight, polarities in self._concepts(reference):
            total += weight
            if concept not in given:
                missed.append(word)
                continue
            matched += weight
            if polarities.isdisjoint(given[concept]):
                reversed_ += weight
                opposed.append(word)
        if not matched:
            return Match(0.0, 1.0, tuple(missed))
        soft = self.config.consistency == "soft"
        consistency = 1 - reversed_ / matched if soft else float(not reversed_)
        return Match(matched / total, consistency, tuple(missed), tuple(opposed))

    def _concepts(self, reference: str) -> list[_Concept]:
        """A reference serves many answers, so it is read once."""
        if (concepts := self._read.get(reference)) is None:
            if len(self._read) >= _REFERENCES_KEPT:
                self._read.clear()
            first_word = {stem(word): word for word, _ in [*content_words(reference, self._extra_cues)][::-1]}
            concepts = [
                (concept, first_word[concept], weight, polarities)
                for concept, polarities in self._polarities(reference).items()
                if (weight := self._given_weights.get(concept, self.frequencies.idf(concept)))
            ]
            self._read[reference] = concepts
        return concepts

    def _polarities(self, text: str) -> dict[str, set[bool]]:
        found: dict[str, set[bool]] = {}
        for word, negated in content_words(text, self._extra_cues):
            found.setdefault(stem(word), set()).add(negated)
        return found
