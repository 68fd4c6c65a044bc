"""Reading and writing CSV. Every cell is text, exactly as typed."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, TextIO

from ...config.schema import DataConfig
from ...errors import InputError
from ..headers import is_review
from ..layouts import layout_of
from ..limits import long_cell
from .decoding import find_encoding, lines
from .json_lines import as_text
from .sheet import File, Row, Sheet, find_header, under_header

_SEPARATORS = ",;\t|"
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+([.,][0-9]+)?")


def open_csv(file: File, config: DataConfig) -> list[Sheet]:
    """The table in a CSV file. Its rows are numbered as a spreadsheet shows them."""
    encoding = find_encoding(file, config.encoding)
    separator, padded = _find_dialect(file, encoding, config)
    is_unquoted = separator == "\t" and _is_unquoted(file, encoding)

    def grid() -> Iterator[Row]:
        reader = csv.reader(
            lines(file, encoding),
            delimiter=separator,
            skipinitialspace=padded,
            strict=True,
            quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
        )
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

    sheet = under_header(file.name, grid, config)
    header, body, layout = sheet.columns, sheet.rows, layout_of(sheet.columns, config)
    # Some programs end every row with a separator. If only some rows are too long, a quote is missing.
    top = [row for _, row in islice(body(), 20)]
    trailing = len(top) > 1 and all(len(row) == len(header) + 1 and not row[-1] for row in top)
    is_escaped = is_review(header)

    def rows() -> Iterator[tuple[str, Row]]:
        for origin, row in body():
            if trailing and len(row) == len(header) + 1 and not row[-1]:
                row = row[:-1]
            elif len(row) < len(header) and (
                not any(header[len(row) :]) or (layout and layout.is_absent(header, row))
            ):
                row = [*row, *[""] * (len(header) - len(row))]
            if len(row) != len(header):
                raise InputError(
                    f"{origin}: {len(row)} cells under {len(header)} headers. {_stray_return(file, encoding)}"
                    f"Give each row one cell per header, and put text that holds {separator!r} in double "
                    "quotes."
                )
            yield origin, [*map(unescaped, row)] if is_escaped else row

    read_as = f"{encoding} text separated by {separator!r}{', with no quoting' * is_unquoted}"
    return [replace(sheet, rows=rows, read_as=read_as)]


def _stray_return(file: File, encoding: str) -> str:
    """A sentence on the first one outside quotes, in a file whose lines end otherwise."""
    is_quoted = False
    for number, line in enumerate(lines(file, encoding), start=1):
        is_quoted ^= line.count('"') % 2 == 1
        if line.endswith("\r") and not is_quoted:
            return f"A carriage return (\\r) splits line {number} in two: delete it. " * (number > 1)
    return ""


def _is_unquoted(file: File, encoding: str) -> bool:
    """Many programs write tabs and no quotes, so that a quotation mark is the student's own."""
    with suppress(csv.Error):
        deque(csv.reader(lines(file, encoding), delimiter="\t", strict=True), 0)
        return False
    widths = {line.count("\t") for line in lines(file, encoding) if line.strip()}
    return len(widths) == 1 and '"' not in next(lines(file, encoding))


def _find_dialect(file: File, encoding: str, config: DataConfig) -> tuple[str, bool]:
    """The separator that reveals a header, and whether the header has a space after every separator."""
    separators = config.separator or _SEPARATORS
    for separator in separators:
        with suppress(csv.Error):
            if found := find_header(csv.reader(lines(file, encoding), delimiter=separator), config):
                return separator, all(cell.startswith(" ") for cell in found[1][1:])
    top = "".join(islice(lines(file, encoding), (config.header_row or 1) - 1, (config.header_row or 1) + 4))
    return max(separators, key=re.sub(r'"[^"]*"', "", top).count), False


def write_csv(
    output: TextIO, rows: Iterable[Row], escape_formulas: bool, separator: str = ",", quotes_all: bool = False
) -> None:
    csv.writer(
        output, delimiter=separator, quoting=csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL
    ).writerows([_cell(v, escape_formulas) for v in row] for row in rows)


def looks_like_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(text)


def unescaped(text: str) -> str:
    """Without the apostrophe that `write_csv` puts before a formula."""
    return text[1:] if text.startswith("'") and looks_like_formula(text[1:]) else text


def _cell(value: Any, escape_formulas: bool) -> str:
    text = as_text(value)
    is_text = type(value) in (str, bytes)  # a number such as -1e-05 is not a formula
    return f"'{text}" if escape_formulas and is_text and looks_like_formula(text) else text
