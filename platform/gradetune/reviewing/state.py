"""What a review file remembers of each row, in one cell that does not show the model's grade."""

import base64
import binascii
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..data.answers import Answer, Corpus
from ..data.columns import column_of
from ..data.formats.delimited import unescaped
from ..data.headers import REVIEW_STATE
from ..errors import InputError

FORMAT = 1
START_AGAIN = (
    f"Or delete the column {REVIEW_STATE} and give -o a new file: the review then starts again, with the "
    "grades in reviewed_grade."
)
_MOST_CHANGED, _FEW = 0.2, 3


class SheetState(NamedTuple):
    """The same in every row of a file."""

    seed: int
    rows: int
    scale: int
    """A `checksum` of its levels' names."""
    target: float
    tolerance: float
    round: int = 0
    attempt: int = 0


class RowState(NamedTuple):
    sheet: SheetState
    place: int
    """In the first round's file, however this one is sorted."""
    text: int
    """The `checksum` of its answer."""
    prior: tuple[float, ...]
    """The grader's probability of each level."""
    is_new: bool
    must_see: str
    due: str = ""
    audited: int = -1
    is_drawn: bool = False
    final: str = ""
    by_model: bool = False
    grade: str = ""
    reviewed: str = ""
    """This, `grade` and `final` are those cells as they were written, to show what is typed later."""

    def cell(self) -> str:
        return f"v{FORMAT}:{base64.b64encode(zlib.compress(_STORED.dump_json(self))).decode()}"


_STORED = TypeAdapter(RowState)


def checksum(text: str) -> int:
    return zlib.crc32(" ".join(unescaped(text).split()).encode(errors="replace"))


def read_state(cell: str, origin: str) -> RowState:
    version, _, content = cell.partition(":")
    if version[:1] == "v" and version[1:].isdecimal() and int(version[1:9]) > FORMAT:
        raise InputError(f"{origin}: a later release wrote this review file. Upgrade gradetune.")
    try:
        return _STORED.validate_json(zlib.decompress(base64.b64decode(content.encode())))
    except (binascii.Error, zlib.error, ValidationError) as error:
        raise InputError(
            f"{origin}: its {REVIEW_STATE} is {'damaged' if cell else 'empty'}. Restore the cell, or move a "
            f"new row to another file. {START_AGAIN}"
        ) from error


def states_of(corpus: Corpus) -> list[RowState]:
    """None at all unless it is a review file."""
    if REVIEW_STATE not in corpus.table.columns:
        return []
    states = [*map(read_state, column_of(corpus.table, REVIEW_STATE), (a.origin for a in corpus.answers))]
    changed = [a for a, state in zip(corpus.answers, states, strict=True) if has_changed(a, state)]
    if len(changed) > max(_MOST_CHANGED * len(states), _FEW):
        raise InputError(
            f"{changed[0].origin}: this answer and {len(changed) - 1} more are not those that their "
            f"{REVIEW_STATE} is of. Perhaps only some columns were sorted: undo that, and sort whole rows. "
            f"{START_AGAIN}"
        )
    return states


def has_changed(answer: Answer, state: RowState) -> bool:
    return checksum(answer.student_answer) != state.text


def require_whole(states: Sequence[RowState], corpus: Corpus) -> None:
    """An audit is about one set of rows."""
    sheet, seen = states[0].sheet, set[int]()
    for answer, state in zip(corpus.answers, states, strict=True):
        if state.sheet != sheet or state.place in seen:
            fault = "is from another review file or round" if state.sheet != sheet else "stands twice"
            raise InputError(
                f"{answer.origin} {fault}. Copy only the grades into the newest file. {START_AGAIN}"
            )
        seen.add(state.place)
    if len(states) != sheet.rows:
        raise InputError(
            f"{corpus.name} has {len(states)} of the review's {sheet.rows} rows. Put the others back. "
            f"{START_AGAIN}"
        )
