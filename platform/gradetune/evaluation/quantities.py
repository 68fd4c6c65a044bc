"""A reference with one of its quantities made wrong, or only put in other units."""

import random
import re

from ..data.answers import Answer
from ..signals.quantities import Quantity, in_digits, read_quantities
from ..signals.quantity_match import are_equal, is_essay, is_given
from ..signals.units import Unit, read_unit

_UNITS = (
    *("mm", "cm", "m", "km", "mg", "g", "kg", "mL", "L", "ms", "s", "minutes", "hours", "m/s", "km/h"),
    *("°C", "°F", "N", "kN", "J", "kJ", "W", "kW", "mV", "V", "mA", "A", "ohms", "Pa", "kPa", "Hz", "kHz"),
)
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?(?![\d,/e])")


def with_wrong_quantity(question: Answer, draw: random.Random) -> str | None:
    """Off by a power of ten or by a little, with the other sign, or under another unit."""
    if not (found := _result(question, draw)):
        return None
    one, value, rest = found
    wrong = [
        f"{own:g}{rest}" for own in (value * 10, value / 10, -value, value + max(one.step, abs(value) / 5))
    ]
    wrong += [f"{value:g} {unit}" for unit in draw.sample(_UNITS, 3) if one.units]
    own = [text for text in wrong if not any(are_equal(q, one) for q in read_quantities(text))]
    return _replaced(question, one, draw.choice(own)) if own else None


def with_converted_quantity(question: Answer, draw: random.Random) -> str | None:
    if not (found := _result(question, draw)) or len(found[0].units) != 1:
        return None
    one, value, _ = found
    [unit], others = one.units, {name: read_unit(name, 0, False)[0][0] for name in _UNITS}

    def converted(to: Unit) -> float:
        return (value * unit.size + unit.zero - to.zero) / to.size

    own = [
        f"{converted(to):.5g} {name}"
        for name, to in others.items()
        if to.dimension == unit.dimension and to != unit and 0.001 <= abs(converted(to)) < 100_000
    ]
    return _replaced(question, one, draw.choice(own)) if own else None


def _result(question: Answer, draw: random.Random) -> tuple[Quantity, float, str] | None:
    """One that the question does not give, with its number and what follows that.

    It has a unit or is the only one, since a number in a sentence may be of no weight to the grade.
    """
    asked, own = (
        read_quantities(text, question.language) for text in (question.question, question.reference_answer)
    )
    results = [
        (one, one.values[0], one.text[plain.end() :])
        for one in own
        if (one.units or (len(own) == 1 and not one.noun)) and not one.is_example
        if (plain := _PLAIN.match(one.text)) and float(plain[0]) == one.values[0]
        if not is_given(one, asked)
    ]
    return draw.choice(results) if results and not is_essay(question) else None


def _replaced(question: Answer, one: Quantity, text: str) -> str:
    reference = in_digits(question.reference_answer, question.language)
    return re.sub(rf"(?<![\w.-]){re.escape(one.text)}(?!\w|\.\d)", lambda _: text, reference)
