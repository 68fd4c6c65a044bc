"""The one reader of learning platforms' exports: from a row for each student to a row for each answer."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..config.schema import DataConfig
from ..errors import InputError
from .answers import Answer, with_added
from .columns import cell_text, identifier, to_answer
from .formats.sheet import Row, Sheet, is_blank
from .layouts import Layout, QuestionBlock
from .markup import plain_text
from .questions import Questions
from .scale import number

log = logging.getLogger(__name__)
STANDARD = ("question_id", "question", "reference_answer", "student_answer", "grade", "max_grade")
REVIEWED = "reviewed_grade"
"""Where a person fills in the grade of an answer that needs review."""
OF_REVIEW = ("predicted_grade", "needs_review", REVIEWED)
"""Kept from a file that `grade --wide` wrote, so that an update can tell which answers were reviewed."""
_PERSONAL = re.compile(
    r"(?:(?:what is|what's|please|enter|write|type|your|the|student'?s?|full|first|last|given|family)\s+)*"
    r"(?:(?:sur|user|nick)?name|id(?: number)?|e-?mail(?: address)?|student (?:number|no)"
    r"|class|section)[\s\d.:?*]*",
    re.IGNORECASE,
)
"""A form's questions about who the student is."""
_NOT_TEXT = re.compile(
    r"choice|true.?false|multi.?answer|matching|ordering|categori[sz]ation|file.?upload|hot.?spot"
)
_AWAITS_GRADING = re.compile(r"false|no|.*(?:wait|need|pending|not.?graded|ungraded).*", re.IGNORECASE)
_INPUT = re.compile(r'''"\d+"\s*=>\s*"((?:[^"\\]|\\.)*)"''')
"""One of the inputs of a Gradescope question, in Ruby's notation."""


@dataclass(frozen=True)
class Export:
    sheet: Sheet
    layout: Layout
    questions: Questions | None
    config: DataConfig

    @cached_property
    def blocks(self) -> list[QuestionBlock]:
        return self.layout.blocks(self.sheet.columns)

    @cached_property
    def _of_student(self) -> list[int]:
        """These columns go to the output, and into no `Answer`."""
        taken = {place for block in self.blocks for place in block.places}
        return [place for place in range(len(self.sheet.columns)) if place not in taken]

    @cached_property
    def _of_review(self) -> tuple[str, ...]:
        return tuple(role for role in OF_REVIEW if any(role in block.cells for block in self.blocks))

    @property
    def columns(self) -> tuple[str, ...]:
        return with_added([self.sheet.columns[n] for n in self._of_student], (*STANDARD, *self._of_review))

    def rows(self) -> Iterator[tuple[Row, Answer]]:
        for _, answered in self.students():
            yield from answered.values()

    def students(self) -> Iterator[tuple[Row, dict[int, tuple[Row, Answer]]]]:
        """Each row of the export, with the answers in it by the number of their block."""
        reading = self._reading()
        for origin, row in self.sheet.rows():
            answered: dict[int, tuple[Row, Answer]] = {}
            for place, record in self._records(origin, row):
                if joined := self.questions.of_export(record) if self.questions else record:
                    answer = to_answer(joined, f"{origin}, question {place + 1}", reading)
                    # Its HTML has been read already.
                    answer = replace(answer, student_answer=record["student_answer"], split=self.split)
                    own = [getattr(answer, column) for column in STANDARD] + [
                        record[r] for r in self._of_review
                    ]
                    answered[place] = [*(row[n] for n in self._of_student), *map(_as_cell, own)], answer
            yield row, answered

    @property
    def split(self) -> str:
        return self.sheet.split or "train"

    def warn_of_unlisted(self) -> None:
        """A quiz has other kinds of question too, so those that `data.questions` lacks are left out."""
        if self.questions is None:
            return
        records = (record for origin, row in self.sheet.rows() for _, record in self._records(origin, row))
        found = Counter(
            (record["question"][:60] or record["question_id"], self.questions.of_export(record) is not None)
            for record in records
        )
        unlisted = [question for question, is_listed in found if not is_listed]
        names = f"{', '.join(map(repr, unlisted[:5]))}{', ...' * (len(unlisted) > 5)}"
        if unlisted and len(unlisted) == len(found):
            raise InputError(
                f"{self.questions.name} lists none of the questions of {self.sheet.name}: {names}. "
                "Give each its text there exactly, or its id or number as question_id."
            )
        if unlisted:
            log.warning("%s does not list %s. Their answers are left out.", self.questions.name, names)

    def _reading(self) -> DataConfig:
        """No platform needs a reference, and a missing grade is one that has not been given yet."""
        columns = self.config.columns.model_copy(update={"reference_answer": ""})
        ungraded = ("", "-", *self.layout.ungraded, *self.config.ungraded)
        return self.config.model_copy(update={"columns": columns, "ungraded": ungraded, "raters": None})

    def _records(self, origin: str, row: Row) -> Iterator[tuple[int, dict[str, Any]]]:
        for header, mark in self.layout.absent.items():
            if header in self.sheet.columns and identifier(row[self.sheet.columns.index(header)]) == mark:
                return
        for place, block in enumerate(self.blocks):
            if record := self._record(block, row, f"{origin}, question {place + 1}"):
                yield place, record

    def _record(self, block: QuestionBlock, row: Row, origin: str) -> dict[str, Any] | None:
        """None for a question that the student was not given, and for one that is no short answer."""

        def cell(role: str) -> Any:
            return next((row[n] for n in block.cells.get(role, ()) if not is_blank(row[n])), None)

        def text(role: str) -> str:
            own = cell_text(cell(role), origin, role) or block.stated.get(role, "")
            if own.strip() in self.layout.blank:
                return ""
            return plain_text(
                own, "strip" if self.layout.html and self.config.html == "auto" else self.config.html
            )

        if all(cell(role) is None for role in ("student_answer", "grade", "question", "question_id")):
            return None
        grade, maximum = cell("grade"), cell("max_grade") or block.stated.get("max_grade")
        if isinstance(grade, str) and "/" in grade:
            grade, _, maximum = grade.partition("/")
        question, answer = text("question"), text("student_answer")
        if (
            number(identifier(maximum)) == 0
            or _PERSONAL.fullmatch(question)
            or _NOT_TEXT.search(text("type"))
        ):
            return None
        if answer.startswith('{"') and (inputs := _INPUT.findall(answer)):
            answer = "\n".join(
                re.sub(r"\\(.)", lambda c: {"n": "\n", "t": "\t"}.get(c[1], c[1]), one) for one in inputs
            )
        if _AWAITS_GRADING.fullmatch(text("status")):
            grade = None
        # With random questions, a number says only where the question stood.
        own_id = cell("question_id") or block.stated.get("id") or ("" if question else block.stated.get("n"))
        return {
            "question_id": identifier(own_id),
            "question": question,
            "reference_answer": ""
            if self.config.columns.reference_answer == ""
            else text("reference_answer"),
            "student_answer": answer,
            "grade": grade if cell(REVIEWED) is None else cell(REVIEWED),
            "max_grade": maximum,
            **{role: cell(role) for role in self._of_review},
        }


def _as_cell(cell: Any) -> Any:
    return cell if isinstance(cell, str) else identifier(cell)
