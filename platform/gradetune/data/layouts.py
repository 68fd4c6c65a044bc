"""Recognising a learning platform's export by its headers, and finding its questions' columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import yaml

from ..config.schema import DataConfig
from .headers import candidates, is_review

_QUOTED = 40
"""A header that quotes a long question may cut it after so many characters."""
ADDED = re.compile(
    r"(\w+|probability_.*) \(Q(\d+)\)|(?:predicted|final)_total|answers_to_review|model_version"
)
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
    quoting: dict[str, str] = field(default_factory=dict)
    placeholder: bool = False
    no_input: str | None = None
    blank: Sequence[str] = ()
    ungraded: Sequence[str] = ()
    absent: dict[str, str] = field(default_factory=dict)
    stray: str | None = None
    html: bool = False

    def blocks(self, headers: Sequence[str]) -> list[QuestionBlock]:
        """By position, since headers repeat."""
        found: list[QuestionBlock] = []
        quoted = self._quoted(headers)
        for place, header in enumerate(headers):
            around = (["", *headers][place], header, [*headers, ""][place + 1])
            matches = [*map(_match, (self.previous, self.answer, self.next), around)]
            if not all(matches) or ADDED.fullmatch(header):
                continue
            if self.quoting and next(iter(self.quoting)) not in quoted[place]:
                continue
            stated = {key: text for one in matches if one for key, text in one.groupdict("").items()}
            cells = {"student_answer": [place]} | quoted[place]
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
        return any(_match(pattern, header) for pattern in (self.stray, *self.quoting.values()) if pattern)

    def is_absent(self, headers: Sequence[str], row: Sequence[object]) -> bool:
        pairs = zip(headers, row, strict=False)
        return any(
            header in self.absent and str(cell).strip() == self.absent[header] for header, cell in pairs
        )

    def _quoted(self, headers: Sequence[str]) -> list[dict[str, list[int]]]:
        """For each column, those that quote its header: the nearest after it, or else the nearest before."""
        found: list[dict[str, list[int]]] = [{} for _ in headers]
        own = {n: _spaced(h) for n, h in enumerate(headers) if self.quoting and not self.is_stray(h)}
        for role, pattern in self.quoting.items():
            for place, match in enumerate(_match(pattern, header) for header in headers):
                opening = match["opening"].strip() if match else ""
                fits = [
                    (
                        re.sub(r"\.\d+$", "", text) != re.sub(r"\.\d+$", "", opening),
                        n > place,
                        abs(n - place),
                        n,
                    )
                    for n, text in (own.items() if match else ())
                    if text.startswith(opening[:_QUOTED]) and role not in found[n]
                ]
                if fits:
                    found[min(fits)[-1]][role] = [place]
        return found


@cache
def layouts() -> dict[str, Layout]:
    described = yaml.safe_load(Path(__file__).with_name("layouts.yaml").read_bytes())
    return {name: Layout(**fields) for name, fields in described.items()}


def layout_of(headers: Sequence[str], config: DataConfig) -> Layout | None:
    """The layout that `data.layout` names, or else the one whose signature the headers have."""
    if config.layout:
        named = layouts().get(config.layout)
        return named if named and len(headers) > 1 and named.blocks(headers) else None
    if config.columns.student_answer or "student_answer" in headers or is_review(headers):
        return None
    has_answers = candidates("student_answer", headers, config.columns)
    if has_answers and candidates("reference_answer", headers, config.columns):
        return None
    is_table = has_answers or candidates("question", headers, config.columns)
    for layout in layouts().values():
        is_signed = all(any(_match(pattern, header) for header in headers) for pattern in layout.signature)
        # A layout with no cells beside its answers could be any table.
        if is_signed and (layout.cells or layout.quoting or not is_table) and layout.blocks(headers):
            return layout
    return None


def _match(pattern: str, header: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, _spaced(header), re.IGNORECASE | re.DOTALL)


def _spaced(header: str) -> str:
    return header.strip().replace("\N{NO-BREAK SPACE}", " ")
