"""Whether an answer gives another quantity where its reference gives one.

A number that the reference does not speak of, such as a step of the working, is no error.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from ..data.answers import Answer
from .languages import language
from .quantities import Quantity, read_quantities
from .units import PLAIN

_MOST_ROUNDING = 0.015
"""3.14 is π, and 3 is not."""
_LAST_DIGITS = 0.001
"""Rounding along the way changes so much of a long decimal."""
_MOST_WORDS = 60
"""Longer texts have numbers that merely lie near each other, so it takes more to pair two."""
Pair = tuple[Quantity, Quantity]


def wrong_quantities(answer: Answer) -> list[Pair]:
    """Each wrong one, with the reference's. An answer need agree with only one of its references.

    >>> [[given.text for given, _ in wrong_quantities(Answer("How long?", "It is 1.5 m.", text))]
    ...  for text in ("150 cm, in 2 steps", "1.5 km")]
    [[], ['1.5 km']]
    """
    code, rules = answer.language, language(answer.language)
    expected = [
        own for text in answer.references if answer.reference_answer and (own := read_quantities(text, code))
    ]
    if not expected or not (given := read_quantities(answer.student_answer, code, True)):
        return []
    said, wanted = (
        {*map(rules.stem, rules.words(text))}
        for text in (answer.student_answer, " ".join((answer.question, *answer.references)))
    )
    stated = [one for one in given if not (one.is_example or one.is_working)]
    reading = _Reading(stated, read_quantities(answer.question, code), said, wanted, is_essay(answer))
    return min(([*reading.against(reference)] for reference in expected), key=len)


def is_essay(answer: Answer) -> bool:
    return max(len(text.split()) for text in (answer.student_answer, *answer.references)) > _MOST_WORDS


@dataclass(frozen=True)
class _Reading:
    given: Sequence[Quantity]
    asked: Sequence[Quantity]
    """Those of the question."""
    said: set[str]
    """The answer's stems. `wanted` are those of the question and the references."""
    wanted: set[str]
    is_essay: bool

    def against(self, reference: Sequence[Quantity]) -> Iterator[Pair]:
        firm = [r for r in reference if not r.is_example]
        results = [r for r in firm if not is_given(r, self.asked)]
        results = [r for r in results if r.values != (1,)] or results  # as in "one mole has"
        strays = [one for one in self.given if not any(self._is_same(one, r) for r in reference)]
        fresh = [one for one in strays if not any(self._is_same(one, own) for own in self.asked)]
        same = {r: [one for one in self.given if self._is_same(one, r)] for r in firm}
        is_on_track = any(same[r] for r in results)
        for r in firm:
            # A bare number does not give it, where another number has its unit.
            is_missing = not any(
                one.units or not (r.units and any(_alike(other, r) for other in fresh)) for one in same[r]
            )
            if self.is_essay:
                least = (len(fresh) > 1 if r.units else 2) + is_on_track
                rivals = [one for one in fresh if _alike(one, r) and _shared_words(one, r) >= least]
                rivals *= is_missing and r in results
            elif is_missing:
                rivals = [one for one in fresh if _alike(one, r) or _has_its_number(one, r)]
                rivals += [one for one in self.given if one.noun and one.noun == r.noun and r in results]
                if r in results:
                    rivals += [one for one in fresh if self._may_stand_for(one, r, len(results))]
                    rivals += [one for one in strays if _alike(one, r) and self._is_offered(one, r)]
            else:
                # The right number is there, but another stands in its place.
                fit = max(_shared_words(one, r) for one in same[r])
                others = [one for one in self.given if one not in same[r] and _alike(one, r)]
                rivals = [one for one in others if one in fresh and _shared_words(one, r) > min(fit, 1)]
                rivals += [one for one in others if one not in strays and _is_swapped(one, r, fit, reference)]
            if rivals:
                yield rivals[0], r

    def _is_same(self, one: Quantity, other: Quantity) -> bool:
        """Words leave much unsaid, so a number with no relation agrees with any."""
        counts_another = (
            one.noun
            and other.noun
            and one.noun[:4] != other.noun[:4]
            and one.noun not in self.wanted
            and other.noun not in self.said
        )
        relations = {one.relation, other.relation} - {""}
        return are_equal(one, other) and not counts_another and len(relations) < 2

    def _may_stand_for(self, one: Quantity, result: Quantity, among: int) -> bool:
        """A result that is missing, and a quantity of another kind. A count of something else does not."""
        is_the_point = bool(result.units) or among == 1 or not (result.noun or one.units)
        is_stated = not one.noun and (bool(one.units) or one is self.given[-1] or not result.units)
        return (is_the_point and is_stated) or (
            not (one.noun and result.units) and self._is_offered(one, result)
        )

    def _is_offered(self, one: Quantity, result: Quantity) -> bool:
        """Whether the words before it say so, or it is all that the answer has."""
        is_alone = len(self.given) == 1 and not (one.before and (one.units or one.noun))
        return is_alone or not {*one.before[-3:]}.isdisjoint(result.before[-3:])


def are_equal(one: Quantity, other: Quantity) -> bool:
    """But for rounding. A number with no unit may be in the other's, unless it is a share already."""
    pairs = [*product(one.units or PLAIN, other.units or PLAIN)]
    if not (one.without_rate and other.without_rate):
        pairs += product(one.without_rate or one.units, other.without_rate or other.units)
    is_share = _is_pure(one) and _is_pure(other) and abs(one.values[0]) < 1
    pairs += [(PLAIN[0], PLAIN[0])] * (not (one.units and other.units) and not is_share)
    is_fine = all(0 < q.step < min(0.1, _LAST_DIGITS * abs(q.values[0])) for q in (one, other))
    for (a, b), x, y in product(pairs, one.values, other.values):
        apart, size = abs(x * a.size - y * b.size + (a.zero - b.zero)), max(abs(x * a.size), abs(y * b.size))
        rounding = min(max(one.step * a.size, other.step * b.size) / 2, _MOST_ROUNDING * size)
        if a.dimension == b.dimension and apart <= rounding + size * (_LAST_DIGITS if is_fine else 1e-9):
            return True
    return False


def is_given(one: Quantity, asked: Sequence[Quantity]) -> bool:
    """By the question. In other units it is a result, since the question may ask to convert it."""
    return any(are_equal(one, own) and one.values == own.values for own in asked)


def _is_pure(one: Quantity) -> bool:
    return not all(unit.dimension for unit in one.units or PLAIN)


def _alike(one: Quantity, other: Quantity) -> bool:
    """Whether they measure the same dimension, count the same thing, or are bare numbers after one word."""
    if one.units or other.units:
        own, theirs = (q.units or PLAIN * (not q.noun and abs(q.values[0]) < 1) for q in (one, other))
        return any(a.dimension == b.dimension for a, b in product(own, theirs))
    return bool(one.noun and one.noun == other.noun) or bool(
        one.before and one.before[-1:] == other.before[-1:]
    )


def _has_its_number(one: Quantity, other: Quantity) -> bool:
    """Under another unit, or of another thing."""
    return not set(one.values).isdisjoint(other.values) and all(q.units or q.noun for q in (one, other))


def _is_swapped(one: Quantity, other: Quantity, fit: int, reference: Sequence[Quantity]) -> bool:
    """Whether a quantity of the reference has the words of another, more than its own."""
    own = max(_shared_words(one, r) for r in reference if are_equal(one, r))
    return _shared_words(one, other) > max(own, fit)


def _shared_words(one: Quantity, other: Quantity) -> int:
    return len({*one.before[-3:], *one.after[:3]} & {*other.before[-3:], *other.after[:3]})
