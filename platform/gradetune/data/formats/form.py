"""What makes a workbook pleasant to read and to fill in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .json_lines import as_text
from .sheet import Row, Typed

_NARROWEST, _WIDEST, _FOR_THE_FILTER = 6, 45, 4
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
    only_due: bool

    def add_to(self, book: Any, tab: Any, columns: Sequence[str]) -> None:
        """The lists stand in a hidden tab, since one that is written into a rule cannot hold a comma."""
        from xlsxwriter.utility import xl_col_to_name as letter
        from xlsxwriter.utility import xl_range_abs

        grade, due, rows = columns.index(self.grade), columns.index(self.due), defaultdict(list)
        for row, own in enumerate(self.choices, start=2):
            rows[own].append(f"{letter(grade)}{row}")
        lists = book.add_worksheet("grades")
        lists.hide()
        for place, (own, cells) in enumerate(rows.items()):
            for column, one in enumerate(own):
                lists.write_number(place, column, one.value) if isinstance(
                    one, Typed
                ) else lists.write_string(place, column, one)
            rule = {
                "validate": "list",
                "source": f"=grades!{xl_range_abs(place, 0, place, len(own) - 1)}",
                "error_type": "stop" if self.is_strict else "warning",
                "error_message": "This is not one of the listed grades.",
            }
            for start in range(0, len(cells), _CELLS_OF_A_RULE):
                tab.data_validation(
                    cells[start], rule | {"multi_range": " ".join(cells[start : start + _CELLS_OF_A_RULE])}
                )
        is_open = f'=AND(${letter(due)}2<>"",${letter(grade)}2="")'
        yellow = {"type": "formula", "criteria": is_open, "format": book.add_format({"bg_color": "#FFE699"})}
        tab.conditional_format(1, grade, len(self.choices), grade, yellow)
        if self.only_due:
            tab.filter_column(due, "x == NonBlanks")


def lay_out(tab: Any, columns: Sequence[str], rows: Sequence[Row], form: Form | None) -> list[bool]:
    """Freeze the header, and size the columns to these first rows. Returns whether each wraps its text."""
    tab.freeze_panes(1, 0)
    wraps = []
    for place, header in enumerate(columns):
        texts = [as_text(row[place]) for row in rows]
        texts += [one for own in {*form.choices} for one in own] if form and header == form.grade else []
        width = min(
            max(_NARROWEST, len(header) + _FOR_THE_FILTER, *(len(text) + 1 for text in texts)), _WIDEST
        )
        wraps.append(not form or header != form.hidden)
        tab.set_column(place, place, width, None, {"hidden": not wraps[-1]})
    return wraps
