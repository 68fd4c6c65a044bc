"""Ordered grades: SemEval's, a user's named levels, or points."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from ..config.schema import DataConfig
from ..errors import InputError, suggestion
from .answers import Answer

MOST_LEVELS, _MOST_SCORES = 11, 101
SEMEVAL = {
    5: ("non_domain", "irrelevant", "contradictory", "partially_correct_incomplete", "correct"),
    3: ("incorrect", "contradictory", "correct"),
    2: ("incorrect", "correct"),
}
_SPELLINGS = {"partially_correct": "partially_correct_incomplete", "nondomain": "non_domain"}
# `1,5` has a decimal comma. `1,500` could be either, and is no number here.
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_SIGNS = str.maketrans("−－＋٫．，", "--+..,")
_NUMBER = re.compile(r"[+-]?(\d{1,15}(\.\d*|,\d+)?|[.,]\d+)([eE][+-]?\d{1,2}|[eE]-\d{3})?")
DECIMAL_HINT = " If its comma is a decimal mark, say data.decimal=, and if it parts thousands, data.decimal=."
_STEPS = (1.0, 0.5, 0.25)


def _canonical(grade: str) -> str:
    """Case and the separators between words do not matter. The sign of `B-` does."""
    name = re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", grade.strip().casefold())
    return _SPELLINGS.get(name, name)


def number(grade: str) -> float | None:
    text = grade.strip().translate(_SIGNS)
    is_number = _NUMBER.fullmatch(text) and not _EITHER.fullmatch(text)
    return float(text.replace(",", ".")) + 0.0 if is_number else None


@dataclass(frozen=True)
class Scale:
    """Levels from worst to best. `values` are their points, or 0..K-1 for named levels."""

    names: tuple[str, ...]
    values: tuple[float, ...]
    numeric: bool = False
    relative: bool = False
    """Questions differ in their maximum, and `values` are shares of it."""
    step: float = 0.0
    """Where `relative`, the points that grades are a multiple of; 0 if there is no such step."""
    maximum: float | None = None
    """The maximum that the data states for all of its questions, if it states one."""
    exact: bool = field(default=False, compare=False)
    """Its levels are all the scores of the training data, so no other score counts as one of them."""

    @classmethod
    def named(cls, names: Sequence[str]) -> "Scale":
        return cls(tuple(names), tuple(float(level) for level in range(len(names))))

    @classmethod
    def points(cls, values: Sequence[float]) -> "Scale":
        return cls(tuple(f"{value:.10g}" for value in values), tuple(values), numeric=True)

    @classmethod
    def shares(cls, values: Sequence[float], step: float) -> "Scale":
        return cls(tuple(f"{value * 100:.6g}%" for value in values), tuple(values), True, True, step)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def span(self) -> float:
        return self.values[-1] - self.values[0]

    @property
    def positions(self) -> tuple[float, ...]:
        """Each level's place on 0..1."""
        return tuple((value - self.values[0]) / self.span for value in self.values)

    @property
    def contradictory(self) -> int | None:
        return self._levels.get("contradictory")

    @cached_property
    def _levels(self) -> dict[str, int]:
        return {_canonical(name): level for level, name in enumerate(self.names)}

    def unit(self, answer: Answer) -> float:
        """The answer's points per unit of `values`. A scale of shares refuses a question with no maximum."""
        if self.relative:
            if answer.max_grade is None:
                raise InputError(
                    f"{answer.origin}: no maximum, and this scale's grades are shares of each question's. "
                    "Give it in a max_grade column, or name that with data.columns.max_grade=HEADER."
                )
            return answer.max_grade
        top, most = self.maximum or self.values[-1], answer.max_grade
        # Where no maximum was stated, a lower one is a question on the same points that stops sooner.
        is_same = not most or most == top or (not self.maximum and most <= top + self.span / 2) or top <= 0
        return 1.0 if is_same or not (self.numeric and most) else most / top

    def highest(self, answer: Answer) -> int:
        """The level of full marks on the answer's question."""
        most = (self.numeric and answer.max_grade) or math.inf
        return min(bisect_left(self.values, most / self.unit(answer) - 1e-9), len(self) - 1)

    def name(self, level: int, answer: Answer) -> str:
        """A level as a grade for this answer, in the user's own terms."""
        unit = self.unit(answer)
        points = min(self.values[level] * unit, answer.max_grade or math.inf)
        if not self.numeric or (not self.relative and points == self.values[level]):
            return self.names[level]
        if self.step and self.values[level] < 1:
            points = min(math.floor(points / self.step + 0.5 + 1e-6) * self.step, unit)
        return f"{points:.6g}"

    def value(self, answer: Answer) -> float:
        """The answer's grade as a number: the score as given, its share of the maximum, or its rank."""
        grade = _grade(answer)
        if self.numeric and (score := number(grade)) is not None:
            if score > (answer.max_grade or math.inf):
                raise InputError(
                    f"{answer.origin}: the score {grade} is above its maximum, "
                    f"{answer.max_grade:g}. Correct one."
                )
            unit = self.unit(answer)
            score = (
                round(score / unit, 10) if self.relative else round(score / unit, 5) if unit != 1 else score
            )
            # A rare top or bottom score may be missing from the training data. Another scale is further off.
            if not self.values[0] - self.span / 2 <= score <= self.values[-1] + self.span / 2:
                raise InputError(
                    f"{answer.origin}: the score {grade} is far outside the scale, which runs from "
                    f"{self.names[0]} to {self.names[-1]}. Correct it, or train with wider data.levels."
                )
            return score
        if not self.numeric and _canonical(grade) in self._levels:
            return self.values[self._levels[_canonical(grade)]]
        if _EITHER.fullmatch(grade):
            hint = DECIMAL_HINT
        elif self.names in SEMEVAL.values() and _canonical(grade) in (*SEMEVAL[5], "incorrect"):
            hint = (
                " List your grades, worst first, in data.levels, or collapse finer labels to a coarser "
                "scale with data.ways=3 or data.ways=2, which give no partial credit."
            )
        else:
            hint = "" if self.numeric else suggestion(_canonical(grade), self.names, cutoff=0.75)
        raise InputError(
            f"{answer.origin}: the grade {grade!r} is not on the scale ({', '.join(self.names)})."
            + (hint or " Correct it, or list your grades, worst first, in data.levels.")
        )

    def widened(self, scores: Iterable[float]) -> "Scale":
        """With a level for each of these true scores that must not count as a neighbouring level."""
        reach = 0 if self.exact else min(high - low for low, high in pairwise(self.values)) / 2
        apart = {s for s in set(scores) if min(abs(s - value) for value in self.values) > reach + 1e-9}
        if not apart:
            return self
        values = sorted({*self.values, *apart})
        wider = Scale.shares(values, self.step) if self.relative else Scale.points(values)
        return replace(wider, maximum=self.maximum or (None if self.relative else self.values[-1]))

    def level(self, answer: Answer) -> int:
        """The level nearest to the answer's grade; the higher of two that are equally near."""
        value = self.value(answer)
        return min(range(len(self)), key=lambda level: (round(abs(self.values[level] - value), 9), -level))


def named_by(config: DataConfig) -> Scale | None:
    """The scale that the user's settings name, if they name one."""
    if config.levels is None:
        return Scale.named(SEMEVAL[config.ways]) if config.ways else None
    numbers = [score for name in config.levels if (score := number(name)) is not None]
    if len(numbers) == len(config.levels):
        if numbers != sorted(set(numbers)):
            raise InputError(f"data.levels: points must rise from worst to best (got {list(config.levels)}).")
        return Scale.points(numbers)
    if len({_canonical(name) for name in config.levels}) < len(config.levels):
        raise InputError(f"data.levels: name each grade once (got {list(config.levels)}).")
    return Scale.named(config.levels)


def best_of(names: Sequence[str], config: DataConfig) -> str | None:
    """The highest of these grades. None if their order is not known."""
    order = [*map(_canonical, config.levels or ("incorrect", *SEMEVAL[5]))]
    ranks = {name: order.index(_canonical(name)) for name in names if _canonical(name) in order}
    points = {name: score for name in names if (score := number(name)) is not None}
    known: dict[str, float] | dict[str, int] = points if len(points) == len(names) else ranks
    return max(names, key=known.__getitem__) if names and len(known) == len(names) else None


def infer_scale(answers: Sequence[Answer], config: DataConfig) -> Scale:
    """The scale that the user names, else the one that these answers are graded on."""
    maxima = {answer.max_grade for answer in answers}
    scale = named_by(config)
    if len(maxima - {None}) > 1 and (scale is None or scale.numeric):
        scale = _relative_scale(answers, scale)
    scale = scale or _scale_of([_grade(answer) for answer in answers])
    if scale.numeric and not scale.relative:
        scale = replace(scale, maximum=max(filter(None, maxima), default=None))
    for answer in answers:
        value = scale.value(answer)
        if not scale.values[0] <= value <= scale.values[-1]:
            raise InputError(
                f"{answer.origin}: the score {answer.grade} is outside data.levels, which run from "
                f"{scale.names[0]} to {scale.names[-1]}. Correct one of them."
            )
    return scale


def collapse(grade: str | None, ways: int) -> str | None:
    """One of SemEval's labels on its 3- or 2-way scale. Any other grade is left to be refused later."""
    if grade is None or ways == 5 or _canonical(grade) not in SEMEVAL[5]:
        return grade
    return _canonical(grade) if _canonical(grade) in SEMEVAL[ways] else "incorrect"


def _relative_scale(answers: Sequence[Answer], named: Scale | None) -> Scale | None:
    """None if the grades are names, to which a maximum means nothing."""
    scored = [
        (score, a.max_grade) for a in answers if (score := number(_grade(a))) is not None and a.max_grade
    ]
    if not scored:
        return None
    if named and named.values[-1] > 1:
        raise InputError(
            "data.levels: the questions differ in their maximum, so give shares of it, such as [0, 0.5, 1]."
        )
    step = next((step for step in _STEPS if all(score % step == 0 for score, _ in scored)), 0.0)
    shares = [round(min(score / maximum, 1), 10) for score, maximum in scored]
    return Scale.shares(named.values if named else _levels_among([*shares, 0.0, 1.0]), step)


def _levels_among(scores: Iterable[float]) -> Sequence[float]:
    """Scores that people gave, without those that lose least by counting as a neighbour.

    Where nearly every score is another, as with means of raters, the levels are evenly spaced instead.
    """
    counts = Counter(scores)
    levels = sorted(counts)
    if len(levels) > _MOST_SCORES:
        step = (levels[-1] - levels[0]) / (MOST_LEVELS - 1)
        return [levels[0], *(round(levels[0] + step * n, 10) for n in range(1, MOST_LEVELS - 1)), levels[-1]]

    def loss(place: int) -> float:
        low, own, high = levels[place - 1 : place + 2]
        moved = ((n, min(s - low, high - s), abs(s - own)) for s, n in counts.items() if low < s < high)
        return sum(n * (after**2 - min(before, after) ** 2) for n, after, before in moved)

    while len(levels) > MOST_LEVELS:
        del levels[min(range(1, len(levels) - 1), key=loss)]
    return levels


def _scale_of(grades: Sequence[str]) -> Scale:
    numbers = [score for grade in grades if (score := number(grade)) is not None]
    if len(numbers) * 2 > len(grades):
        values = sorted(set(numbers))
        if len(values) < 2:
            raise InputError(
                f"Every score is {values[0]:g}. Add other answers, or name the scale in data.levels."
            )
        return replace(Scale.points(_levels_among(numbers)), exact=len(values) <= MOST_LEVELS)
    if unclear := next((grade for grade in grades if _EITHER.fullmatch(grade)), None):
        raise InputError(f"The score {unclear} can be read in two ways.{DECIMAL_HINT}")
    seen = {_canonical(grade) for grade in grades}
    known = (*SEMEVAL[5], "incorrect")
    unknown = [name for name in seen if not suggestion(name, known, cutoff=0.75)]
    if len(unknown) * 2 >= len(seen):
        raise InputError(
            f"The order of the grades {', '.join(sorted(set(grades))[:12])} is not known. "
            "List them, worst first, as data.levels=[WORST,...,BEST]."
        )
    if {"incorrect", "partially_correct_incomplete"} <= seen:
        return Scale.named(("incorrect", *{"contradictory"} & seen, "partially_correct", "correct"))
    ways = 5 if "incorrect" not in seen else 3 if "contradictory" in seen else 2
    return Scale.named(SEMEVAL[ways])


def _grade(answer: Answer) -> str:
    if answer.grade is None and answer.grade_columns:
        raise InputError(
            f"{answer.origin}: the columns {' and '.join(map(repr, answer.grade_columns))} could each be the "
            f"grade. Choose with data.columns.grade=HEADER, or average them with "
            f"'data.raters=[{','.join(answer.grade_columns)}]'."
        )
    if answer.grade is None or not answer.grade.strip():
        raise InputError(
            f"{answer.origin}: the answer has no grade. Grade it or remove the row; "
            "if the grades are under another header, name it with data.columns.grade=HEADER."
        )
    return answer.grade
