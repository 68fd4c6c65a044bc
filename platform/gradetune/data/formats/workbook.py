"""Reading and writing Excel workbooks."""

import datetime
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from ...config.schema import DataConfig
from ...errors import GradetuneError, InputError, first_line
from ..headers import split_named
from ..limits import require_modest_archive
from .delimited import looks_like_formula
from .form import LISTS, Form, height_of, lay_out
from .json_lines import as_text
from .sheet import File, Row, Sheet, Typed, is_blank, typed, under_header

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
"""Excel's own limits."""
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")
_PADDED = re.compile(r"(0+)(?:\.(0+))?(%?)")
_ROWS_FOR_WIDTHS = 200
_MOMENTS = (datetime.date, datetime.time, datetime.timedelta)


def open_workbook(file: File, config: DataConfig) -> list[Sheet]:
    """Read each visible tab that holds a table, or only the tab that `data.sheet` names."""
    with _reading(file), zipfile.ZipFile(file.path) as archive:
        require_modest_archive(archive, file.name)
    with _book(file, values=True) as book:
        tabs = {
            tab.title: _survey(tab)
            for tab in book.worksheets
            if tab.sheet_state == "visible" or tab.title == config.sheet
        }
    if config.sheet is not None:
        if config.sheet not in tabs:
            raise InputError(
                f"{file.name} has no sheet {config.sheet!r}. Set data.sheet to one of {[*tabs]}."
            )
        tabs = {config.sheet: tabs[config.sheet]}
    sheets = []
    for title, (has_formulas, merged) in tabs.items():
        grid = partial(_grid, file, title, has_formulas, merged)
        filled = (row for row in grid() if row)
        if next(filled, None) and next(filled, None):
            sheet = under_header(f"{file.name}, sheet {title}", grid, config)
            split = split_named(title, config.split_names) if len(tabs) > 1 else None
            rows = partial(_fitted, sheet.rows, len(sheet.columns))
            sheets.append(replace(sheet, rows=rows, split=split, read_as="workbook"))
    if not sheets:
        raise InputError(f"{file.name} holds no answers. It needs a header row, then one row per answer.")
    return sheets


def has_more_than_answers(path: Path) -> bool:
    """Whether it is a workbook with comments, or with tabs beside its answers and their `Form`'s lists."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive, _book(File(path, str(path)), values=True) as book:
        has_comments = any("comment" in part.lower() for part in archive.namelist())
        return (
            has_comments
            or sum((tab.title, tab.sheet_state) != (LISTS, "hidden") for tab in book.worksheets) > 1
        )


def _fitted(body: Any, width: int) -> Iterator[tuple[str, Row]]:
    for origin, row in body():
        if len(row) > width:
            raise InputError(
                f"{origin}: column {len(row)} holds {row[-1]!r:.60} but has no header. Give it one. "
                "Further references go under reference_2, reference_3 and so on."
            )
        yield origin, [*row, *[None] * (width - len(row))]


@contextmanager
def _reading(file: File) -> Iterator[None]:
    """openpyxl fails on a damaged file in many ways. It parses with defusedxml, which refuses entities."""
    try:
        yield
    except GradetuneError:
        raise
    except Exception as error:
        raise InputError(
            f"{file.name} is not a plain .xlsx workbook ({first_line(error.__cause__ or error)}). "
            "Save it as CSV, or as .xlsx without a password."
        ) from error


@contextmanager
def _book(file: File, values: bool) -> Iterator[Any]:
    from openpyxl import load_workbook

    with _reading(file), file.path.open("rb") as content:
        with warnings.catch_warnings(action="ignore"):  # they concern styles and extensions, which we skip
            book = load_workbook(content, read_only=True, data_only=values, keep_links=False)
        with closing(book):
            yield book


def _survey(tab: Any) -> tuple[bool, dict[int, dict[int, int]]]:
    """Whether a tab has formulas, and its merged cells as `{first row: {column: last row}}`.

    This scans the tab's XML, because openpyxl's streaming reader reports neither.
    """
    from openpyxl.utils import column_index_from_string

    has_formulas, block = False, b""
    merged: dict[int, dict[int, int]] = {}
    with tab._get_source() as xml:
        while more := xml.read(1 << 20):
            block = block[-64:] + more
            has_formulas = has_formulas or _FORMULA.search(block) is not None
            for column, top, bottom in _MERGED.findall(block):
                merged.setdefault(int(top), {})[column_index_from_string(column.decode()) - 1] = int(bottom)
    return has_formulas, merged


def _grid(file: File, title: str, has_formulas: bool, merged: dict[int, dict[int, int]]) -> Iterator[Row]:
    with ExitStack() as stack:

        def cells(values: bool) -> Iterator[Any]:
            tab = stack.enter_context(_book(file, values))[title]
            tab.reset_dimensions()  # some programs state too few rows
            return iter(tab.iter_rows())

        spanning: dict[int, tuple[Any, int]] = {}
        both = zip(cells(True), cells(False) if has_formulas else repeat(()), strict=False)
        for number, (saved, formulas) in enumerate(both, start=1):
            if number > MOST_ROWS:
                raise ValueError(f"it has more than {MOST_ROWS:,} rows")
            row = list(map(_value, saved, formulas or saved))
            if not all(map(is_blank, row)):
                for column, (value, bottom) in spanning.items():
                    if number <= bottom:
                        row += [None] * (column + 1 - len(row))
                        row[column] = value
            spanning |= {c: (row[c], bottom) for c, bottom in merged.get(number, {}).items() if c < len(row)}
            while row and (row[-1] is None or row[-1] == ""):
                row.pop()
            yield row


def _value(cell: Any, formula: Any) -> Any:
    """A cell as the spreadsheet shows it, but never rounded. A formula with no result is read as text."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if formula.data_type == "f" and (cell.data_type == "e" or (value is None and cell.data_type != "str")):
        return str(getattr(formula.value, "text", formula.value))
    if value is None or isinstance(value, str):
        return value and unescape(value)
    shape = cell.number_format or "General"
    if isinstance(value, bool):
        return typed(str(value).upper(), value, shape)
    if isinstance(value, _MOMENTS):
        is_iso_day = isinstance(value, datetime.datetime) and shape.replace("\\", "").lower() == "yyyy-mm-dd"
        return typed(f"{value:%Y-%m-%d}", value, shape) if is_iso_day else value
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if padded := _PADDED.fullmatch(shape):
        shown, places = value * (100 if padded[3] else 1), len(padded[2] or "")
        width = len(padded[1]) + (places and places + 1) + (shown < 0)
        exact = math.isclose(round(shown, places), shown, rel_tol=1e-14)
        text = (f"{shown:0{width}.{places}f}" if exact else f"{shown:.15g}") + padded[3]
    return typed(text, value, shape)


def write_workbook(
    path: Path, columns: Sequence[str], rows: Iterable[Row], name: str, form: Form | None = None
) -> None:
    """Write one tab. Text is stored as text, so it never runs as a formula and needs no apostrophe."""
    from xlsxwriter.exceptions import FileCreateError

    try:
        _write_workbook(path, columns, rows, name, form)
    except FileCreateError as error:
        raise error.args[0] from None


def _write_workbook(
    path: Path, columns: Sequence[str], rows: Iterable[Row], name: str, form: Form | None
) -> None:
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    with path.open("wb") as output, Workbook(output, options) as book:
        tab = book.add_worksheet("answers")
        style = cache(lambda **properties: book.add_format(properties | {"valign": "top"}))
        top = list(islice(rest := iter(rows), _ROWS_FOR_WIDTHS))
        widths = lay_out(tab, columns, top, form)
        for number, row in enumerate(chain([columns], top, rest)):
            if number == MOST_ROWS or len(row) > MOST_COLUMNS:
                raise InputError(
                    f"{name}: a workbook holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns at most. "
                    "Write .csv or .parquet instead."
                )
            is_filtered = form and form.reasons and not row[columns.index(form.due)]
            tab.set_row(number, height_of(row, widths), options={"hidden": is_filtered})
            for column, cell in enumerate(row):
                if isinstance(cell, bool | float | int | Decimal | Typed | datetime.date) and _write_typed(
                    tab, number, column, cell, style
                ):
                    continue
                if len(text := as_text(cell)) > MOST_CHARACTERS:
                    raise InputError(
                        f"{name}, row {number + 1}: {columns[column]!r} has {len(text):,} characters, and a "
                        f"workbook's cell holds {MOST_CHARACTERS:,}. Write .csv or .parquet instead."
                    )
                if text.startswith("<r>") and text.endswith("</r>"):
                    # XlsxWriter would take this for its own markup, and write it unescaped.
                    tab.write_rich_string(number, column, text[:1], text[1:2], text[2:])
                elif text:
                    # The prefix keeps it text when someone edits the cell.
                    own = style(
                        quote_prefix=looks_like_formula(text), text_wrap=widths[column] > 0, bold=not number
                    )
                    tab.write_string(number, column, text, own)
        tab.autofilter(0, 0, number, len(columns) - 1)
        if form:
            form.add_to(book, tab, columns)


def _write_typed(tab: Any, row: int, column: int, cell: Any, style: Any) -> bool:
    """Write a cell that is not text, unless a workbook's 15 digits would change it."""
    value, shape = (cell.value, cell.number_format) if isinstance(cell, Typed) else (cell, None)
    if isinstance(value, bool):
        tab.write_boolean(row, column, value)
    elif isinstance(value, datetime.date):
        tab.write_datetime(row, column, value, style(num_format=shape or "yyyy-mm-dd hh:mm:ss"))
    elif math.isfinite(value) and (shape or isinstance(cell, float) or f"{float(value):.15g}" == str(cell)):
        tab.write_number(row, column, value, style(num_format=shape or "General"))
    else:
        return False
    return True
