"""What makes a workbook pleasant to read and to fill in."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .json_lines import as_text
from .sheet import Row, Typed

LISTS = "grades"
_NARROWEST, _WIDEST, _FOR_THE_FILTER = 6, 36, 4
_LINE, _TALLEST, _FILLED = 15, 409, 0.9
_CELLS_OF_A_RULE = 200


@dataclass(frozen=True)
class Form:
    """A person is to fill in the column `grade`, in the rows that have something under `due`."""

    grade: str
    due: str
    hidden: str
    choices: Sequence[tuple[str, ...]]
    """Each row's valid grades."""
    is_strict: bool
    """No other grade can be right. Points may lie between those that are listed."""
    reasons: Sequence[str]
    """All that stands under `due`. Only those rows are shown, if there are any."""

    def add_to(self, book: Any, tab: Any, columns: Sequence[str]) -> None:
        """The lists stand in a hidden tab, since one that is written into a rule cannot hold a comma."""
        from xlsxwriter.utility import xl_col_to_name as letter
        from xlsxwriter.utility import xl_range_abs

        grade, due, rows = columns.index(self.grade), columns.index(self.due), defaultdict(list)
        for row, own in enumerate(self.choices, start=2):
            rows[own].append(f"{letter(grade)}{row}")
        lists = book.add_worksheet(LISTS)
        lists.hide()
        for place, (own, cells) in enumerate(rows.items()):
            for column, one in enumerate(own):
                write = lists.write_number if isinstance(one, Typed) else lists.write_string
                write(place, column, one.value if isinstance(one, Typed) else one)
            rule = {
                "validate": "list",
                "source": f"={LISTS}!{xl_range_abs(place, 0, place, len(own) - 1)}",
                "error_type": "stop" if self.is_strict else "warning",
                "error_message": "This is not one of the listed grades.",
            }
            for start in range(0, len(cells), _CELLS_OF_A_RULE):
                tab.data_validation(
                    cells[start], rule | {"multi_range": " ".join(cells[start : start + _CELLS_OF_A_RULE])}
                )
        is_open = f'=AND(${letter(due)}2<>"",${letter(grade)}2="")'
        yellow = {
            "type": "formula",
            "criteria": is_open,
            "format": book.add_format({"bg_color": "#FFE699", "border": 1}),
        }
        tab.conditional_format(1, grade, len(self.choices), grade, yellow)
        if self.reasons:  # LibreOffice saves a filter for "not empty" in a form that openpyxl refuses
            tab.filter_column_list(due, self.reasons)


def lay_out(tab: Any, columns: Sequence[str], rows: Sequence[Row], form: Form | None) -> list[int]:
    """Freeze the header, and size the columns to these first rows. Returns their widths, 0 if hidden."""
    tab.freeze_panes(1, 0)
    widths = []
    for place, header in enumerate(columns):
        texts = [as_text(row[place]) for row in rows]
        texts += [one for own in {*form.choices} for one in own] if form and header == form.grade else []
        width = min(max(_NARROWEST, len(header) + _FOR_THE_FILTER, *(len(t) + 1 for t in texts)), _WIDEST)
        widths.append(0 if form and header == form.hidden else width)
        tab.set_column(place, place, width, None, {"hidden": not widths[-1]})
    return widths


def height_of(row: Row, widths: Sequence[int]) -> float:
    """In points. LibreOffice does not fit a row to its wrapped text as it opens a file."""
    lines = (
        sum(math.ceil(len(line) / (_FILLED * width)) or 1 for line in cell.split("\n"))
        for cell, width in zip(row, widths, strict=True)
        if width == _WIDEST and isinstance(cell, str)
    )
    return min(_LINE * max(lines, default=1), _TALLEST)
