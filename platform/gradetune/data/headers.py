"""Matching a table's headers to the standard columns."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import combinations

from ..config.data import ColumnsConfig
from ..errors import InputError, suggestion
from .answers import SPLITS
from .scale import number

WITHOUT_REFERENCE = (
    "If references are in a second file, give data.questions=FILE. If there are none, write "
    "data.columns.reference_answer= and the words of top-graded training answers stand in."
)
DUE, GRADED_BY, REVIEW_STATE = "grade_next", "graded_by", "review_state"
_REFERENCE = (
    "(reference|ref|model|right|correct|expected|desired|ideal|gold|sample|teachers?|instructors?)answer"
    "(text)?|reference|refans(text)?|answerkey|solution"
)
# For each column, the patterns of its header without case and separators. The first that fits is used.
_PATTERNS = {
    "question": ("question", "prompt|questiontext|itemtext|stem"),
    "reference_answer": ("referenceanswer", _REFERENCE, f"({_REFERENCE})(s|0?1)"),
    "student_answer": (
        "studentanswer",
        "((student|learner|pupil|candidate)s?|provided|given)?(answer|response)(text)?",
    ),
    "grade": ("grade|label", r"(grade|label|score|points|marks?|rating|rater|grader|marker)\d*"),
    "id": ("id", "(answer|response)id"),
    "question_id": ("questionid", "qid|(item|prompt)id|question(no|nr|number)"),
    "split": ("split",),
    "max_grade": ("maxgrade", "max(imum)?(grade|score|points|marks?)|outof|pointspossible|possiblepoints"),
    "rubric": ("rubric", "(scoring|grading|marking)(rubric|guide|scheme)|markscheme"),
}
_SOME_GRADE = re.compile(
    r"(?!max|total|possible|predicted|expected|gradenext|gradedby)(grade|score|points|marks?|rating)\w{1,12}"
)
_RUBRIC_OF_LEVEL = re.compile(r"\s*rubric[\s_.:-]+(\S.*?)\s*|\s*rubric(\d+)\s*", re.IGNORECASE)
_MAY_SHARE = ({"question", "question_id"}, {"id", "question_id"})
"""A question's text, or a row's id, can well be what identifies the question."""
_FURTHER_REFERENCE = re.compile(rf"otherreferences|(?:{_REFERENCE})(\d+)")
_SPLIT_NAMES = {name.replace("_", ""): name for name in SPLITS} | {
    "training": "train",
    "testing": "test",
    "dev": "validation",
    "val": "validation",
    "valid": "validation",
    "testunseenanswers": "test_ua",
    "testunseenquestions": "test_uq",
    "testunseendomains": "test_ud",
    "unseenanswers": "test_ua",
    "unseenquestions": "test_uq",
    "unseendomains": "test_ud",
}


def plain(header: str) -> str:
    return re.sub(r"[\s_.:'’*\ufeff\u200b-]+", "", unicodedata.normalize("NFKC", header).casefold())


def is_review(headers: Sequence[str]) -> bool:
    """Whether `review` wrote it. Its state may have been deleted since."""
    return REVIEW_STATE in headers or (DUE in headers and GRADED_BY in headers)


def split_named(name: str, own_names: Mapping[str, str] | None = None) -> str | None:
    """The standard split that a cell, file or folder names, if any."""
    return (own_names or {}).get(name.strip()) or _SPLIT_NAMES.get(plain(name))


def require_split(name: str, origin: str, own_names: Mapping[str, str] | None = None) -> str:
    split = split_named(name, own_names)
    if split is None:
        raise InputError(
            f"{origin}: {name!r} is not a split. Use one of {', '.join(SPLITS)}, or say which it is, as in "
            f"'data.split_names={{{name.strip() or 'NAME'}: test}}'."
        )
    return split


def candidates(column: str, headers: Sequence[str], chosen: ColumnsConfig) -> list[int]:
    """The positions that could be `column`: the user's choice, or else its usual name, or else a synonym."""
    if (header := getattr(chosen, column)) is not None:
        return named(header, headers) if header else []
    names = [plain(header) for header in headers]
    taken = {plain(header) for header in chosen.model_dump().values() if header}
    for pattern in _PATTERNS[column]:
        if matches := [i for i, n in enumerate(names) if re.fullmatch(pattern, n) and n not in taken]:
            return matches
    return []


def possible_grades(headers: Sequence[str], chosen: ColumnsConfig, used: Sequence[int]) -> list[int]:
    """Where no one column is the grade: those that could each be, such as `score_a` and `score_b`."""
    if (found := candidates("grade", headers, chosen)) or chosen.grade is not None:
        return found
    found = [i for i, header in enumerate(headers) if i not in used and _SOME_GRADE.fullmatch(plain(header))]
    return found if len(found) > 1 else []


def rubric_levels(headers: Sequence[str], chosen: ColumnsConfig, used: Sequence[int]) -> dict[int, str]:
    """The level of each column such as `rubric_2` or `rubric.Correct`. One alone is some other column."""
    found = {i: _RUBRIC_OF_LEVEL.fullmatch(header) for i, header in enumerate(headers) if i not in used}
    levels = {i: match[1] or match[2] for i, match in found.items() if match}
    return levels if len(levels) > 1 and chosen.rubric is None else {}


def named(header: str, headers: Sequence[str]) -> list[int]:
    exact = [i for i, given in enumerate(headers) if given == header]
    return exact or [i for i, given in enumerate(headers) if plain(given) == plain(header)]


def further_references(headers: Sequence[str], used: Sequence[int]) -> list[int]:
    """The positions of columns such as `reference_2` and `reference_3`, in the order of their numbers."""
    found = {i: _FURTHER_REFERENCE.fullmatch(plain(h)) for i, h in enumerate(headers) if i not in used}
    return [i for _, i in sorted((int(match[1] or 0), i) for i, match in found.items() if match)]


def is_header(cells: Sequence[str], chosen: ColumnsConfig) -> bool:
    """Whether a row names the student or reference answer, and at least one other standard column."""
    found = {column for column in _PATTERNS if candidates(column, cells, chosen)}
    return len(found) >= 2 and not found.isdisjoint(("student_answer", "reference_answer"))


def find_columns(
    headers: Sequence[str],
    chosen: ColumnsConfig,
    source: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    ignored: Sequence[str] = (),
) -> dict[str, int]:
    """The position of each standard column that the table has.

    If two columns could be the grade, neither is taken.
    A header that the user chose must be there, unless its column is `optional`. Such a column also gives way
    where the user has given its header a second role, as when both files of a pair have the header `answer`.
    """
    found: dict[str, int] = {}
    for column, header in chosen.model_dump().items():
        if column in ignored:
            continue
        matches = candidates(column, headers, chosen)
        if len(matches) == 1:
            found[column] = matches[0]
        elif matches and (header or column not in ("grade", "rubric")):
            raise InputError(
                f"{source}: the columns {' and '.join(repr(headers[i]) for i in matches)} could each be "
                f"{column}. Rename one, or choose with data.columns.{column}=HEADER."
            )
        elif column in required or (header and column not in optional):
            raise _no_column(column, header, headers, source)
    for one, other in combinations([*found], 2):
        if found.get(one, -1) == found.get(other, -2) and {one, other} not in _MAY_SHARE:
            if (one in optional) == (other in optional):
                raise InputError(
                    f"{source}: the column {headers[found[one]]!r} is named as both {one} and {other}. Give "
                    "each its own column in data.columns. References can be in a second file, data.questions."
                )
            del found[one if one in optional else other]
    if "question" not in found and chosen.question is None:
        # The question column is optional, so a misspelt header would otherwise be ignored silently.
        unused = [h for i, h in enumerate(headers) if i not in found.values()]
        if hint := suggestion("question", [h.strip().casefold() for h in unused], cutoff=0.85):
            raise InputError(
                f"{source}: no column 'question'.{hint} Name it with data.columns.question=HEADER, "
                "or write data.columns.question= if there is none."
            )
    return found


def _no_column(column: str, header: str | None, headers: Sequence[str], source: str) -> InputError:
    if any(number(cell) is not None for cell in headers) and not any(
        candidates(known, headers, ColumnsConfig()) for known in _PATTERNS
    ):
        return InputError(
            f"{source}: the header row seems to be missing, since the first row holds a number and no known "
            "name. Add a first row that names the columns, such as question_id, reference_answer, "
            "student_answer and grade. If the header is lower down, give data.header_row=NUMBER. If it is "
            f"the header, name the column with data.columns.{column}=HEADER."
        )
    shown = ", ".join(repr(h[:60]) for h in headers[:20])
    elsewhere = f" {WITHOUT_REFERENCE}" * (column == "reference_answer")
    return InputError(
        f"{source}: no column {header or column!r} among {shown}."
        f"{suggestion(header or column, headers, cutoff=0.8)} Name it with data.columns.{column}=HEADER."
        f"{elsewhere} If these are not the headers, give data.header_row=NUMBER."
    )
