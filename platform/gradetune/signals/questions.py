"""questions.json: the questions that a grader was trained on, and how it knows one again."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA
from rapidfuzz.fuzz import ratio

from ..data.answers import Answer
from ..data.language import language_of
from ..errors import InputError
from ..records import Record
from ..storage import Folder
from .languages import language
from .words import normalise, words

log = logging.getLogger(__name__)
_SMALL_EDIT = 85
"""How alike, of 100, two wordings of a question must be where no id says that they are one."""
_SHORTEST_WITH_TYPO = 6
_REMEMBERED = 4096


def question_hash(answer: Answer) -> int:
    """Of its wording and reference, and of its id if it has no reference."""
    if answer.known_as is not None:
        return answer.known_as
    texts = [" ".join(normalise(text).split()) for text in (answer.question, answer.reference_answer)]
    texts += [answer.question_id] * (bool(answer.question_id) and not answer.reference_answer)
    return int.from_bytes(hashlib.sha256("\x1f".join(texts).encode(errors="replace")).digest()[:8])


def question_hashes(answers: Sequence[Answer]) -> NDArray[np.uint64]:
    return np.array([question_hash(answer) for answer in answers], dtype=np.uint64)


class Recognised(NamedTuple):
    answer: Answer
    """As the grader will read it."""
    known: bool
    changed: bool = False
    """The question is known, but its reference is another."""


class KnownQuestions(Record):
    """It holds students' text only where top-graded answers stand in for a reference."""

    FILE: ClassVar[str] = "questions.json"
    questions: tuple[Answer, ...] = ()
    """Each with no student's answer. Of two under one id, the later is the newer."""

    @classmethod
    def of(cls, answers: Iterable[Answer]) -> Self:
        found: dict[tuple[str, int], Answer] = {}
        for a in answers:
            kept = {"rubric": a.rubric, "max_grade": a.max_grade, "language": a.language}
            question = Answer(a.question, a.reference_answer, "", None, a.other_references, **kept)  # type: ignore[arg-type]
            # An answer that stands in for a reference lacks itself among its own references.
            key = a.question_id, question_hash(a)
            if key not in found or len(a.other_references) > len(found[key].other_references):
                found[key] = replace(question, question_id=a.question_id)
        return cls(questions=tuple(found.values()))

    @classmethod
    def load(cls, folder: Path | None) -> Self | None:
        """None for a grader that was stored without them."""
        return cls.read(Folder.at(folder)) if folder else None


class Recogniser:
    """A question is known by its id, or else by its text and reference, allowing for small edits."""

    def __init__(self, known: KnownQuestions | None, languages: Sequence[str], quietly: bool = False) -> None:
        self.known, self._languages = known, languages
        self._warn = log.debug if quietly else log.warning
        self._questions = known.questions if known else ()
        self._found: dict[tuple[str, str, str], tuple[Answer | None, bool]] = {}

    @property
    def needs_references(self) -> bool:
        """For a question that it does not know."""
        return all(question.reference_answer for question in self._questions)

    def __call__(self, answer: Answer) -> Recognised:
        key = answer.question_id, answer.question, answer.reference_answer
        if key not in self._found:
            if len(self._found) >= _REMEMBERED:
                self._found.clear()
            self._found[key] = self._find(answer)
        known, changed = self._found[key]
        if known is None:
            if self.needs_references and not answer.references[0]:
                raise InputError(
                    f"{answer.origin}: the reference answer is empty, and the grader does not know the "
                    "question. Give its reference, in a column or in data.questions=FILE, or the "
                    "question_id that it had in training."
                )
            return Recognised(replace(answer, language=self._language(answer)), False)
        # What it learnt of the question, it learnt in the wording that it was trained with.
        texts = answer if answer.reference_answer and known.reference_answer else known
        as_known = replace(
            answer,
            question=known.question,
            reference_answer=texts.reference_answer,
            other_references=texts.other_references,
            rubric=answer.rubric or known.rubric,
            max_grade=answer.max_grade or known.max_grade,
            language=known.language,
            known_as=question_hash(known),
        )
        return Recognised(as_known, True, changed)

    def question_of(self, recognised: Answer) -> Answer:
        """The stored question of an answer that was recognised as known."""
        return self._by_hash[question_hash(recognised)]

    def _language(self, answer: Answer) -> str:
        if len(self._languages) == 1:
            return self._languages[0]
        found = language_of(f"{answer.question[:500]} {answer.references[0][:500]}", self._languages[0])
        return found if found in self._languages else self._languages[0]

    def _find(self, answer: Answer) -> tuple[Answer | None, bool]:
        if known := self._by_hash.get(question_hash(answer)):
            return known, False
        namesakes = self._by_id.get(answer.question_id, []) if answer.question_id else []
        if not namesakes:
            return self._by_text(answer), False
        if same := [
            q for q in namesakes if q.reference_answer and _alike(q.reference_answer, answer.reference_answer)
        ]:
            if words(same[-1].reference_answer) != words(answer.reference_answer):
                self._warn("The reference of question %.60s has changed in its spelling.", answer.question_id)
            return same[-1], False
        if other := self._by_text(answer):
            return other, False
        if _unrelated(newest := namesakes[-1], answer):
            self._warn(
                "Question %.60s has another text and reference than in training, so it counts as new.",
                answer.question_id,
            )
            return None, False
        if changed := bool(newest.reference_answer and answer.reference_answer):
            self._warn(
                "The reference of question %.60s has changed since training. What the grader learnt of that "
                "question may no longer hold, so its answers need review.",
                answer.question_id,
            )
        return newest, changed

    def _by_text(self, answer: Answer) -> Answer | None:
        """Two questions often differ in one letter, so either the text or the reference must be equal."""
        asked, found = " ".join(words(answer.question)), []
        for known, text in zip(self._questions, self._texts, strict=True):
            likeness = ratio(asked, text, score_cutoff=_SMALL_EDIT) if asked and text else 100
            if not likeness or (asked and text and _figures(known.question) != _figures(answer.question)):
                continue
            is_it = bool(asked) and asked == text
            if known.reference_answer and answer.reference_answer:
                is_it = _alike(known.reference_answer, answer.reference_answer, slips=is_it)
            found += [(likeness, known)] * is_it
        best = {
            question_hash(known): known for likeness, known in found if likeness == max(f[0] for f in found)
        }
        return next(iter(best.values())) if len(best) == 1 else None

    @cached_property
    def _texts(self) -> list[str]:
        return [" ".join(words(question.question)) for question in self._questions]

    @cached_property
    def _by_hash(self) -> dict[int, Answer]:
        return {question_hash(question): question for question in self._questions}

    @cached_property
    def _by_id(self) -> dict[str, list[Answer]]:
        found = defaultdict(list)
        for question in self._questions:
            found[question.question_id].append(question)
        return dict(found)


def _alike(one: str, other: str, slips: bool = True) -> bool:
    """Equal but for case, punctuation and single slips in long words. A number or a sign is never a slip."""

    def is_slip(a: str, b: str) -> bool:
        is_long = len(a + b) >= 2 * _SHORTEST_WITH_TYPO - 1
        return slips and is_long and a[0] == b[0] and OSA.distance(a, b) == 1

    own, theirs = words(one), words(other)
    return (
        len(own) == len(theirs)
        and _figures(one) == _figures(other)
        and all(a == b or is_slip(a, b) for a, b in zip(own, theirs, strict=True))
    )


def _figures(text: str) -> list[str]:
    """Its numbers and signs. A hyphen within a word is none."""
    return re.findall(r"\d+|[+−×÷*/=≠<>≤≥^]|(?<![^\W\d]{2})-|-(?![^\W\d]{2})", text)


def _unrelated(known: Answer, answer: Answer) -> bool:
    """Whether another quiz has given the id to another question: their texts share no content word."""
    rules = language(known.language)
    own, theirs = ({rules.stem(word) for word, _ in rules.content_words(a.question)} for a in (known, answer))
    return bool(own and theirs) and own.isdisjoint(theirs)
