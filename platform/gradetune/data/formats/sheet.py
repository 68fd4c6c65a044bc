"""What every reader gives: a header, and rows that can be read again and again without being held."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from ...config.schema import DataConfig
from ...errors import InputError
from ..headers import candidates, is_header

MOST_TITLE_ROWS = 20
Row = Sequence[Any]


class Typed(str):
    """A number or date as its file shows it, such as `1.10`. Writers can give it its type back."""

    value: Any = None
    number_format: str | None = None
    """A workbook's format for it. None for a JSON number, whose text is its literal."""


def typed(text: str, value: Any, number_format: str | None = None) -> Typed:
    cell = Typed(text)
    cell.value, cell.number_format = value, number_format
    return cell


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """What the user calls it, which is not its path if it was downloaded or unpacked."""


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: tuple[str, ...]
    rows: Callable[[], Iterator[tuple[str, Row]]]
    """Each row, after the place where a user finds it."""
    split: str | None = None
    """The split that its file, tab or key is named after."""
    types: Mapping[str, Any] = field(default_factory=dict)
    """Arrow's type of each column, where the format has types."""
    read_as: str = ""


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # pandas marks an empty cell with NaN or with its own NA.
    return cell is None or (isinstance(cell, float) and cell != cell) or type(cell).__name__ == "NAType"


def texts(row: Row) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def find_header(rows: Iterator[Row], config: DataConfig) -> int | None:
    """The number of the row that names the columns, if it stands under nothing but titles."""
    if config.header_row:
        row = next(islice(rows, config.header_row - 1, None), ())
        return config.header_row if is_header(texts(row), config.columns) else None
    filled = ((number, row) for number, row in enumerate(rows, start=1) if not all(map(is_blank, row)))
    for number, row in islice(filled, MOST_TITLE_ROWS + 1):
        if is_header(texts(row), config.columns):
            return number
        if sum(not is_blank(cell) for cell in row) >= 3:
            break  # it could be an answer, which is never skipped
    return None


def under_header(
    name: str, grid: Callable[[], Iterator[Row]], config: DataConfig
) -> tuple[tuple[str, ...], Callable[[], Iterator[tuple[str, Row]]]]:
    """A grid's header and the rows below it, without titles, empty rows and repeats of the header."""
    first = find_header(grid(), config) or config.header_row or 1

    def filled() -> Iterator[tuple[int, Row]]:
        return (
            (n, row) for n, row in enumerate(grid(), start=1) if n >= first and not all(map(is_blank, row))
        )

    top = list(islice(filled(), 2))
    if len(top) < 2:
        raise InputError(f"{name} holds no answers. It needs a header row, then one row per answer.")
    header = texts(top[0][1])

    def rows() -> Iterator[tuple[str, Row]]:
        for number, row in islice(filled(), 1, None):
            if str(row[0] or "").lstrip("\ufeff") != header[0] or texts(row[1:]) != header[1:]:
                yield f"{name}, row {number}", row

    return tuple(header), rows


def holds_answers(columns: Sequence[str], config: DataConfig) -> bool:
    return bool(candidates("student_answer", columns, config.columns))
