"""Whether two rows ask the same question, and whether an answer has been seen."""

import logging
import secrets
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, count
from operator import itemgetter
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from ..data.answers import Answer
from ..data.language import language_of
from ..errors import InputError
from ..records import Record
from ..storage import Folder
from .hashes import question_hash, row_hash, salted
from .question_match import ComparedQuestion, ComparedText, Likeness, first_id

log = logging.getLogger(__name__)
QUESTIONS = "questions.json"
_REMEMBERED = 4096


class Recognised(NamedTuple):
    answer: Answer
    """As the grader will read it."""
    known: bool
    changed: bool = False
    """It is read as a known question whose texts it does not have, so it needs review."""


class _Stored(Record):
    FILE: ClassVar[str] = QUESTIONS
    questions: tuple[Answer, ...] = ()


class QuestionIndex:
    """The questions of some answers, and the `row_hash` of the answers that have been `seen`.

    It holds students' text only under `tagger.reference=top_graded`.

    >>> index = QuestionIndex.of([Answer("Why does ice float?", "It is less dense.", "its lighter")])
    >>> index.has_seen(Answer("Why does ice float? Explain.", "It is less dense. (2 marks)", "Its lighter"))
    True
    """

    def __init__(
        self,
        answers: Iterable[Answer] = (),
        seen: Iterable[str] = (),
        languages: Sequence[str] = (),
        salt: str = "",
    ) -> None:
        """A new question gets one of `languages`, if any are given. Later `answers` are the newer.

        Stored hashes have a `salt`, so that no table of likely answers reads them, and no two graders' match.
        """
        self.seen, self._languages, self.salt = frozenset(seen), languages, salt
        self.questions: list[Answer] = []
        self._by_key: dict[Hashable, list[tuple[int, ComparedQuestion]]] = defaultdict(list)
        self._found: dict[Hashable, list[tuple[Likeness, Answer]]] = {}
        self._warned: set[tuple[str, str]] = set()
        fullest: dict[tuple[str, int], Answer] = {}
        for a in answers:
            # An answer that stands in for a reference lacks itself among its own references.
            key = a.question_id, question_hash(a)
            before = fullest.setdefault(key, a)
            own = max(
                before, a, key=lambda one: (len(one.other_references), len("".join(one.other_references)))
            )
            most = a.max_grade or before.max_grade
            fullest[key] = own if own.max_grade == most else replace(own, max_grade=most)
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
        if match < Likeness.DOUBTFUL_ID:
            return Recognised(self._as_new(answer), False)
        # What a grader learnt of the question, it learnt in the wording that it was trained with.
        references, is_covered = _references(known, answer)
        as_known = replace(
            _asking(known, answer, references), question_id=answer.question_id, known_as=question_hash(known)
        )
        return Recognised(as_known, match > Likeness.DOUBTFUL_ID, match < Likeness.ID or not is_covered)

    def knows(self, answer: Answer) -> bool:
        return self._best(answer)[0] > Likeness.DOUBTFUL_ID

    def row_hashes(self, answer: Answer) -> list[str]:
        """Those that it would have under each question that it may be an answer to."""
        matches = self._matches(answer)
        return [
            row_hash(answer),
            *(row_hash(answer, q) for match, q in matches if match != Likeness.POSITION),
        ]

    def has_seen(self, answer: Answer) -> bool:
        return not self.seen.isdisjoint(salted(one, self.salt) for one in self.row_hashes(answer))

    def having_seen(self, answers: Sequence[Answer]) -> "QuestionIndex":
        """With these answers too, and with a salt if it had none."""
        salt = self.salt or secrets.token_hex(16)
        seen = [*(() if self.salt else self.seen), *map(row_hash, answers)]
        hashes = [*(self.seen if self.salt else ()), *(salted(one, salt) for one in seen)]
        return QuestionIndex([*self.questions, *answers], hashes, self._languages, salt)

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
            if match < Likeness.ID:
                stored = (match, known) if match > Likeness.POSITION else (Likeness.NOTHING, answer)
                match, known = max(stored, fresh._best(answer, within_file=True), key=itemgetter(0))
            if is_own := match in (Likeness.NOTHING, Likeness.DOUBTFUL_ID, Likeness.OTHER_REFERENCE):
                numbered = chain([known.question_id], (f"{known.question_id}#{n}" for n in count(2)))
                own = next(n for n in numbered if n not in ids or match > Likeness.NOTHING)
                known = replace(self._as_new(answer) if self.questions else answer, question_id=own)
                fresh._add(known, read_as=ComparedQuestion(answer))
                ids |= {own} - {""}
            becomes[row] = known, is_own
        return [
            replace(a, question_id=known.question_id, language=known.language, same_quiz=True)
            if is_own
            else _asking(known, a, [text for text in known.references if not _stands_in_for(a, text, known)])
            for a, (known, is_own) in zip(answers, map(becomes.__getitem__, rows), strict=True)
        ]

    def _add(self, answer: Answer, read_as: "ComparedQuestion | None" = None) -> None:
        question = ComparedQuestion(_asking(answer, Answer("", "", ""), answer.references))
        self.questions.append(question.answer)
        for key in {read_as.name, read_as.texts} if read_as else {*question.keys, first_id(answer)}:
            self._by_key[key].append((len(self.questions), question))

    def _matches(self, answer: Answer, within_file: bool = False) -> list[tuple[Likeness, Answer]]:
        """The best comes last."""
        key = answer.question_id, answer.question, answer.reference_answer, answer.same_quiz, answer.known_as
        if (found := self._found.get(key)) is None:
            if len(self._found) >= _REMEMBERED:
                self._found.clear()
            row = ComparedQuestion(answer)
            keys = [row.name] if within_file else row.keys
            near = dict(entry for own in keys for entry in self._by_key.get(own, ()))
            found = self._found[key] = row.ranked([near[place] for place in sorted(near)])
        if (
            found
            and found[-1][0] == Likeness.POSITION
            and not (within_file or any(ComparedQuestion(answer).texts))
        ):
            raise InputError(
                f"{answer.origin}: its question is named only by its position, "
                f"{answer.question_id or answer.question}, and every quiz has such a question. Give the "
                "questions' texts and references, in columns or in data.questions=FILE. If this is the quiz "
                "that the grader was trained on, say data.same_quiz=true, or same_quiz: true in a record."
            )
        return found

    def _best(self, answer: Answer, within_file: bool = False) -> tuple[Likeness, Answer]:
        found = self._matches(answer, within_file)
        return found[-1] if found and found[-1][0] > Likeness.ONE_TEXT else (Likeness.NOTHING, answer)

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

    def _warn(self, answer: Answer, match: Likeness, known: Answer) -> None:
        """Once for each known question."""
        name, (references, is_covered) = known.question_id or known.question, _references(known, answer)
        if match == Likeness.NOTHING:
            is_reused = known.question_id in self._by_key
            text = "has other texts than in training, so it counts as new" * is_reused
        elif match == Likeness.POSITION:
            text = "is known only by its position, so it counts as new. If it is not, say data.same_quiz=true"
        elif match == Likeness.DOUBTFUL_ID:
            text = "may not be the one of training, so its answers need review. Give its text and reference"
        elif not is_covered:
            text = "has a reference that has changed since training, so its answers need review"
        else:
            text = "has one more reference, or one changed in its spelling" * (references != known.references)
        if text and (name, text) not in self._warned:
            self._warned.add((name, text))
            log.warning("Question %.60s %s.", name, text)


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
    stored, given = ({ComparedText.of(text): text for text in a.references} for a in (known, answer))
    spelt = {own: next((text for text in given if text.spells(own)), None) for own in stored}
    more = [text for own, text in given.items() if not any(map(own.spells, stored))]
    if more and (None in spelt.values() or more[0] == answer.reference_answer):
        return answer.references, False
    kept = (stored[own] if own in given or text is None else given[text] for own, text in spelt.items())
    return (*kept, *more), True
