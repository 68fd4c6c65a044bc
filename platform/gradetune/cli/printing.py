"""Tables, figures and users' text on a terminal."""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

Result = Mapping[str, Any]


def print_scores(splits: Mapping[str, Mapping[str, Any]]) -> None:
    from ..evaluation.metrics import METRICS

    rows = []
    for split, scores in splits.items():
        slices = {f"  {name}": part for name, part in scores.get("slices", {}).items() if part["answers"]}
        for label, part in {split: scores, **slices}.items():
            interval = (part.get("intervals") or {}).get("accuracy")
            accuracy = figure(part["accuracy"]) + (
                f" ({interval[0]:.2f}-{interval[1]:.2f})" if interval else ""
            )
            rest = [figure(part[metric]) for metric in METRICS[1:]]
            rows.append(
                [label, part.get("answers", ""), accuracy, figure(part.get("majority_accuracy")), *rest]
            )
    print_table(["split", "answers", "accuracy (95%)", "majority", *METRICS[1:]], rows)
    for split, scores in splits.items():
        if (each := scores.get("question_qwk")) and each["questions"] > 1:
            print(
                f"In {split}, the mean of {each['questions']} questions' own QWKs is {figure(each['mean'])}."
            )


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"


def printable(value: Any) -> str:
    """Users' text may hold a terminal's control codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*map(printable, headers), box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for row in rows:
        table.add_row(*map(printable, row))
    # Wide enough that no number is cut short. Grades are users' text, so they are never markup.
    Console(
        markup=False, emoji=False, highlight=False, width=max(shutil.get_terminal_size().columns, 160)
    ).print(table)


def pair(scores: Result, *keys: str) -> str:
    return " / ".join(figure(scores.get(key)) for key in keys)


def change(found: Result) -> str:
    bounds: Sequence[float] | None = found["interval"]
    if found["difference"] is None:
        return "-"
    return f"{found['difference']:+z.3f}" + (f" ({bounds[0]:+z.3f} to {bounds[1]:+z.3f})" if bounds else "")


def say(text: str) -> None:
    print(printable(text))
