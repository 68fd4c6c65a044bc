"""Settings of how answers are read and split."""

import codecs
import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ..records import FrozenModel

Layout = Literal[
    "table",
    "moodle",
    "canvas",
    "canvas_new",
    "blackboard",
    "google_forms",
    "google_sheets",
    "microsoft_forms",
    "gradescope",
]


class ColumnsConfig(FrozenModel):
    question: str | None = None
    """Header of the question's text. For any column, an empty name means that there is none."""
    reference_answer: str | None = None
    """Header of the reference answer. With none, the rubric or top-graded answers' words stand in."""
    student_answer: str | None = None
    """Header of the student's answer."""
    grade: str | None = None
    """Header of the grade. A hub data set's `label` is found without it."""
    id: str | None = None
    """Header of the answer's id."""
    question_id: str | None = None
    """Header of the question's id. Without one, question and reference together identify it."""
    split: str | None = None
    """Header of the split's name."""
    max_grade: str | None = None
    """Header of the most points that the question gives."""
    rubric: str | None = None
    """Header of the question's rubric. Columns such as `rubric_0` and `rubric_1` hold one for each level."""


class DataConfig(FrozenModel):
    source: str | None = None
    """The data, as `--data` gives it. Unset: `scientsbank` on GPUs, `sample` on CPUs."""
    corpus: str | None = None
    """Which corpus of a SemEval archive: `beetle` or `scientsbank`. Or which subset of a hub data set."""
    ways: Literal[2, 3, 5] | None = None
    """Which of SemEval's scales. Finer labels are collapsed. Unset: the finest in the data."""
    levels: tuple[str, ...] | None = Field(None, min_length=2)
    """Your own grades, worst first, such as `[poor, fair, good]` or `[0, 1, 2]`."""
    columns: ColumnsConfig = ColumnsConfig()
    layout: Layout | None = None
    """Which learning platform [exported](exports.md) the file, or `table`. Unset: found from the headers."""
    language: str | None = None
    """The [language](languages.md) of all the texts, as a code such as `de`. Unset: found by question."""
    ungraded: tuple[str, ...] = ()
    """Marks that mean "not graded", such as `[-1]`. Training then leaves out rows with no grade."""
    zeros_are_grades: bool | None = None
    """Whether a person gave the zeros of [an export](exports.md#zeros) that shows 0 before grading.
    Unset: only in a file to train or test on, and on a question at which somebody has more."""
    questions: str | None = None
    """A second file with each question's id, text, references, rubric and maximum."""
    same_quiz: bool = False
    """The data is of the quiz that the grader was trained on, so an id such as `Q1` names its question."""
    raters: tuple[str, ...] | None = Field(None, min_length=2)
    """Headers of several raters' scores, whose mean is the grade."""
    features: tuple[str, ...] = ()
    """Headers of [your own numeric columns](stack.md#your-own-columns), such as a language model's score."""
    reference_separator: str | None = Field(None, min_length=1)
    """The text that separates several references within one cell."""
    split_names: dict[str, Literal["train", "validation", "test", "test_ua", "test_uq", "test_ud"]] = Field(
        default={}
    )
    """The standard split for each of your own names, such as `{holdout: test}`."""
    html: Literal["auto", "strip", "keep"] = "auto"
    """Turn HTML into text: `auto` where an editor's tags wrap a whole cell, `strip` always, `keep` never."""
    encoding: str | None = None
    """The encoding of text with no byte-order mark, such as `cp1251`. Unset: UTF-8, else Windows-1252."""
    separator: str | None = None
    """The character between a text file's cells, or `tab`. Unset: found from the header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of scores, for those such as `1,500` that can be read in two ways."""
    header_row: int | None = Field(None, ge=1)
    """The number of the row with the headers. Unset: found below any titles."""
    sheet: str | None = None
    """Which sheet of a workbook holds the answers."""
    test_share: float = Field(0.15, ge=0, lt=1)
    """Share of answers set aside as `test` when the data has no test split."""
    validation_answer_share: float = Field(0.1, ge=0, lt=1)
    """Share of the answers to seen questions held out when the data has no validation split."""
    validation_question_share: float = Field(0.1, ge=0, lt=1)
    """Share of questions held out whole when the data has no validation split."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError as error:
            raise ValueError("name an encoding that Python knows, such as cp1251 or shift_jis") from error
        return encoding and codecs.lookup(encoding).name

    @field_validator("language")
    @classmethod
    def _is_a_code(cls, language: str | None) -> str | None:
        if language is None:
            return None
        if not (code := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", language.lower())):
            raise ValueError("give the language's ISO 639 code, such as en, de or zh")
        return code[1]

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError("give one character, such as ; or the word tab")
        return separator

    @model_validator(mode="after")
    def _has_one_grade(self) -> Self:
        if self.raters and self.columns.grade:
            raise ValueError("give raters or columns.grade, not both")
        if grades := {self.columns.grade or "", *(self.raters or ())}.intersection(self.features):
            raise ValueError(f"features: {min(grades)} holds the grade, so it gives it away. Leave it out")
        return self
