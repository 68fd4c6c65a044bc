"""What every reader returns: a header, and rows that are streamed from the file each time they are read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from ...config.schema import DataConfig
from ...errors import InputError
from ..headers import is_header, plain
from ..layouts import layout_of

MOST_TITLE_ROWS = 20
Row = Sequence[Any]


class Typed(str):
    """A number or date as its file shows it, such as `1.10`. A writer can restore its type."""

    value: Any = None
    number_format: str | None = None
    """Its number format in a workbook. It is None for a number that was read from JSON."""


def typed(text: str, value: Any, number_format: str | None = None) -> Typed:
    cell = Typed(text)
    cell.value, cell.number_format = value, number_format
    return cell


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """The name to show in messages. It differs from the path if the file was downloaded or unpacked."""


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: tuple[str, ...]
    rows: Callable[[], Iterator[tuple[str, Row]]]
    """Yields pairs of a row's place, such as `quiz.csv, row 7`, and its cells."""
    split: str | None = None
    """The split that its file, tab or key is named after."""
    types: Mapping[str, Any] = field(default_factory=dict)
    """Arrow's type of each column, where the format has types."""
    read_as: str = ""
    asked: Row = ()
    """What a survey asked in each column, where a row under the header says so."""


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # pandas marks an empty cell with NaN or with its own NA.
    return cell is None or (isinstance(cell, float) and cell != cell) or type(cell).__name__ == "NAType"


def texts(row: Row) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _names_columns(row: Row, config: DataConfig) -> bool:
    return is_header(texts(row), config.columns) or layout_of(texts(row), config) is not None


def find_header(rows: Iterator[Row], config: DataConfig) -> tuple[int, Row] | None:
    """The number and cells of the row that names the columns. Only titles may come before it."""
    if config.header_row:
        row = next(islice(rows, config.header_row - 1, None), ())
        return (config.header_row, row) if _names_columns(row, config) else None
    filled = ((number, row) for number, row in enumerate(rows, start=1) if not all(map(is_blank, row)))
    for number, row in islice(filled, MOST_TITLE_ROWS + 1):
        if _names_columns(row, config):
            return number, row
        if sum(not is_blank(cell) for cell in row) >= 3:
            break  # it could be an answer, which is never skipped
    return None


def under_header(name: str, grid: Callable[[], Iterator[Row]], config: DataConfig) -> Sheet:
    """A grid's header and the rows below it, without titles, empty rows and further rows of headers."""
    first, _ = find_header(grid(), config) or (config.header_row or 1, ())

    def filled() -> Iterator[tuple[int, Row]]:
        return (
            (n, row) for n, row in enumerate(grid(), start=1) if n >= first and not all(map(is_blank, row))
        )

    top = list(islice(filled(), 3))
    if len(top) < 2:
        raise InputError(f"{name} holds no answers. It needs a header row, then one row per answer.")
    header, second = texts(top[0][1]), texts(top[1][1])
    # Qualtrics repeats its own columns' names in a second row, beside the questions, and may add a third.
    repeated = {plain(a) for a, b in zip(header, second, strict=False) if plain(a) == plain(b)}
    is_survey = second != header and not repeated.isdisjoint(("responseid", "startdate", "recordeddate"))
    headers = 1 + is_survey + (is_survey and str(top[-1][1][0]).startswith('{"ImportId"'))

    def rows() -> Iterator[tuple[str, Row]]:
        for number, row in islice(filled(), headers, None):
            if str(row[0] or "").lstrip("\ufeff") != header[0] or texts(row[1:]) != header[1:]:
                yield f"{name}, row {number}", row

    return Sheet(name, tuple(header), rows, asked=second * is_survey)
