"""Which of a text's concepts are negated, and which another text reverses, for each NSSC algorithm."""

from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from itertools import product, starmap
from typing import NamedTuple

from ..data.answers import ENGLISH
from . import lexicon
from .clauses import Clause, read_clauses
from .languages import language
from .lexicon import affirmative, stem
from .negation import content_words
from .words import PAUSES, words_and_pauses

_NO_CONTENT = lexicon.FUNCTION_WORDS | lexicon.CUES | PAUSES


def concept_words(text: str, code: str = ENGLISH) -> list[str]:
    """The words of a language's `content_words`, found faster in English."""
    if code != ENGLISH:
        return [word for word, _ in language(code).content_words(text)]
    tokens = words_and_pauses(text)
    if "going" in tokens:
        return [word for word, _ in content_words(text)]
    return [word for word in tokens if word not in _NO_CONTENT and word[-3:] != "n't"]


_LONGEST_SUBJECT = 8
_MOST_CLAIMS = 64
"""Of a reference on one concept. Each is held against each of the answer's."""


class WordReading:
    """A concept is reversed if one text always negates it and the other never does.

    This is algorithm 1, and how either algorithm reads a language other than English.
    """

    def __init__(self, text: str, extra_cues: Collection[str], code: str = ENGLISH) -> None:
        rules = language(code)
        self.verdict = rules.verdict(text) if rules.agrees else None
        self.words: dict[str, str] = {}
        self._polarities: dict[str, set[bool]] = {}
        for word, negated in rules.content_words(text, extra_cues):
            self.words.setdefault(concept := rules.stem(word), word)
            self._polarities.setdefault(concept, set()).add(negated)

    def reversed_by(self, other: "WordReading") -> set[str]:
        shared = self.words.keys() & other.words.keys()
        return {c for c in shared if self._polarities[c].isdisjoint(other._polarities[c])}


Concepts = frozenset[str]
_NONE: Concepts = frozenset()


class _Claim(NamedTuple):
    """What a clause says of one concept. All of a clause's claims share its sets, which may be large."""

    negated: bool
    origin: Concepts
    following: Concepts
    beside: Concepts
    """With `following`, and without the concept itself, these are its complement."""
    clause: Concepts
    scope: Concepts
    """The concepts that are reversed along with this one."""

    def meets(self, other: "_Claim", concept: str) -> bool:
        """Whether the two speak of one thing. A subject or a complement that is left out fits any."""
        if (
            self.origin
            and other.origin
            and (other.clause.isdisjoint(self.origin) and self.clause.isdisjoint(other.origin))
        ):
            return False
        own, theirs = (self.following, self.beside), (other.following, other.beside)
        if not all(any(len(part) > (concept in part) for part in parts) for parts in (own, theirs)):
            return True
        pairs = (*product(own, (other.clause, *theirs)), *product(theirs, [self.clause]))
        return any(len(shared := _shared(*pair)) > (concept in shared) for pair in pairs)


def _shared(one: Concepts, other: Concepts) -> Concepts:
    return _of_large(one, other) if min(len(one), len(other)) > _LONGEST_SUBJECT else one & other


@lru_cache(maxsize=64)
def _of_large(one: Concepts, other: Concepts) -> Concepts:
    return one & other


_Claims = dict[str, list[_Claim]]


class ClauseReading:
    """Algorithm 2: a concept is reversed if the texts make claims of it that meet, and all those clash.

    `words` gives each concept's first word.

    >>> reference = ClauseReading("Copper conducts heat.", ())
    >>> for answer in ("It does not conduct heat", "Wood does not conduct heat", "It does not trap heat"):
    ...     print(sorted(reference.reversed_by(ClauseReading(answer, ()))))
    ['conduct', 'heat']
    []
    []
    """

    def __init__(self, text: str, extra_cues: Collection[str]) -> None:
        self.verdict, self._clauses = read_clauses(text, extra_cues)
        self.words: dict[str, str] = {}
        self._negated: set[str] = set()
        for clause in self._clauses:
            if clause.scope is not None:
                self._negated.update(_concept(word)[0] for word in clause.denied)
            for word in clause.words:
                concept, negated = _concept(word)
                self.words.setdefault(concept, word)
                if negated:
                    self._negated.add(concept)

    def reversed_by(self, other: "ClauseReading") -> set[str]:
        disputed = {c for c in self._negated | other._negated if c in self.words and c in other.words}
        if not disputed:
            return disputed
        pairs = product(self._all_senses, other._senses(disputed))
        return min(starmap(_clashes, pairs), key=len)

    @cached_property
    def _all_senses(self) -> list[_Claims]:
        senses = self._senses(set(self.words))
        return [{concept: claims[:_MOST_CLAIMS] for concept, claims in one.items()} for one in senses]

    def _senses(self, wanted: set[str]) -> list[_Claims]:
        """As written, and with "if not A, not B" taken for "if A, B". The kinder one counts."""
        denied = {(c.sentence, c.condition) for c in self._clauses if c.scope is not None}
        twice = {sentence for sentence, condition in denied if condition and (sentence, False) in denied}
        as_written = _claims(self._clauses, wanted, set())
        return [as_written, _claims(self._clauses, wanted, twice)] if twice else [as_written]


@lru_cache(maxsize=65_536)
def _concept(word: str) -> tuple[str, bool]:
    """With whether the word negates it, as "unequal" does "equal"."""
    base = affirmative(word)
    return stem(base), base != word


def _claims(clauses: list[Clause], wanted: set[str], affirmed_sentences: set[int]) -> _Claims:
    """Each concept's claims, without repeats."""
    claims: dict[str, dict[_Claim, None]] = {}
    for number, clause in enumerate(clauses):
        concepts = [_concept(word)[0] for word in clause.words]
        if wanted.isdisjoint(concepts):
            continue
        scope = None if clause.sentence in affirmed_sentences else clause.scope
        # A condition, like the bare "not Y" of a contrast, says nothing without the clauses beside it.
        leans = clause.condition or (scope == 0 and len(concepts) == 1)
        beside = frozenset(_neighbours(clauses, number)) if leans else _NONE
        whole, denied = frozenset(concepts), _NONE if scope is None else frozenset(concepts[scope:])
        for place in range(len(concepts)) if scope is None else _head(clause.words, scope):
            if concepts[place] not in wanted:
                continue
            start = place if scope is None else scope
            claim = _Claim(
                negated=_concept(clause.words[place])[1] != (scope is not None),
                origin=frozenset(concepts[max(start - _LONGEST_SUBJECT, 0) : start]),
                following=frozenset(concepts[place + 1 : place + 2]),
                beside=beside,
                clause=whole,
                scope=denied,
            )
            claims.setdefault(concepts[place], {})[claim] = None
    return {concept: [*own] for concept, own in claims.items()}


def _neighbours(clauses: list[Clause], number: int) -> Iterator[str]:
    for other in clauses[max(number - 1, 0) : number + 2]:
        if other is not clauses[number] and other.sentence == clauses[number].sentence:
            yield from (_concept(word)[0] for word in other.words)


def _head(words: list[str], scope: int) -> list[int]:
    """The place of the one word that a denied clause makes a claim of, if there is any."""
    places = range(scope, len(words))
    telling = [p for p in places if words[p] not in lexicon.LIGHT_WORDS and not words[p].endswith("ly")]
    return [*(telling or places)][:1]


def _clashes(own: _Claims, theirs: _Claims) -> set[str]:
    found: set[str] = set()
    for concept in own.keys() & theirs.keys():
        reversed_: set[str] = set()
        for a, b in product(own[concept], theirs[concept]):
            if a.meets(b, concept):
                if a.negated == b.negated:
                    break
                reversed_.update([concept], _shared(a.scope, b.clause), _shared(b.scope, a.clause))
        else:
            found |= reversed_
    return found
