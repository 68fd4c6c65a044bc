"""Whether two rows ask the same question, and whether an answer has been seen."""

import hashlib
import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from itertools import chain, count
from operator import itemgetter
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA
from rapidfuzz.fuzz import partial_ratio, ratio

from ..data.answers import Answer
from ..data.language import language_of
from ..errors import InputError
from ..records import Record
from ..storage import Folder
from .languages import language
from .words import normalise, words

log = logging.getLogger(__name__)
QUESTIONS = "questions.json"
_SMALL_EDIT, _SAME_FRAME = 85, 75
"""How alike, of 100, a small edit leaves a text's letters, and a swapped term its words."""
_SHORTEST_WITH_TYPO, _FEWEST_TELLING_WORDS, _REMEMBERED = 6, 4, 4096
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


def question_hash(answer: Answer) -> int:
    """Of its wording and reference, and of its id if it has no reference. Stored members hold these."""
    if answer.known_as is not None:
        return answer.known_as
    texts = [" ".join(normalise(text).split()) for text in (answer.question, answer.reference_answer)]
    texts += [answer.question_id] * (bool(answer.question_id) and not answer.reference_answer)
    return int.from_bytes(hashlib.sha256("\x1f".join(texts).encode(errors="replace")).digest()[:8])


def question_hashes(answers: Sequence[Answer]) -> NDArray[np.uint64]:
    return np.array([question_hash(answer) for answer in answers], dtype=np.uint64)


def row_hash(answer: Answer, question: Answer | None = None) -> str:
    """Of the three texts, or of the answer's under those of `question`. Stored evidence holds these."""
    own = question or answer
    asked = own.question or ("" if own.reference_answer else own.question_id)
    texts = (asked, own.reference_answer, answer.student_answer)
    return hashlib.sha256(json.dumps([normalise(text).split() for text in texts]).encode()).hexdigest()[:16]


class Recognised(NamedTuple):
    answer: Answer
    """As the grader will read it."""
    known: bool
    changed: bool = False
    """It is read as a known question whose texts it does not have, so it needs review."""


class _Match(IntEnum):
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


class _Stored(Record):
    FILE: ClassVar[str] = QUESTIONS
    questions: tuple[Answer, ...] = ()


class QuestionIndex:
    """The questions of some answers, and the `row_hash` of the answers that have been `seen`.

    It holds students' text only where top-graded answers stand in for a reference.

    >>> index = QuestionIndex.of([Answer("Why does ice float?", "It is less dense.", "its lighter")])
    >>> index.has_seen(Answer("Why does ice float? Explain.", "It is less dense. (2 marks)", "Its lighter"))
    True
    """

    def __init__(
        self, answers: Iterable[Answer] = (), seen: Iterable[str] = (), languages: Sequence[str] = ()
    ) -> None:
        """A new question gets one of `languages`, if any are given. Later `answers` are the newer."""
        self.seen, self._languages = frozenset(seen), languages
        self.questions: list[Answer] = []
        self._by_key: dict[Hashable, list[tuple[int, _Question]]] = defaultdict(list)
        self._found: dict[Hashable, list[tuple[_Match, Answer]]] = {}
        self._warned: set[tuple[str, str]] = set()
        fullest: dict[tuple[str, int], Answer] = {}
        for a in answers:
            # An answer that stands in for a reference lacks itself among its own references.
            key = a.question_id, question_hash(a)
            if key not in fullest or len(a.other_references) > len(fullest[key].other_references):
                fullest[key] = a
        for answer in fullest.values():
            self._add(answer)

    @classmethod
    def of(cls, answers: Sequence[Answer]) -> Self:
        """One that has seen these answers."""
        return cls(answers, map(row_hash, answers))

    @classmethod
    def load(cls, folder: Path | None, languages: Sequence[str] = ()) -> Self:
        """A grader's. It is empty if the grader was stored without its questions."""
        stored = _Stored.read(Folder.at(folder)) if folder else None
        return cls(stored.questions if stored else (), (), languages)

    def save(self, folder: Path) -> None:
        _Stored(questions=self.questions).write(Folder.at(folder))

    def recognise(self, answer: Answer, quietly: bool = False) -> Recognised:
        """Refuses an answer that there is nothing to grade by."""
        match, known = self._best(answer)
        if not quietly:
            self._warn(answer, match, known)
        if match < _Match.DOUBTFUL_ID:
            return Recognised(self._as_new(answer), False)
        # What a grader learnt of the question, it learnt in the wording that it was trained with.
        references, is_covered = _references(known, answer)
        as_known = replace(
            _asking(known, answer, references), question_id=answer.question_id, known_as=question_hash(known)
        )
        return Recognised(as_known, match > _Match.DOUBTFUL_ID, match < _Match.ID or not is_covered)

    def knows(self, answer: Answer) -> bool:
        return self._best(answer)[0] > _Match.DOUBTFUL_ID

    def row_hashes(self, answer: Answer) -> list[str]:
        """Those that it would have under each question that it may be an answer to."""
        matches = self._matches(answer)
        return [row_hash(answer), *(row_hash(answer, q) for match, q in matches if match != _Match.POSITION)]

    def has_seen(self, answer: Answer) -> bool:
        return not self.seen.isdisjoint(self.row_hashes(answer))

    def unified(self, answers: Sequence[Answer]) -> list[Answer]:
        """The answers as they are split and learnt: each question has one `question_key` and one wording.

        A known question keeps its own, and another gets its commonest. Rows with different ids stay apart,
        and a second question under one id becomes `ID#2`. A question with another reference keeps its texts.
        """
        rows = [(a.question_id, a.question, a.reference_answer) for a in answers]
        examples, uses = dict(zip(rows[::-1], answers[::-1], strict=True)), Counter(rows)
        fresh, ids, becomes = QuestionIndex(), {q.question_id for q in self.questions} - {""}, {}
        for row in sorted(uses, key=lambda row: ([not part for part in row], -uses[row], row)):
            match, known = self._best(answer := examples[row])
            self._warn(answer, match, known)
            if match < _Match.ID:
                stored = (match, known) if match > _Match.POSITION else (_Match.NOTHING, answer)
                match, known = max(stored, fresh._best(answer, within_file=True), key=itemgetter(0))
            if is_own := match in (_Match.NOTHING, _Match.DOUBTFUL_ID, _Match.OTHER_REFERENCE):
                numbered = chain([known.question_id], (f"{known.question_id}#{n}" for n in count(2)))
                own = next(n for n in numbered if n not in ids or match > _Match.NOTHING)
                known = replace(self._as_new(answer) if self.questions else answer, question_id=own)
                fresh._add(known, read_as=_Question(answer))
                ids |= {own} - {""}
            becomes[row] = known, is_own
        return [
            replace(a, question_id=known.question_id, language=known.language, same_quiz=True)
            if is_own
            else _asking(known, a, [text for text in known.references if not _stands_in_for(a, text, known)])
            for a, (known, is_own) in zip(answers, map(becomes.__getitem__, rows), strict=True)
        ]

    def _add(self, answer: Answer, read_as: "_Question | None" = None) -> None:
        question = _Question(_asking(answer, Answer("", "", ""), answer.references))
        self.questions.append(question.answer)
        for key in {read_as.name, read_as.texts} if read_as else {*question.keys, _first_id(answer)}:
            self._by_key[key].append((len(self.questions), question))

    def _matches(self, answer: Answer, within_file: bool = False) -> list[tuple[_Match, Answer]]:
        """The best comes last."""
        key = answer.question_id, answer.question, answer.reference_answer, answer.same_quiz, answer.known_as
        if (found := self._found.get(key)) is None:
            if len(self._found) >= _REMEMBERED:
                self._found.clear()
            row = _Question(answer)
            keys = [row.name] if within_file else row.keys
            near = dict(entry for own in keys for entry in self._by_key.get(own, ()))
            found = self._found[key] = row.ranked([near[place] for place in sorted(near)])
        if found and found[-1][0] == _Match.POSITION and not (within_file or any(_Question(answer).texts)):
            raise InputError(
                f"{answer.origin}: its question is named only by its position, "
                f"{answer.question_id or answer.question}, and every quiz has such a question. Give the "
                "questions' texts and references, in columns or in data.questions=FILE. If this is the quiz "
                "that the grader was trained on, say data.same_quiz=true, or same_quiz: true in a record."
            )
        return found

    def _best(self, answer: Answer, within_file: bool = False) -> tuple[_Match, Answer]:
        found = self._matches(answer, within_file)
        return found[-1] if found and found[-1][0] > _Match.ONE_TEXT else (_Match.NOTHING, answer)

    def _as_new(self, answer: Answer) -> Answer:
        if not answer.references[0] and all(question.reference_answer for question in self.questions):
            why, name = "the grader does not know the question", "question_id"
            if answer.question_id in self._by_key:
                why, name = f"question {answer.question_id} had another text in training", "text"
            raise InputError(
                f"{answer.origin}: the reference answer is empty, and {why}. Give its reference, in a column "
                f"or in data.questions=FILE, or the {name} that it had in training."
            )
        first, *others = self._languages or [answer.language]
        found = (
            language_of(f"{answer.question[:500]} {answer.references[0][:500]}", first) if others else first
        )
        return replace(answer, language=found if found in others else first)

    def _warn(self, answer: Answer, match: _Match, known: Answer) -> None:
        """Once for each known question."""
        name, (references, is_covered) = known.question_id or known.question, _references(known, answer)
        if match == _Match.NOTHING:
            is_reused = known.question_id in self._by_key
            text = "has other texts than in training, so it counts as new" * is_reused
        elif match == _Match.POSITION:
            text = "is known only by its position, so it counts as new. If it is not, say data.same_quiz=true"
        elif match == _Match.DOUBTFUL_ID:
            text = "may not be the one of training, so its answers need review. Give its text and reference"
        elif not is_covered:
            text = "has a reference that has changed since training, so its answers need review"
        else:
            text = "has one more reference, or one changed in its spelling" * (references != known.references)
        if text and (name, text) not in self._warned:
            self._warned.add((name, text))
            log.warning("Question %.60s %s.", name, text)


class _Text(NamedTuple):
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


class _Question:
    """A row's question, as it is compared. A text that is only a position counts as an id."""

    def __init__(self, answer: Answer) -> None:
        self.answer, self.hash = answer, question_hash(answer)
        position = answer.question.strip() if _POSITION.fullmatch(answer.question.strip()[:40]) else ""
        self.ids = {answer.question_id, position} - {""}
        self.has_id = not all(map(_POSITION.fullmatch, self.ids))
        self.text = _Text.of("" if position else answer.question)
        self.references = [_Text.of(text) for text in answer.references if answer.reference_answer]
        gist = tuple(word for word in self.text.words if not _INSTRUCTIONS.fullmatch(word))
        self.texts = self.text._replace(words=gist or self.text.words), _Text.of(answer.reference_answer)
        self.name: Hashable = answer.question_id or position or self.texts
        """All that it is looked up by within its own file."""
        self.keys: list[Hashable] = [self.hash, *self.ids, *filter(None, [self.texts[0], *self.references])]
        """Two questions often differ in one letter, so any match has one of these in common."""

    def ranked(self, candidates: Sequence["_Question"]) -> list[tuple[_Match, Answer]]:
        """Of equals the newest is the best, unless they are different questions."""
        scored = [
            ((match > _Match.POSITION and q.hash == self.hash, match, self.text.likeness(q.text)), q)
            for q in candidates
            if (match := self._match(q)) > _Match.NOTHING
        ]
        scored.sort(key=lambda one: one[0])
        best = [q for score, q in scored if score == scored[-1][0]]
        found = [(score[1], q.answer) for score, q in scored]
        if len({q.hash for q in best}) > 1 and found[-1][0] == _Match.TEXTS:
            return sorted(
                ((_Match.ONE_TEXT if m == _Match.TEXTS else m, q) for m, q in found), key=lambda f: f[0]
            )
        if len({q.answer.question_id for q in best}) > 1 and found[-1][0] == _Match.ID:
            found[-1] = _Match.DOUBTFUL_ID, found[-1][1]
        return found

    def _match(self, known: "_Question") -> _Match:
        shared = self.ids & {*known.ids, _first_id(known.answer)}
        has_texts, has_references = bool(self.text and known.text), bool(self.references and known.references)
        same_text = has_texts and self.texts[0] == known.texts[0] and self.text.only_adds_to(known.text)
        same_reference = has_references and any(
            own == self.references[0] or (bool(shared or same_text) and own.spells(self.references[0]))
            for own in known.references
        )
        if not shared:
            if self.hash == known.hash or (same_text and not has_references):
                return _Match.TEXTS
            if same_reference and (same_text or not has_texts or self._is_edit_of(known)):
                return _Match.TEXTS
            common = self.references[0] if same_reference else self.text if same_text else _Text((), ())
            is_telling = len(common.words) >= _FEWEST_TELLING_WORDS and not (self.has_id and known.has_id)
            return _Match.ONE_TEXT if is_telling else _Match.NOTHING
        if same_reference or (same_text and not has_references):
            return _Match.ID_AND_TEXT
        is_edit = has_texts and (same_text or self.text.spells(known.text))
        if has_texts and not is_edit and self._asks_another(known):
            return _Match.NOTHING
        is_position = not self.answer.same_quiz and all(map(_POSITION.fullmatch, shared))
        if has_references:
            is_it = (is_edit or self.text.extends(known.text)) if has_texts else not is_position
            is_it |= self.references[0].extends(known.references[0])
            return _Match.OTHER_REFERENCE if is_it else _Match.NOTHING
        return _Match.DOUBTFUL_ID if has_texts else _Match.POSITION if is_position else _Match.ID

    def _is_edit_of(self, known: "_Question") -> bool:
        is_near = self.text.figures == known.text.figures and self.text.likeness(known.text) >= _SMALL_EDIT
        return is_near or self.text.extends(known.text)

    def _asks_another(self, known: "_Question") -> bool:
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


def _first_id(question: Answer) -> Hashable:
    """As it was before it became `ID#2`. None for no id."""
    return re.sub(r"#\d+$", "", question.question_id) or None


def _asking(known: Answer, answer: Answer, references: Sequence[str]) -> Answer:
    """The answer, under the known question's id and texts."""
    has_reference = bool(known.reference_answer)
    return replace(
        answer,
        question_id=known.question_id,
        question=known.question,
        reference_answer=references[0] if has_reference else "",
        other_references=tuple(filter(None, references[has_reference:])),
        rubric=answer.rubric or known.rubric,
        max_grade=answer.max_grade or known.max_grade,
        language=known.language,
        same_quiz=True,
    )


def _stands_in_for(answer: Answer, text: str, known: Answer) -> bool:
    return not known.reference_answer and replace(answer, student_answer=text).wording == answer.wording


def _references(known: Answer, answer: Answer) -> tuple[Sequence[str], bool]:
    """Those to grade by, and whether they are all of the known ones. Naming one drops no other."""
    if not (known.reference_answer and answer.reference_answer) or answer.references == known.references:
        return known.references, True
    stored, given = ({_Text.of(text): text for text in a.references} for a in (known, answer))
    spelt = {own: next((text for text in given if text.spells(own)), None) for own in stored}
    more = [text for own, text in given.items() if not any(map(own.spells, stored))]
    if more and (None in spelt.values() or more[0] == answer.reference_answer):
        return answer.references, False
    kept = (stored[own] if own in given or text is None else given[text] for own, text in spelt.items())
    return (*kept, *more), True
