"""Answers, and the table that they came from."""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

log = logging.getLogger(__name__)
SPLITS = ("train", "validation", "test", "test_ua", "test_uq", "test_ud")
ENGLISH = "en"


@dataclass(frozen=True)
class Answer:
    """One student's answer to one question.

    >>> Answer("Why does ice float?", "It is less dense than water.", "its lighter").references
    ('It is less dense than water.',)
    """

    question: str
    reference_answer: str
    student_answer: str
    grade: str | None = None
    other_references: tuple[str, ...] = ()
    id: str = ""
    question_id: str = ""
    split: str = "train"
    origin: str = field(default="", compare=False)
    """Where a user finds it, such as `answers.csv, row 7`."""
    grade_columns: tuple[str, ...] = field(default=(), compare=False)
    """The headers that could each be its grade, when it has none for that reason."""
    ratings: tuple[str, ...] = field(default=(), compare=False)
    """What each rater gave, where there are several."""
    max_grade: float | None = None
    """The most points that its question gives."""
    rubric: str = ""
    """One text, or a line for each level."""
    language: str = field(default=ENGLISH, compare=False)
    """Its ISO 639 code. A grader sets it, from the languages that it was trained on."""
    marked_ungraded: bool = field(default=False, compare=False)
    """It has no grade on purpose, so training and evaluation leave it out."""
    known_as: int | None = field(default=None, compare=False, repr=False)
    """A grader's own hash of its question, where the grader knows that under other texts."""
    features: dict[str, float] | None = field(default_factory=dict, hash=False, repr=False)
    """Its numbers in the columns of `data.features`, by header. None for a made-up answer, which has none."""
    same_quiz: Annotated[bool, Field(exclude=True)] = field(default=True, compare=False, repr=False)
    """Whether an id that is only a position, such as Q1, names a grader's question, as `data.same_quiz` says.
    It is not stored, since a grader's own answers are of its own quiz."""

    @property
    def references(self) -> tuple[str, ...]:
        """With no reference answer, the others come from top-graded training answers, if there are any."""
        if self.reference_answer or not self.other_references:
            return (self.reference_answer, *self.other_references)
        return self.other_references

    @property
    def wording(self) -> str:
        """The student's text, such that copies of an answer are equal."""
        return " ".join(self.student_answer.casefold().split())

    @property
    def question_key(self) -> str:
        """Identifies the question among answers that a `QuestionIndex` has unified."""
        texts = (self.question, self.reference_answer)
        return self.question_id or "\x1f".join(" ".join(text.split()) for text in texts)


@dataclass(frozen=True)
class Table:
    """Rows under a header."""

    columns: tuple[str, ...]
    rows: Sequence[Sequence[Any]]

    def records(self) -> list[dict[str, Any]]:
        names = distinct_names(self.columns)
        return [dict(zip(names, row, strict=True)) for row in self.rows]


def with_added(columns: Sequence[str], added: Sequence[str]) -> tuple[str, ...]:
    """More columns on the right. An input column with one of their names becomes `NAME_input`."""
    kept: list[str] = []
    for column in columns:
        name = column
        while name in added or (name != column and name in (*columns, *kept)):
            name += "_input"
        kept.append(name)
    return (*kept, *added)


def distinct_names(columns: Sequence[str]) -> tuple[str, ...]:
    """For formats whose names cannot repeat: the second `note` becomes `note_2`."""
    names: list[str] = []
    for column in columns:
        name, copy = column, 1
        while name in names or (copy > 1 and name in columns):
            copy += 1
            name = f"{column}_{copy}"
        names.append(name)
    return tuple(names)


@dataclass(frozen=True)
class Corpus:
    """Answers in the input's order, and the input itself, row for row."""

    name: str
    answers: Sequence[Answer]
    table: Table

    @classmethod
    def of(cls, name: str, answers: Sequence[Answer]) -> "Corpus":
        """For a source that is not a table: show it in the standard columns."""
        columns = ("id", "question_id", "split", "question", "reference_answer", "student_answer", "grade")
        return cls(name, answers, Table(columns, [[getattr(a, c) for c in columns] for a in answers]))

    def graded(self) -> "Corpus":
        """Without the answers that are marked as not graded, unless all are."""
        rows = [row for row, answer in enumerate(self.answers) if not answer.marked_ungraded]
        if len(rows) in (0, len(self.answers)):
            return self
        log.info("%d answers are marked as not graded, and are left out.", len(self.answers) - len(rows))
        table = Table(self.table.columns, [self.table.rows[row] for row in rows])
        return Corpus(self.name, [self.answers[row] for row in rows], table)


def by_split(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    """The splits that hold answers, in their usual order."""
    splits = {split: [answer for answer in answers if answer.split == split] for split in SPLITS}
    return {split: members for split, members in splits.items() if members}


def fingerprint(answers: Iterable[Answer]) -> str:
    """A hash of the answers' texts, grades, splits and order."""
    digest = hashlib.sha256()
    for a in answers:
        references = a.references if a.reference_answer else ()  # borrowed ones follow from the rest
        row = [a.split, a.question_key, a.question, references, a.student_answer, a.grade]
        digest.update(json.dumps([*row, *filter(None, [a.max_grade, a.features])]).encode())
    return digest.hexdigest()[:16]
