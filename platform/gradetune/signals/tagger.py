"""DiffCL's difference tagger (section 3.1): how far an answer is from its reference, as [DIFFn]."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count

from rapidfuzz.distance import Levenshtein

from ..config.schema import TaggerConfig
from ..data.answers import ENGLISH, Answer
from .languages import language
from .words import normalise

ALGORITHM = 1
"""Raised whenever equal settings could give another tag. Golden tests pin each number."""
_ENGLISH_CUES = TaggerConfig().negation_cues
Comparison = tuple[str, float, bool]
"""What no threshold changes: the reference, the similarity, and whether the negation rule applies."""


@lru_cache(maxsize=1024)
def _reference_words(text: str, code: str) -> list[str]:
    return language(code).words(text)


def _level(similarity: float, opposed: bool, thresholds: Sequence[float]) -> int:
    return len(thresholds) if opposed else sum(similarity < bound for bound in thresholds)


@dataclass(frozen=True)
class Tagging:
    reference: str
    """The reference that the answer was compared with."""
    similarity: float
    level: int
    opposed: bool = False
    """Whether the negation rule applies."""

    def level_under(self, thresholds: Sequence[float]) -> int:
        return _level(self.similarity, self.opposed, thresholds)

    @property
    def tag(self) -> str:
        return f"[DIFF{self.level}]"


@dataclass(frozen=True)
class Tagger:
    """
    >>> Tagger(TaggerConfig()).tag(["The water was evaporated."], "the water was boiled").tag
    '[DIFF1]'
    """

    config: TaggerConfig

    @property
    def levels(self) -> int:
        return len(self.config.thresholds) + 1

    @property
    def version(self) -> str:
        """The algorithm number and a hash of the settings. Equal versions give equal tags.

        It ends in any languages but English alone, and in `top-graded` if its references come from those.
        """
        # Spelt out, so that a setting added later does not change the version of a stored tagger.
        c, cues = self.config, sorted(self._cues)
        settings = [c.thresholds, c.similarity, c.negation_rule, cues, self._suffixes, c.reference]
        digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:12]
        languages = sorted(c.languages) if c.languages != (ENGLISH,) else []
        is_borrowed = c.reference in ("shared_words", "top_graded")
        return "-".join([str(ALGORITHM), digest, *languages, *["top-graded"] * is_borrowed])

    @cached_property
    def _cues(self) -> frozenset[str]:
        return frozenset(normalise(cue).strip() for cue in self.config.negation_cues)

    @cached_property
    def _suffixes(self) -> tuple[str, ...]:
        return tuple(sorted({normalise(suffix).strip() for suffix in self.config.negation_suffixes} - {""}))

    def has_cue(self, text_words: Sequence[str], code: str = ENGLISH) -> bool:
        if code != ENGLISH:
            return language(code).has_cue(text_words, self._cues.difference(_ENGLISH_CUES))
        if not self._cues.isdisjoint(text_words):
            return True
        # One search of the whole text spares most texts a look at each word.
        possible = any(map("".join(text_words).__contains__, self._suffixes))
        return possible and any(word.endswith(self._suffixes) for word in text_words)

    def of(self, answer: Answer) -> Tagging:
        return self.tag(answer.references, answer.student_answer, answer.language)

    def tag(self, references: Sequence[str], answer: str, code: str = ENGLISH) -> Tagging:
        reference, similarity, opposed = self.compare(references, answer, code)
        return Tagging(reference, similarity, _level(similarity, opposed, self.config.thresholds), opposed)

    def compare(self, references: Sequence[str], answer: str, code: str = ENGLISH) -> Comparison:
        answer_words = language(code).words(answer)
        candidates = references[:1] if self.config.reference == "first" else references
        similarities = [self._similarity(_reference_words(text, code), answer_words) for text in candidates]
        reference = candidates[similarities.index(similarity := max(similarities))]
        opposed = self.config.negation_rule and (
            self.has_cue(_reference_words(reference, code), code) != self.has_cue(answer_words, code)
        )
        return reference, similarity, opposed

    def _similarity(self, reference: list[str], answer: list[str]) -> float:
        """Computed as one division of integers, so that a Sim exactly on a threshold equals it."""
        if not reference or not answer:
            return 0.0
        numbers = dict(zip({*reference, *answer}, count()))
        union = len(numbers)
        shared = len(set(reference).intersection(answer))
        longer = max(len(reference), len(answer))
        unedited = longer - Levenshtein.distance([*map(numbers.get, reference)], [*map(numbers.get, answer)])
        if self.config.similarity == "jaccard":
            return shared / union
        if self.config.similarity == "edit":
            return unedited / longer
        return (shared * longer + unedited * union) / (2 * union * longer)
