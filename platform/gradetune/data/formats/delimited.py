"""Reading and writing CSV. Every cell is text, exactly as typed."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from ...config.schema import ColumnsConfig, DataConfig
from ...errors import InputError
from ..answers import Table
from ..limits import long_cell
from .decoding import find_encoding, lines
from .json_lines import as_text
from .sheet import File, Row, Sheet, find_header, under_header

_SEPARATORS = ",;\t|"
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+([.,][0-9]+)?")


def open_csv(file: File, config: DataConfig) -> list[Sheet]:
    """Rows are numbered as a spreadsheet shows them."""
    encoding = find_encoding(file, config.encoding)
    separator = config.separator or _find_separator(file, encoding, config)
    padded = _is_padded(file, encoding, separator, config)

    def grid() -> Iterator[Row]:
        reader = csv.reader(lines(file, encoding), delimiter=separator, skipinitialspace=padded, strict=True)
        read = 0
        try:
            for row in reader:
                read += 1
                yield row
        except csv.Error as error:
            if "field limit" in str(error):
                raise long_cell(f"{file.name}, row {read + 1}") from error
            raise InputError(
                f"{file.name}, row {read + 1}: not valid CSV ({error}). Look for a quote that is not closed "
                "or not doubled, or save the file again from a spreadsheet."
            ) from error

    header, body = under_header(file.name, grid, config)
    # One long row is an unquoted separator. Only when all are, is it how the file was written.
    top = [row for _, row in islice(body(), 20)]
    trailing = len(top) > 1 and all(len(row) == len(header) + 1 and not row[-1] for row in top)

    def rows() -> Iterator[tuple[str, Row]]:
        for origin, row in body():
            if trailing and len(row) == len(header) + 1 and not row[-1]:
                row = row[:-1]
            elif len(row) < len(header) and not any(header[len(row) :]):
                row = [*row, *header[len(row) :]]
            if len(row) != len(header):
                raise InputError(
                    f"{origin}: {len(row)} cells under {len(header)} headers. Give each row one cell "
                    f"per header, and put text that holds {separator!r} in double quotes."
                )
            yield origin, row

    return [Sheet(file.name, header, rows, read_as=f"{encoding} text separated by {separator!r}")]


def read_csv(path: Path, chosen: ColumnsConfig | None = None) -> tuple[Table, list[str]]:
    """The whole table, and the place of each of its rows."""
    (sheet,) = open_csv(File(path, str(path)), DataConfig(columns=chosen or ColumnsConfig()))
    rows = list(sheet.rows())
    return Table(sheet.columns, [row for _, row in rows]), [origin for origin, _ in rows]


def _find_separator(file: File, encoding: str, config: DataConfig) -> str:
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            if find_header(csv.reader(lines(file, encoding), delimiter=separator), config):
                return separator
    top = "".join(islice(lines(file, encoding), (config.header_row or 1) - 1, (config.header_row or 1) + 4))
    return max(_SEPARATORS, key=re.sub(r'"[^"]*"', "", top).count)


def _is_padded(file: File, encoding: str, separator: str, config: DataConfig) -> bool:
    """Whether the header has a space after every separator, which is then no part of any cell."""
    with suppress(csv.Error):
        if number := find_header(csv.reader(lines(file, encoding), delimiter=separator), config):
            header = next(islice(csv.reader(lines(file, encoding), delimiter=separator), number - 1, None))
            return all(cell.startswith(" ") for cell in header[1:])
    return False


def write_csv(output: TextIO, rows: Iterable[Row], escape_formulas: bool, separator: str = ",") -> None:
    csv.writer(output, delimiter=separator).writerows(
        [_cell(v, escape_formulas) for v in row] for row in rows
    )


def format_csv(table: Table, escape_formulas: bool = True) -> str:
    """The table as CSV text."""
    output = io.StringIO(newline="")
    write_csv(output, (table.columns, *table.rows), escape_formulas)
    return output.getvalue()


def looks_like_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(text)


def _cell(value: Any, escape_formulas: bool) -> Any:
    if type(value) is not str:
        # A number such as -1e-05 is no formula.
        return as_text(value) if not isinstance(value, bytes) else _cell(as_text(value), escape_formulas)
    return f"'{value}" if escape_formulas and looks_like_formula(value) else value
