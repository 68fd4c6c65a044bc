"""Reading and writing CSV. Every cell is text, exactly as typed."""

import codecs
import csv
import io
import re
from pathlib import Path
from typing import Any

from ..errors import InputError
from .answers import Table

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+([.,][0-9]+)?")


def read_csv(path: Path) -> tuple[Table, list[str]]:
    """The table, and where a spreadsheet shows each of its rows. Empty rows are skipped."""
    text = _decode(path)
    header_line = re.sub(r'"[^"]*"', "", next((line for line in text.splitlines() if line.strip()), ""))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(_SEPARATORS, key=header_line.count), strict=True)
    numbered: list[tuple[int, list[str]]] = []
    number = 0
    try:
        for number, row in enumerate(reader, start=1):
            if any(cell.strip() for cell in row):
                numbered.append((number, row))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: not valid CSV ({error}). Look for a quote that is not closed or "
            "not doubled, or save the file again from a spreadsheet."
        ) from error
    if len(numbered) < 2:
        raise InputError(f"{path} holds no answers. It needs a header row, then one row per answer.")
    (_, header), *body = numbered
    for number, row in body:
        if len(row) != len(header):
            raise InputError(
                f"{path}, row {number}: {len(row)} cells under {len(header)} headers. The header must be "
                "the first row, and text that holds the separator must be in double quotes."
            )
    return Table(tuple(header), [row for _, row in body]), [f"{path}, row {number}" for number, _ in body]


def format_csv(table: Table, escape_formulas: bool = True) -> str:
    """The table as CSV text."""
    output = io.StringIO(newline="")
    writer = csv.writer(output)
    for row in (table.columns, *table.rows):
        writer.writerow([_cell(value, escape_formulas) for value in row])
    return output.getvalue()


def _cell(value: Any, escape_formulas: bool) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    runs_as_formula = (
        isinstance(value, str)
        and value.lstrip().startswith(("=", "+", "-", "@"))
        and not _SIGNED_NUMBER.fullmatch(value)
    )
    return f"'{value}" if escape_formulas and runs_as_formula else value


def _decode(path: Path) -> str:
    content = path.read_bytes()
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), "utf-8-sig")
    remedy = f'{path} is not UTF-8 text. Save it as "CSV UTF-8".'
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(remedy) from error
    if "\0" in text:
        raise InputError(remedy)
    return text
