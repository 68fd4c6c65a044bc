"""Students' totals, laid out as a learning platform's gradebook imports them."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..data.answers import Corpus, Table
from ..data.columns import column_of
from ..data.headers import plain
from ..errors import InputError

log = logging.getLogger(__name__)
_EMAIL, _USERNAME = (
    "e?mail(address)?|adressedecourriel|emailadresse|direccióndecorreo|endereçodeemail",
    "username|userid|login",
)
_STUDENT_ID = "sis(user)?id|studentid|studentnumber|sid|idnumber"
_OF_CANVAS = {"ncorrect", "numberofcorrect", "overallscore", "pointspossible"}
"""Only beside one of these is `id` a Canvas user's. Elsewhere it numbers the responses."""
_NOT_FOR_CANVAS = re.compile(r"(Current|Final) (Score|Points|Grade)|Override (Score|Grade|Status)")
"""Its importer skips such a column."""


class Platform(NamedTuple):
    columns: dict[str, str]
    """Each header that it reads, with the pattern of the data's own, without case and separators."""
    identifying: tuple[str, ...]
    """Those by which it finds a student."""
    needs_all: bool = False
    """It reads its columns by their places, so even an empty one must stand."""
    quotes_all: bool = False


PLATFORMS = {
    "canvas": Platform(
        {
            "Student": "(student|full)?name|student",
            "ID": "canvas(user)?id",
            "SIS User ID": _STUDENT_ID,
            "SIS Login ID": f"sisloginid|{_USERNAME}|{_EMAIL}",
            "Section": "section(names?)?",
        },
        ("ID", "SIS User ID", "SIS Login ID"),
        needs_all=True,
    ),
    "moodle": Platform(
        {"Email address": _EMAIL, "ID number": _STUDENT_ID, "Username": _USERNAME},
        ("Email address", "ID number", "Username"),
    ),
    "blackboard": Platform(
        {"Last Name": "lastname|surname", "First Name": "firstname", "Username": "username"},
        ("Username",),
        quotes_all=True,
    ),
}


def students_of(corpus: Corpus, name: str) -> Table:
    """Each answer's student, under the platform's headers. Refuses rows that it could not tell apart."""
    platform, headers = PLATFORMS[name], corpus.table.columns
    is_canvas = name == "canvas" and not _OF_CANVAS.isdisjoint(map(plain, headers))
    patterns = platform.columns | ({"ID": "id"} if is_canvas else {})
    found = {
        header: column_of(corpus.table, own)
        for header, pattern in patterns.items()
        for own in [h for h in headers if re.fullmatch(pattern, plain(h))][:1]
    }
    keys = [header for header in platform.identifying if any(found.get(header, ()))]
    if not keys:
        usual = ["Canvas ID" if header == "ID" else header for header in platform.identifying]
        raise InputError(
            f"{corpus.name} has no column by which {name.title()} finds a student. Add one that is headed "
            f"{' or '.join(map(repr, usual))}."
        )
    attempts, seen = dict[str, str](), set[tuple[str, str]]()
    for answer, student, attempt in zip(
        corpus.answers, found[keys[0]], column_of(corpus.table, "attempt"), strict=True
    ):
        if not student:
            raise InputError(f"{answer.origin}: its {keys[0]} is empty. Fill it in, or delete the row.")
        if (student, answer.question_key) in seen or attempts.setdefault(student, attempt) != attempt:
            raise InputError(
                f"{answer.origin} is a second attempt by {student}, and a gradebook takes one total. Keep "
                "only the attempt that counts."
            )
        seen.add((student, answer.question_key))
    # A student's rows share all cells, so that none can be counted as two students.
    columns = tuple(header for header in platform.columns if platform.needs_all or header in found)
    rows = zip(*(found.get(header, [""] * len(corpus.answers)) for header in columns), strict=True)
    firsts = dict[str, tuple[str, ...]]()
    return Table(
        columns, [firsts.setdefault(key, row) for key, row in zip(found[keys[0]], rows, strict=True)]
    )


def gradebook(students: Table, points: Sequence[float | None], name: str, column: str) -> Table:
    """A student with a grade that is not final gets no row, since an empty cell may erase a total."""
    if name == "canvas" and _NOT_FOR_CANVAS.search(column):
        raise InputError(
            f"grade.gradebook_column: Canvas skips a column named {column!r}. Give another name."
        )
    if name == "blackboard" and "|" not in column:
        log.info(
            "Blackboard will add a column %r. To fill one that exists, give its header from a download of "
            "the gradebook, which ends in |COLUMN_ID, as grade.gradebook_column.",
            column,
        )
    by_student = dict[tuple[str, ...], list[float | None]]()
    for student, own in zip(students.rows, points, strict=True):
        by_student.setdefault(tuple(student), []).append(own)
    rows = [
        (*student, f"{round(sum(filter(None, own)), 6):.10g}")
        for student, own in by_student.items()
        if None not in own
    ]
    if waiting := len(by_student) - len(rows):
        log.warning(
            "%d of %d students are left out, since some of their grades are not final. `gradetune review` "
            "settles those, and its file can be given here.",
            waiting,
            len(by_student),
        )
    return Table((*students.columns, column), rows)
