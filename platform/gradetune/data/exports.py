"""The one reader of learning platforms' exports: from a row for each student to a row for each answer."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..config.schema import DataConfig
from ..errors import InputError
from .answers import Answer, with_added
from .columns import cell_text, identifier, to_answer
from .formats.delimited import unescaped
from .formats.sheet import Row, Sheet, is_blank
from .headers import candidates, require_split
from .identities import asks_identity
from .layouts import Layout, QuestionBlock
from .markup import plain_text
from .questions import Questions
from .scale import number

log = logging.getLogger(__name__)
STANDARD = ("question_id", "question", "reference_answer", "student_answer", "grade", "max_grade")
REVIEWED = "reviewed_grade"
"""Where a person fills in the grade of an answer that needs review."""
OF_REVIEW = ("predicted_grade", "confidence", "needs_review", "known_question", REVIEWED)
"""Kept from a file that `grade --wide` wrote, so that an update can tell which answers were reviewed."""
SAME_CONFIDENCE = 0.002
"""Grading an answer again changes its confidence by less."""
_NOT_TEXT = re.compile(
    r"choice|true.?false|multi.?answer|matching|ordering|categori[sz]ation|file.?upload|hot.?spot"
)
_AWAITS_GRADING = re.compile(r"false|no|.*(?:wait|need|pending|not.?graded|ungraded).*", re.IGNORECASE)
_SUMMARY = re.compile(r"(?:(?:grand|class|overall) )?(?:totals?|sum|average|mean|median):?", re.IGNORECASE)
"""The first cell of a row that somebody has added below the students."""
_INPUT = re.compile(r'''"\d+"\s*=>\s*"((?:[^"\\]|\\.)*)"''')
"""One of the inputs of a Gradescope question, in Ruby's notation."""
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ANSWERS_READ, _OF_IDENTITY = 20, "they ask who the student is"
Record = dict[str, Any]
Asked = tuple[str, str]
"""A question's text and id."""


@dataclass
class _Tally:
    """What one question's cells hold, over all students."""

    is_listed: bool = False
    is_worthless: bool = True
    has_text: bool = False
    has_points: bool = False
    has_zero: bool = False
    answers: list[str] = field(default_factory=list)
    """The first few."""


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
    def _kept(self) -> list[int]:
        """With the answers to questions such as "Your name", which say whose a row is."""
        asking = {text for (text, _), why in self._left_out.items() if why == _OF_IDENTITY}
        told = (b.places[0] for b in self.blocks if b.stated.get("question", "").strip() in asking)
        return sorted([*self._of_student, *told])

    @cached_property
    def _of_review(self) -> tuple[str, ...]:
        return tuple(role for role in OF_REVIEW if any(role in block.cells for block in self.blocks))

    @property
    def columns(self) -> tuple[str, ...]:
        return with_added([self.sheet.columns[n] for n in self._kept], (*STANDARD, *self._of_review))

    def rows(self) -> Iterator[tuple[Row, Answer]]:
        for _, answered in self.students():
            yield from answered.values()

    def students(self) -> Iterator[tuple[Row, dict[int, tuple[Row, Answer]]]]:
        """Each row of the export, with the answers in it by the number of their block."""
        reading = self._reading()
        for origin, row in self.sheet.rows():
            answered: dict[int, tuple[Row, Answer]] = {}
            for place, record, joined in self._records(origin, row):
                if joined and _asked(record) not in self._left_out:
                    if record["fault"]:
                        raise InputError(
                            f"{record['fault']} Or leave the question out of data.questions=FILE."
                        )
                    if not is_blank(record.get(REVIEWED)):
                        joined["grade"] = record[REVIEWED]
                    elif record["is_worthless"] or (record["is_zero"] and _asked(record) in self._ungraded):
                        joined["grade"] = None
                    if self.config.columns.question == "":
                        joined |= {"question": "", "question_id": joined["question_id"] or place + 1}
                    answer = to_answer(joined, f"{origin}, question {place + 1}", reading)
                    # Its HTML has been read already.
                    answer = replace(
                        answer, student_answer=record["student_answer"], split=self._split(origin, row)
                    )
                    own = [*(getattr(answer, c) for c in STANDARD), *(record[r] for r in self._of_review)]
                    answered[place] = [*(row[n] for n in self._kept), *map(_as_cell, own)], answer
            yield row, answered

    def unsure_zeros(self, row: Row) -> set[int]:
        """The blocks whose 0 counts as not graded, though a person has graded others of that question."""
        own = ((place, _asked(record)) for place, record, _ in self._records("", row) if record["is_zero"])
        return {place for place, asked in own if asked in self._ungraded and self._tallies[asked].has_points}

    def check(self) -> None:
        """Refuse settings that it cannot follow, and name the questions that it leaves out."""
        config, name = self.config, self.sheet.name
        split = None if self._splits else config.columns.split
        named = {"columns.grade": config.columns.grade, "raters": config.raters, "columns.split": split}
        if idle := [f"data.{key}" for key, value in named.items() if value]:
            raise InputError(
                f"{name} is an export of {self.layout.title}, in which {idle[0]} names nothing. Leave it "
                "out, or read the file as an ordinary table with data.layout=table."
            )
        if stray := [h for n in self._of_student if self.layout.is_stray(h := self.sheet.columns[n])]:
            raise InputError(
                f"{name}: the header {stray[0][:60]!r} belongs to a question whose other header is missing, "
                "changed or moved. Restore the export's own headers, or delete that question's columns."
            )
        by_reason = defaultdict(list)
        for asked, reason in self._left_out.items():
            by_reason[reason].append(asked)
        told = [f"Left out, since {reason}: {_named(own)}." for reason, own in by_reason.items()]
        if told and len(self._left_out) == len(self._tallies):
            remedy = "List those to grade in data.questions=FILE, with their references and their max_grade."
            if self.questions:
                by_id = ", or its id or number as question_id" * any(own_id for _, own_id in self._left_out)
                remedy = f"Give each its text in {self.questions.name} exactly{by_id}."
            raise InputError(f"{name} has no question to read. {' '.join(told)} {remedy}")
        for text, reason in zip(told, by_reason, strict=True):
            log.log(logging.INFO if reason == _OF_IDENTITY else logging.WARNING, "%s", text)
        if self._ungraded:
            log.warning(
                "%s shows 0 until an answer is graded, so the zeros of %s count as not graded. If a person "
                "gave them, say data.zeros_are_grades=true.",
                self.layout.title,
                _named(self._ungraded),
            )

    @cached_property
    def _tallies(self) -> dict[Asked, _Tally]:
        found = defaultdict[Asked, _Tally](_Tally)
        for origin, row in self.sheet.rows():
            for _, record, joined in self._records(origin, row):
                own, answer = found[_asked(record)], record["student_answer"]
                own.is_listed |= bool(self.questions and joined)
                own.is_worthless &= record["is_worthless"]
                own.has_text |= record["has_input"]
                own.has_points |= bool(number(identifier(record["grade"])))
                own.has_zero |= record["is_zero"] and bool(answer)
                own.answers += [answer] * (bool(answer) and len(own.answers) < _ANSWERS_READ)
        return found

    @cached_property
    def _left_out(self) -> dict[Asked, str]:
        """With the reasons. A question that is listed is one of the quiz, and one that is not is dropped."""

        def reason(question: str, own: _Tally) -> str | None:
            if own.is_listed:
                return None
            if not own.has_points and asks_identity(question, own.answers):
                return _OF_IDENTITY
            if self.questions:
                return f"{self.questions.name} does not list them"
            if own.is_worthless:
                return "they are worth 0 points"
            return None if own.has_text else "they have no field for text"

        return {asked: why for asked, own in self._tallies.items() if (why := reason(asked[0], own))}

    @cached_property
    def _ungraded(self) -> list[Asked]:
        """Those whose zeros are placeholders: nobody has more, or the file is one that was given to grade."""
        if self.config.zeros_are_grades or not self.layout.placeholder:
            return []
        return [
            asked
            for asked, own in self._tallies.items()
            if own.has_zero and not own.is_worthless and asked not in self._left_out
            if self.config.zeros_are_grades is False or self._of_review or not own.has_points
        ]

    @cached_property
    def _splits(self) -> list[int]:
        """A column that the user has added."""
        return [
            n for n in candidates("split", self.sheet.columns, self.config.columns) if n in self._of_student
        ]

    def _split(self, origin: str, row: Row) -> str:
        if self.sheet.split or not self._splits:
            return self.sheet.split or "train"
        return require_split(identifier(row[self._splits[0]]), origin, self.config.split_names)

    def _reading(self) -> DataConfig:
        """No platform needs a reference, and a missing grade is one that has not been given yet."""
        columns = self.config.columns.model_copy(update={"reference_answer": ""})
        ungraded = ("", "-", *self.layout.ungraded, *self.config.ungraded)
        return self.config.model_copy(update={"columns": columns, "ungraded": ungraded, "raters": None})

    def _records(self, origin: str, row: Row) -> Iterator[tuple[int, Record, Record | None]]:
        """Each answer's block, its cells, and those joined to `data.questions`: None if that lacks it."""
        if self.layout.is_absent(self.sheet.columns, row):
            return
        found = [self._record(b, row, f"{origin}, question {n + 1}") for n, b in enumerate(self.blocks)]
        if _SUMMARY.fullmatch(identifier(row[0])) and not any(r and r["student_answer"] for r in found):
            return
        uses = Counter(record["question"] for record in found if record)
        for place, record in enumerate(found):
            if record:
                # Such as "Explain your answer."
                if is_shared := uses[record["question"]] > 1:
                    record["question_id"] = record["question_id"] or str(place + 1)
                joined = self.questions.of_export(record, is_shared) if self.questions else dict(record)
                yield place, record, joined

    def _record(self, block: QuestionBlock, row: Row, origin: str) -> Record | None:
        """None for a question that the student was not given, and for one that is no short answer."""

        def cell(role: str) -> Any:
            own = next((row[n] for n in block.cells.get(role, ()) if not is_blank(row[n])), None)
            return unescaped(own) if self._of_review and isinstance(own, str) else own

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
        if isinstance(grade, str) and re.search(r"/\s*\d", grade):
            grade, _, maximum = grade.partition("/")
        if _NOT_TEXT.search(text("type")):
            return None
        question, is_worthless = text("question"), number(identifier(maximum)) == 0
        try:
            answer, fault = text("student_answer"), None
        except InputError as error:  # it does not matter in a question that is left out
            answer, fault = "", error
        by_hand = block.cells.get("grade", [])[:-1]  # a column before the last holds only what people gave
        has_input = not (self.layout.no_input and answer == self.layout.no_input)
        if answer.startswith('{"') and (inputs := _INPUT.findall(answer)):
            answer = "\n".join(_ESCAPE.sub(_escaped_character, one) for one in inputs)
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
            "student_answer": answer * has_input,
            "grade": grade,
            "max_grade": None if self.config.columns.max_grade == "" or is_worthless else maximum,
            "is_zero": number(identifier(grade)) == 0 and all(is_blank(row[n]) for n in by_hand),
            "is_worthless": is_worthless,
            "has_input": has_input,
            "fault": fault,
            **{role: cell(role) for role in self._of_review},
        }


def same_grade(grade: str, predicted: str) -> bool:
    score = number(grade)
    return unescaped(grade).casefold() == unescaped(predicted).casefold() or (
        score is not None and score == number(predicted)
    )


def _asked(record: Record) -> Asked:
    return record["question"], record["question_id"]


def _named(questions: Sequence[Asked]) -> str:
    return ", ".join(repr(text[:60] or own_id) for text, own_id in questions[:5]) + ", ..." * (
        len(questions) > 5
    )


def _escaped_character(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "t": "\t", "r": ""}.get(code, code)


def _as_cell(cell: Any) -> Any:
    return cell if isinstance(cell, str) else identifier(cell)
