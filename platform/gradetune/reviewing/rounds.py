"""Which rows a person should grade next. It is a pure function of the sheet and where it stands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.scale import Scale
from ..grader.review import Floats, certainties
from .audit import Offer, best_sample, most_errors
from .learning import Corrector, Indices

TEACHES, UNSURE, AUDIT = "teaches the grader", "the grader is unsure", "random audit"
UNPROVED, DISPUTED = "an audit would not prove the rest", "people graded the same answer differently"
LAST_ROUND = 7
"""In this one the person gets whatever is left, so the eighth run always ends the review."""
_FIRST_AUDIT, _OF_THE_DOUBTFUL, _FEW = 5, 0.45, 0.03
"""Until that round, each asks for this share of the rows that no audit would cover, unless those are few."""
_FOR_A_NEW_QUESTION, _OF_A_NEW_ONE, _OF_A_KNOWN_ONE = 10, 1 / 3, 1 / 20
_CUTS, _ROUNDING = 25, 1e-6
_WORTH_A_ROUND = 5
"""The grades that an audit must be expected to save."""


@dataclass(frozen=True)
class Review:
    corrector: Corrector
    scale: Scale
    copies: Indices
    """For each row, the first that has the very same answer."""
    levels: Indices
    """That people gave, and -1 elsewhere."""
    errors: Floats
    """[rows, levels]: how far each would be from the person's grade, in the scale's values."""
    must_see: Sequence[str]
    """Why a person must grade the row whatever the audit shows, or nothing."""
    highest: Indices
    tolerances: Floats
    seed: int

    @cached_property
    def settled_by(self) -> Indices:
        """For each row, the one whose person's grade holds for it, or -1. Copies share an undisputed one."""
        graded, source = np.flatnonzero(self.levels >= 0), np.full(len(self.levels), -1)
        source[self.copies[graded[::-1]]] = graded[::-1]
        shared = np.where(self.is_disputed, -1, source[self.copies])
        return np.where(self.levels >= 0, np.arange(len(source)), shared)

    @cached_property
    def is_disputed(self) -> NDArray[np.bool_]:
        graded = self.levels >= 0
        pairs = np.unique(np.column_stack([self.copies[graded], self.levels[graded]]), axis=0)
        return np.bincount(pairs[:, 0], minlength=len(graded))[self.copies] > 1

    @property
    def is_open(self) -> NDArray[np.bool_]:
        return self.settled_by < 0

    def distinct(self, rows: Indices) -> Indices:
        """Without the later copies, which one grade settles too."""
        groups = np.where(self.is_disputed[rows], rows + len(self.copies), self.copies[rows])
        return rows[np.sort(np.unique(groups, return_index=True)[1])]


class Standing(NamedTuple):
    round: int
    due: Sequence[str]
    """For each row, why a person should grade it now, or nothing."""
    audited: Indices
    """The model's level, fixed when the audit began, for each row that the audit is about. -1 elsewhere."""
    is_drawn: NDArray[np.bool_]
    """The audit's sample."""
    attempt: int


def proved_accuracy(sheet: Review, standing: Standing) -> float:
    """At 95% confidence, of the audit's rows that no person has graded. 0 until its sample is graded."""
    inside, sample = standing.audited >= 0, np.flatnonzero(standing.is_drawn)
    if not (left := int((inside & sheet.is_open).sum())) or sheet.is_open[sample].any():
        return 0.0
    is_wrong = _found_wrong(sheet, standing)
    bound = most_errors(int(inside.sum()), len(sample), int(is_wrong[sample].sum()), standing.attempt)
    # More errors than the bound allows show that it is one of those that fail.
    return max(1 - (bound - int(is_wrong.sum())) / left, 0.0) if bound >= is_wrong.sum() else 0.0


def _found_wrong(sheet: Review, standing: Standing) -> NDArray[np.bool_]:
    is_far = sheet.errors[sheet.settled_by, standing.audited] > sheet.tolerances + _ROUNDING
    return (standing.audited >= 0) & ~sheet.is_open & is_far


def next_round(sheet: Review, standing: Standing, target: float) -> Standing:
    """With nothing due, the review is done. While rows of the last round are still due, no more are."""
    is_open = sheet.is_open
    needs = [
        own or DISPUTED * disputed
        for own, disputed in zip(sheet.must_see, sheet.is_disputed.tolist(), strict=True)
    ]
    forced = {row: needs[row] for row in sheet.distinct(np.flatnonzero(is_open)).tolist() if needs[row]}
    waiting = {row: why for row, why in enumerate(standing.due) if why and is_open[row]}
    if proved_accuracy(sheet, standing) >= target - 1e-12:
        outside = sheet.distinct(np.flatnonzero(is_open & (standing.audited < 0))).tolist()
        return _asking(standing, {row: waiting.get(row, UNSURE) for row in outside} | forced)
    if waiting or not is_open.any():
        return _asking(standing, waiting)
    standing = standing._replace(round=standing.round + 1)
    free = np.array([row for row in np.flatnonzero(is_open).tolist() if not needs[row]], np.intp)
    at_best = _copies(sheet, free), _slips(target), target, standing.attempt + 1
    is_worth_it = len(free) and target < 1 and best_sample(*at_best).saved >= _WORTH_A_ROUND
    if standing.round == 1 and is_worth_it and (picks := _to_teach(sheet, free)):
        return _asking(standing, dict.fromkeys(picks, TEACHES))
    if is_worth_it and standing.round < LAST_ROUND and (found := _to_audit(sheet, standing, free, target)):
        return _asking(found[0], found[1] | forced)
    return _asking(standing, dict.fromkeys(sheet.distinct(free).tolist(), UNPROVED) | forced)


def _asking(standing: Standing, due: dict[int, str]) -> Standing:
    return standing._replace(due=[due.get(row, "") for row in range(len(standing.due))])


def _to_teach(sheet: Review, free: Indices) -> list[int]:
    corrector, picks, graded = sheet.corrector, [], sheet.distinct(np.flatnonzero(sheet.levels >= 0))
    for rows in corrector.by_question(sheet.distinct(free)):
        known = graded[corrector.questions[graded] == corrector.questions[rows[0]]]
        share = _OF_A_NEW_ONE if corrector.is_new[rows[0]] else _OF_A_KNOWN_ONE
        count = min(round(share * len(rows)), _FOR_A_NEW_QUESTION) - len(known)
        picks += corrector.most_telling(rows, known, count) if count > 0 else []
    return picks


def _to_audit(
    sheet: Review, standing: Standing, free: Indices, target: float
) -> tuple[Standing, dict[int, str]] | None:
    """Some doubtful rows, or all of those and an audit of the surest. None if the person must grade all."""
    graded = sheet.distinct(np.flatnonzero(sheet.levels >= 0))
    chances = sheet.corrector.chances(graded, sheet.levels[graded])
    chances = chances * (np.arange(chances.shape[1]) <= sheet.highest[:, None]) + 1e-12
    chances /= chances.sum(1, keepdims=True)
    levels = chances.argmax(1)
    doubt = 1 - certainties(chances.astype(float), levels, sheet.scale, sheet.tolerances)
    if standing.attempt:  # the failed audit's sample shows by how much the grader is too sure
        doubt += max(_found_wrong(sheet, standing)[standing.is_drawn].mean() - doubt[free].mean(), 0)
    surest = free[np.lexsort((sheet.copies[free], doubt[sheet.copies[free]]))]
    offer = _best_offer(sheet, surest, doubt, target, standing.attempt + 1)
    inside = surest[np.isin(sheet.copies[surest], sheet.copies[surest[: offer.rows]])]
    doubtful = sheet.distinct(surest[len(inside) :])[::-1].tolist()
    if standing.round < _FIRST_AUDIT and len(doubtful) > _FEW * len(free):
        return standing, dict.fromkeys(doubtful[: math.ceil(_OF_THE_DOUBTFUL * len(doubtful))], UNSURE)
    if offer.saved < _WORTH_A_ROUND:
        return None
    audited = np.full(len(levels), -1)
    audited[inside] = levels[sheet.copies[inside]]
    sample = np.random.default_rng([sheet.seed, standing.attempt]).permutation(np.sort(inside))[: offer.draws]
    is_drawn = np.isin(np.arange(len(levels)), sample)
    standing = standing._replace(audited=audited, is_drawn=is_drawn, attempt=standing.attempt + 1)
    return standing, dict.fromkeys(doubtful, UNSURE) | dict.fromkeys(sheet.distinct(sample).tolist(), AUDIT)


def _best_offer(sheet: Review, surest: Indices, doubt: Floats, target: float, attempt: int) -> Offer:
    """How many of the surest rows to audit. More hold more errors, and so need a larger sample."""
    offers = [Offer()]
    for count in np.unique(
        np.geomspace(min(len(surest), 30), len(surest), _CUTS).round().astype(int)
    ).tolist():
        if (rate := float(doubt[surest[:count]].mean()) + _slips(target)) < 1 - target:
            offers.append(best_sample(_copies(sheet, surest[:count]), rate, target, attempt))
    return max(offers, key=lambda offer: offer.saved)


def _copies(sheet: Review, rows: Indices) -> Indices:
    return np.bincount(sheet.copies[rows])[sheet.copies[rows]]


def _slips(target: float) -> float:
    """People slip too. So an audit is planned for this share more errors than the grader expects."""
    return min(0.02, (1 - target) / 5)
