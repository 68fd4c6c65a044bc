"""Recognising a learning platform's export by its headers, and finding its questions' columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import yaml

from ..config.schema import DataConfig
from .headers import candidates

ADDED = re.compile(r"(\w+|probability_.*) \(Q(\d+)\)|predicted_total|answers_to_review|model_version")
"""The columns that `grade --wide` adds. Those of the nth question end in (Qn)."""


@dataclass(frozen=True)
class QuestionBlock:
    """The columns of one question."""

    cells: dict[str, list[int]]
    """By role. The answer is `student_answer`."""
    stated: dict[str, str]
    """What its headers say, by role."""

    @property
    def places(self) -> list[int]:
        return [place for places in self.cells.values() for place in places]


@dataclass(frozen=True)
class Layout:
    """layouts.yaml explains the fields."""

    title: str
    signature: list[str]
    answer: str
    previous: str = ".*"
    next: str = ".*"
    cells: dict[str, int | list[str]] = field(default_factory=dict)
    blank: Sequence[str] = ()
    ungraded: Sequence[str] = ()
    absent: dict[str, str] = field(default_factory=dict)
    stray: str | None = None
    html: bool = False

    def blocks(self, headers: Sequence[str]) -> list[QuestionBlock]:
        """By position, since headers repeat."""
        found: list[QuestionBlock] = []
        for place, header in enumerate(headers):
            around = (["", *headers][place], header, [*headers, ""][place + 1])
            matches = [*map(_match, (self.previous, self.answer, self.next), around)]
            if not all(matches) or ADDED.fullmatch(header):
                continue
            stated = {key: text for one in matches if one for key, text in one.groupdict("").items()}
            if not stated.get("question", "").startswith(stated.get("opening", "").strip()):
                continue
            cells = {"student_answer": [place]}
            for role, where in self.cells.items():
                if isinstance(where, int):
                    cells[role] = [place + where] * (0 <= place + where < len(headers))
                else:
                    patterns = [pattern.replace("{n}", re.escape(stated["n"])) for pattern in where]
                    cells[role] = [n for p in patterns for n, own in enumerate(headers) if _match(p, own)]
            for n, own in enumerate(headers):
                if (added := ADDED.fullmatch(own)) and added[2] == str(len(found) + 1):
                    cells[added[1]] = [n]
            found.append(QuestionBlock(cells, stated))
        return found

    def is_stray(self, header: str) -> bool:
        return bool(self.stray and _match(self.stray, header))


@cache
def layouts() -> dict[str, Layout]:
    described = yaml.safe_load(Path(__file__).with_name("layouts.yaml").read_bytes())
    return {name: Layout(**fields) for name, fields in described.items()}


def layout_of(headers: Sequence[str], config: DataConfig) -> Layout | None:
    """The layout that `data.layout` names, or else the one whose signature the headers have."""
    if config.layout:
        named = layouts().get(config.layout)
        return named if named and len(headers) > 1 and named.blocks(headers) else None
    if config.columns.student_answer or "student_answer" in headers:
        return None
    has_answers = candidates("student_answer", headers, config.columns)
    if has_answers and candidates("reference_answer", headers, config.columns):
        return None
    is_table = has_answers or candidates("question", headers, config.columns)
    for layout in layouts().values():
        is_signed = all(any(_match(pattern, header) for header in headers) for pattern in layout.signature)
        # A layout with no cells beside its answers could be any table.
        if is_signed and (layout.cells or not is_table) and layout.blocks(headers):
            return layout
    return None


def _match(pattern: str, header: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, header.strip().replace("\N{NO-BREAK SPACE}", " "), re.IGNORECASE | re.DOTALL)
