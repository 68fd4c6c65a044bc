"""Reading and writing CSV. Every cell is text, exactly as typed."""

import codecs
import csv
import io
import logging
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..config.schema import ColumnsConfig
from ..errors import InputError
from .answers import Table
from .columns import REQUIRED, is_header

logger = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 20
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+([.,][0-9]+)?")
# What other encodings look like when read as Windows-1252: runs of accented letters, UTF-8's pairs, control
# codes, a capital or a symbol inside a word, or a quote or dagger where a letter belongs.
_NOT_WESTERN = re.compile(
    r"[À-ÿ]{3}|[Â-Ãâ][^\x00-\x7f]|[a-z][À-Þ]|[A-Za-z][¡-¬®-³µ-¿ŠŽŸšžƒˆ˜‚„†‡‰‹›™][a-z]|[a-z][Ž‚]|[^\x00-\x7f]{4}"
)


def read_csv(path: Path, chosen: ColumnsConfig | None = None) -> tuple[Table, list[str]]:
    """The table, and where a spreadsheet shows each of its rows.

    Titles above the header, empty rows and repeats of the header are skipped.
    """
    text = decode(path)
    separator, titles = _find_header(text, chosen or ColumnsConfig())
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    numbered: list[tuple[int, list[str]]] = []
    number = 0
    try:
        for number, row in enumerate(reader, start=1):
            if number > titles and any(cell.strip() for cell in row):
                numbered.append((number, row))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: not valid CSV ({error}). Look for a quote that is not closed or "
            "not doubled, or save the file again from a spreadsheet."
        ) from error
    header = numbered[0][1] if numbered else []
    body = [(number, row) for number, row in numbered if [row[0].lstrip("\ufeff"), *row[1:]] != header]
    if not body:
        raise InputError(f"{path} holds no answers. It needs a header row, then one row per answer.")
    for number, row in body:
        if len(row) != len(header):
            raise InputError(
                f"{path}, row {number}: {len(row)} cells under {len(header)} headers. Give each row one cell "
                f"per header, and put text that holds {separator!r} in double quotes."
            )
    return Table(tuple(header), [row for _, row in body]), [f"{path}, row {number}" for number, _ in body]


def _find_header(text: str, chosen: ColumnsConfig) -> tuple[str, int]:
    """The separator, and the number of rows above the header."""
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        with suppress(csv.Error):
            for titles, row in enumerate(islice(rows, _MOST_TITLE_ROWS + 1)):
                if is_header(row, chosen):
                    return separator, titles
                if sum(bool(cell.strip()) for cell in row) >= len(REQUIRED):
                    break  # it could be an answer, which is never skipped
    first_line = next((line for line in text.splitlines() if line.strip()), "")
    return max(_SEPARATORS, key=re.sub(r'"[^"]*"', "", first_line).count), 0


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


def decode(path: Path) -> str:
    """Unicode, or else the Windows-1252 of a Western spreadsheet, if the text looks right in it."""
    content = path.read_bytes()
    refusal = InputError(f'{path} is not UTF-8 text. Save it again as UTF-8 (in a spreadsheet, "CSV UTF-8").')
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), None)
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        text = content.decode("cp1252", errors="replace")
        if encoding or "\ufffd" in text or "\0" in text or _NOT_WESTERN.search(text):
            raise refusal from error
        logger.warning("%s is not UTF-8, and is read as Windows-1252.", path)
    if "\0" in text:
        raise refusal
    return text.lstrip("\ufeff")
