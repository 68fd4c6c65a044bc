"""What two rows' questions have in common, by their ids, texts and references."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple, Self

from rapidfuzz.distance import OSA
from rapidfuzz.fuzz import partial_ratio, ratio

from ..data.answers import Answer
from .hashes import question_hash
from .languages import language
from .words import words

_SMALL_EDIT, _SAME_FRAME = 85, 75
"""How alike, of 100, a small edit leaves a text's letters, and a swapped term its words."""
_SHORTEST_WITH_TYPO, _FEWEST_TELLING_WORDS = 6, 4
_POSITION = re.compile(
    r"(?:q|qn|question|item|problem|task|part|response|answer|no|nr|frage|aufgabe|pregunta|questão|pergunta)?"
    r"[\s._#-]*\d\d?(?:[._]\d\d?)*(?:[a-z]| ?\([a-z]\))?[.:)]?",
    re.IGNORECASE,
)
_MARKS = re.compile(r"[(\[] ?\d[\d.,]{0,5} ?(?:marks?|points?|pts?|punkte?|p[uo]ntos?)\.? ?[)\]]", re.I)
_FIGURES = re.compile(r"\d+|[+−×÷*/=≠<>≤≥^]|(?<![^\W\d]{2})-|-(?![^\W\d]{2})")
"""Numbers and signs. A hyphen within a word is none."""
_INSTRUCTIONS = re.compile(
    "please|briefly|explain|describe|justify|say|tell|write|give|answer|question|reasons?|reasoning|the"
    "|this|following|in|your|own|words|full|complete|sentences?"
)


class Likeness(IntEnum):
    """What a row has in common with a known question, from the least to the most."""

    NOTHING = auto()
    ONE_TEXT = auto()
    """It is another question, but an equal answer to it is most likely a copy."""
    POSITION = auto()
    DOUBTFUL_ID = auto()
    """Its text may be a rewording or another question, and there is no reference to tell which."""
    OTHER_REFERENCE = auto()
    ID = auto()
    TEXTS = auto()
    ID_AND_TEXT = auto()


class ComparedText(NamedTuple):
    """Without case, punctuation and notes such as "(2 marks)"."""

    words: tuple[str, ...]
    figures: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Self:
        plain = _MARKS.sub(" ", text)
        return cls(tuple(words(plain)), tuple(_FIGURES.findall(plain)))

    def __bool__(self) -> bool:
        return bool(self.words or self.figures)

    def likeness(self, other: Self) -> float:
        return ratio(" ".join(self.words), " ".join(other.words))

    def spells(self, other: Self) -> bool:
        """Equal but for single slips in long words. A number or a sign is never a slip."""
        return (len(self.words), self.figures) == (len(other.words), other.figures) and all(
            a == b or (len(a + b) >= 2 * _SHORTEST_WITH_TYPO - 1 and a[0] == b[0] and OSA.distance(a, b) == 1)
            for a, b in zip(self.words, other.words, strict=True)
        )

    def only_adds_to(self, other: Self) -> bool:
        """Whether either has all the words of the other."""
        own, theirs = Counter(self.words), Counter(other.words)
        return own <= theirs or theirs <= own

    def extends(self, other: Self) -> bool:
        """Whether either is the other with more at its ends."""
        short, long = sorted((self, other), key=lambda text: len(text.words))
        return all(
            not a or f" {' '.join(a)} " in f" {' '.join(b)} " for a, b in zip(short, long, strict=True)
        )


class ComparedQuestion:
    """A row's question, as it is compared. A text that is only a position counts as an id."""

    def __init__(self, answer: Answer) -> None:
        self.answer, self.hash = answer, question_hash(answer)
        position = answer.question.strip() if _POSITION.fullmatch(answer.question.strip()[:40]) else ""
        self.ids = {answer.question_id, position} - {""}
        self.has_id = not all(map(_POSITION.fullmatch, self.ids))
        self.text = ComparedText.of("" if position else answer.question)
        self.references = [ComparedText.of(text) for text in answer.references if answer.reference_answer]
        gist = tuple(word for word in self.text.words if not _INSTRUCTIONS.fullmatch(word))
        self.texts = (
            self.text._replace(words=gist or self.text.words),
            ComparedText.of(answer.reference_answer),
        )
        self.name: Hashable = answer.question_id or position or self.texts
        """All that it is looked up by within its own file."""
        self.keys: list[Hashable] = [self.hash, *self.ids, *filter(None, [self.texts[0], *self.references])]
        """Two questions often differ in one letter, so any match has one of these in common."""

    def ranked(self, candidates: Sequence["ComparedQuestion"]) -> list[tuple[Likeness, Answer]]:
        """Of equals the newest is the best, unless they are different questions."""
        scored = [
            ((match > Likeness.POSITION and q.hash == self.hash, match, self.text.likeness(q.text)), q)
            for q in candidates
            if (match := self._match(q)) > Likeness.NOTHING
        ]
        scored.sort(key=lambda one: one[0])
        best = [q for score, q in scored if score == scored[-1][0]]
        found = [(score[1], q.answer) for score, q in scored]
        if len({q.hash for q in best}) > 1 and found[-1][0] == Likeness.TEXTS:
            return sorted(
                ((Likeness.ONE_TEXT if m == Likeness.TEXTS else m, q) for m, q in found), key=lambda f: f[0]
            )
        if len({q.answer.question_id for q in best}) > 1 and found[-1][0] == Likeness.ID:
            found[-1] = Likeness.DOUBTFUL_ID, found[-1][1]
        return found

    def _match(self, known: "ComparedQuestion") -> Likeness:
        shared = self.ids & {*known.ids, first_id(known.answer)}
        has_texts, has_references = bool(self.text and known.text), bool(self.references and known.references)
        same_text = has_texts and self.texts[0] == known.texts[0] and self.text.only_adds_to(known.text)
        same_reference = has_references and any(
            own == self.references[0] or (bool(shared or same_text) and own.spells(self.references[0]))
            for own in known.references
        )
        if not shared:
            if self.hash == known.hash or (same_text and not has_references):
                return Likeness.TEXTS
            if same_reference and (same_text or not has_texts or self._is_edit_of(known)):
                return Likeness.TEXTS
            common = (
                self.references[0] if same_reference else self.text if same_text else ComparedText((), ())
            )
            is_telling = len(common.words) >= _FEWEST_TELLING_WORDS and not (self.has_id and known.has_id)
            return Likeness.ONE_TEXT if is_telling else Likeness.NOTHING
        if same_reference or (same_text and not has_references):
            return Likeness.ID_AND_TEXT
        is_edit = has_texts and (same_text or self.text.spells(known.text))
        if has_texts and not is_edit and self._asks_another(known):
            return Likeness.NOTHING
        is_position = not self.answer.same_quiz and all(map(_POSITION.fullmatch, shared))
        if has_references:
            is_it = (is_edit or self.text.extends(known.text)) if has_texts else not is_position
            is_it |= self.references[0].extends(known.references[0])
            return Likeness.OTHER_REFERENCE if is_it else Likeness.NOTHING
        return Likeness.DOUBTFUL_ID if has_texts else Likeness.POSITION if is_position else Likeness.ID

    def _is_edit_of(self, known: "ComparedQuestion") -> bool:
        is_near = self.text.figures == known.text.figures and self.text.likeness(known.text) >= _SMALL_EDIT
        return is_near or self.text.extends(known.text)

    def _asks_another(self, known: "ComparedQuestion") -> bool:
        """Whether it has other numbers, swaps a term within the same sentence, or shares few terms."""
        rules = language(known.answer.language)
        own, theirs = (
            {rules.stem(word) for word, _ in rules.content_words(text) if not _INSTRUCTIONS.fullmatch(word)}
            for text in (_MARKS.sub(" ", q.answer.question) for q in (self, known))
        )
        figures, their_figures = Counter(self.text.figures), Counter(known.text.figures)
        if figures - their_figures and their_figures - figures:
            return True
        is_swap = partial_ratio(self.text.words, known.text.words) >= _SAME_FRAME
        shares_few = 3 * len(own & theirs) < min(len(own), len(theirs))
        return bool(own - theirs and theirs - own) and (is_swap or shares_few)


def first_id(question: Answer) -> Hashable:
    """As it was before it became `ID#2`. None for no id."""
    return re.sub(r"#\d+$", "", question.question_id) or None
