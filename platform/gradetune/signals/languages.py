"""A language's words, stems, stop words and negation. Every signal and feature reads text through this."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import yaml

from ..data.answers import ENGLISH, Answer
from ..data.language import language_of
from . import lexicon, negation
from .words import PAUSES, normalise, words, words_and_pauses

Words = frozenset[str]
_PAUSES = str.maketrans("。、،؛؟", ".,,;?")
_PLAIN_ARABIC = str.maketrans("أإآ", "ااا", "".join(map(chr, (0x640, *range(0x64B, 0x653)))))
"""Vowel marks, and the hamza on an alef, are written or left out at will."""
_LEAD_OF_AN_ANSWER = 5.0
"""In log likelihood. It is low, since a mistake costs only a review."""
_HAN = re.compile(r"[\u3400-\u9fff]+")


@dataclass(frozen=True, eq=False)
class Language:
    """languages.yaml explains the fields. A language that it lacks has words, and no more."""

    code: str
    name: str = ""
    stemmer: str = ""
    cues: Words = frozenset()
    opener: Words = frozenset()
    after_opener: Words = frozenset()
    prefixes: Words = frozenset()
    harmless: Words = frozenset()
    starters: Words = frozenset()
    clitics: Words = frozenset()
    agrees: Words = frozenset()
    denies: Words = frozenset()
    alternatives: Words = frozenset()
    doubts: Words = frozenset()
    elisions: Words = frozenset()
    content: Words = frozenset()

    @property
    def space(self) -> str:
        """What stands between two words."""
        return "" if self.code == "zh" else " "

    @cached_property
    def function_words(self) -> Words:
        if not self.name:
            return frozenset()
        from stop_words import get_stop_words

        listed = {_plain(word) for word in get_stop_words(self.code)} - self.content
        return frozenset(listed | self.starters | self.elisions | self.opener)

    def tokens(self, text: str) -> list[str]:
        """The words, with the punctuation that can end a clause between them."""
        text = _plain(text).translate(_PAUSES)
        if not self.space:
            return [part for word in _segmented(text) for part in self._without_prefix(word)]
        found = words_and_pauses(text)
        return [part for word in found for part in self._without_elision(word)] if self.elisions else found

    def words(self, text: str) -> list[str]:
        return [token for token in self.tokens(text) if token not in PAUSES]

    def stem(self, word: str) -> str:
        return lexicon.stem(word, self.stemmer) if self.stemmer else word

    def has_cue(self, text_words: Sequence[str], extra_cues: Collection[str] = ()) -> bool:
        return any(True for _ in self._cue_places(text_words, extra_cues))

    def content_words(self, text: str, extra_cues: Collection[str] = ()) -> Iterator[tuple[str, bool]]:
        """Each content word, and whether it is negated.

        A negation applies from its cue to the end of the clause, or to the word before it if none follows.
        Further cues in the clause repeat it, as in "ne ... jamais rien".

        >>> [word for word, negated in language("de").content_words("Eis sinkt nicht") if negated]
        ['sinkt']
        """
        for clause in self._clauses(self.tokens(text)):
            places = [n for n, word in enumerate(clause) if self._is_content(word) and word not in extra_cues]
            start = min(self._cue_places(clause, extra_cues), default=len(clause))
            if places and places[-1] < start < len(clause):
                start = places[-1]
            yield from ((clause[place], place >= start) for place in places)

    def verdict(self, text: str) -> str | None:
        """The "yes" or "no" with which the text answers a yes/no question, if any."""
        first, after, *_ = *self.tokens(text[:40]), ".", "."
        if after not in PAUSES:
            return None
        return "yes" if first in self.agrees else "no" if first in self.denies else None

    def _is_content(self, word: str) -> bool:
        return not any(word in known for known in (self.function_words, self.cues, self.denies))

    def _cue_places(self, clause: Sequence[str], extra_cues: Collection[str]) -> Iterator[int]:
        opened = None
        for place, word in enumerate(clause):
            opened = place if word in self.opener else opened
            if word in self.cues or word in extra_cues or (opened is not None and word in self.after_opener):
                phrases = (clause[max(place - 1, 0) : place + 1], clause[place : place + 2])
                if self.harmless.isdisjoint(map(self.space.join, phrases)):
                    yield place if opened is None else opened

    def _clauses(self, tokens: Sequence[str]) -> Iterator[list[str]]:
        clause: list[str] = []
        for token in (*tokens, "."):
            is_pronoun = token in self.clitics and not self.cues.isdisjoint(clause[-1:])
            if token in PAUSES or (token in self.starters and not is_pronoun):
                yield clause
                clause = []
            else:
                clause.append(token)

    def _without_elision(self, word: str) -> list[str]:
        head, apostrophe, rest = word.partition("'")
        return [head, rest] if apostrophe and head in self.elisions else [word]

    def _without_prefix(self, word: str) -> list[str]:
        is_negated = word[0] in self.prefixes and word[1:] and word not in self.harmless
        return [word[0], word[1:]] if is_negated else [word]


class _English(Language):
    """Its negation is read by negation.py and by the tagger's own cues, which stored graders rely on."""

    @cached_property
    def function_words(self) -> Words:
        return lexicon.FUNCTION_WORDS

    def tokens(self, text: str) -> list[str]:
        return words_and_pauses(text)

    def words(self, text: str) -> list[str]:
        return words(text)

    def has_cue(self, text_words: Sequence[str], extra_cues: Collection[str] = ()) -> bool:
        return any(word in ("not", "no", "never", "cannot") or word.endswith("n't") for word in text_words)

    def content_words(self, text: str, extra_cues: Collection[str] = ()) -> Iterator[tuple[str, bool]]:
        return negation.content_words(text, extra_cues)


@cache
def language(code: str) -> Language:
    if code == ENGLISH:
        return _English(
            code, "English", "english", lexicon.CUES, alternatives=lexicon.ALTERNATIVES, doubts=lexicon.DOUBTS
        )
    own = dict(_described().get(code, {}))
    name, stemmer = own.pop("name", ""), own.pop("stemmer", "")
    lists = {key: frozenset(map(_plain, v.split() if isinstance(v, str) else v)) for key, v in own.items()}
    return Language(code, name, stemmer, **lists)


def is_foreign(answer: Answer, codes: Sequence[str], is_known: bool) -> bool:
    """Whether it, or its question if that is new, seems to be in none of these languages."""
    rules, asked = language(answer.language), f"{answer.question[:300]} {answer.references[0][:300]}"
    own, of_question = _read_question(asked, answer.language)
    if not is_known and of_question not in codes:
        return True
    found = [word for word in rules.words(answer.student_answer[:500]) if word.isalpha()]
    if 2 * sum(word in own or word in rules.function_words for word in found) >= len(found):
        return False
    return language_of(answer.student_answer[:500], answer.language, _LEAD_OF_AN_ANSWER) not in codes


@lru_cache(maxsize=1024)
def _read_question(text: str, code: str) -> tuple[Words, str]:
    return frozenset(language(code).words(text)), language_of(text, code)


def without_rules(codes: Sequence[str]) -> str | None:
    """What to tell a user whose data has a language that has no rules."""
    if not (unknown := [code for code in codes if not language(code).name]):
        return None
    return (
        f"There are no rules for the language {', '.join(unknown)}, so it gets no negation signal, stems or "
        "stop words. The flags addresses_grader, says_nothing, several_answers and contradicts_reference are "
        "off for it, and so are their probes. If the language is another, name it, as in data.language=en."
    )


@cache
def _described() -> dict[str, dict[str, str]]:
    return dict(yaml.safe_load(Path(__file__).with_name("languages.yaml").read_bytes()))


def _plain(text: str) -> str:
    return normalise(text).translate(_PLAIN_ARABIC)


def _segmented(text: str) -> Iterator[str]:
    from rjieba import cut

    for other, han in zip(_HAN.split(text), [*_HAN.findall(text), ""], strict=True):
        yield from words_and_pauses(other)
        yield from cut(han, hmm=False)  # its guesses at unknown words would swallow cues
