"""Units as students type them. Pint knows their sizes, and is only ever asked for one name at a time."""

import re
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

from rapidfuzz.distance import OSA

_DEFINED = (
    *("dollar = [dollars]", "euro = [euros]", "sterling = [sterling]", "cent = dollar / 100"),
    *("penny = sterling / 100 = _ = pence", "kph = km / hour = _ = kmh = kmph", "bps = bit / second"),
    *("dioptre = 1 / meter = _ = diopter", "bpm = 1 / minute", "@alias year = yrs"),
    "@alias gram = gramm = gramme = gramo = grama = gm",
    "@alias kilogram = kilo",
    "@alias meter = mètre = metro = metern",
    "@alias centimeter = zentimeter = zentimetern = centímetro",
    "@alias millimeter = milímetro",
    "@alias kilometer = kilómetro = quilômetro",
    "@alias liter = litro = litern",
    "@alias second = sekunde = sekunden = seconde = segundo",
    "@alias minute = minuten = minuto",
    "@alias hour = stunde = stunden = heure = hora",
    "@alias percent = prozent = pourcent",
)
_SIGNS = {"$": "dollar", "€": "euro", "£": "sterling", "%": "percent", "℃": "degC", "°C": "degC", "℉": "degF"}
_SCALES = {"degC": "c celsius centigrade", "degF": "f fahrenheit", "kelvin": "k kelvin"}
_DEGREES = re.compile(r"(?:[°º˚]|(?:degrees?|degs?|grad|degrés?|grados?|graus?)\b)(?: ?([^\W\d_]+))?", re.I)
_OFTEN_MISSPELT = (
    *("meters", "kilometers", "centimeters", "millimeters", "kilograms", "milligrams", "newtons"),
    *("joules", "liters", "milliliters", "seconds", "minutes", "amperes", "percent", "celsius", "fahrenheit"),
)
_FACTOR = re.compile(
    r"(?:(?P<before>square|sq\.?|cubic) )?(?P<name>per ?cent\b|°C|[^\W\d_²³¹]+|[$€£%℃℉])"
    r"(?:\^?(?P<power>(?<=\^)[-−]?\d|[-−]?[123](?![\d.,]\d)|⁻?[¹²³])| (?P<after>squared|cubed))?(?![\w'’])",
    re.IGNORECASE,
)
_BETWEEN = re.compile(
    r"(?P<per> ?/ ?\(?| (?:per|an?|each|every|pro|par|por) )|(?P<times> ?[·⋅*] ?|(?=°))|[ -]", re.IGNORECASE
)
_RATE = re.compile(
    r"(?: (?!and |or )[^\W\d_]+){0,3}? (?:per |(?:an?|each|every) (?=sec|min|hour|day|week|month|year))| ?/ ?"
)
_WRITTEN = str.maketrans("⁻−¹²³", "--123")
_POWERS = {"square": 2, "sq": 2, "sq.": 2, "squared": 2, "cubic": 3, "cubed": 3}
_WORDS = re.compile(
    "a|am|an|are|as|at|in|is|it|no|of|on|or|so|to|us|und|um|im|de|en|et|la|le|du|da|cycles?|turns?|points?|counts?"
)
"""Pint would read `at` as an atmosphere, and `as` as an attosecond."""
_MOST_FACTORS, _LONGEST_NAME = 4, 30


class Unit(NamedTuple):
    """A number of these is `number * size + zero` base units."""

    dimension: tuple[tuple[str, float], ...]
    size: float
    zero: float = 0.0


PLAIN = (Unit((), 1.0),)


def read_unit(text: str, start: int, loosely: bool) -> tuple[tuple[Unit, ...], int]:
    """Each way to read the unit at `start`, and where it ends. `loosely`, `v` may also be `V`.

    >>> read_unit("km/h or so", 0, False)[0][0].size, read_unit("of them", 0, False)
    (0.2777777777777778, ((), 0))
    """
    if degrees := _DEGREES.match(text, start):
        for scale, names in _SCALES.items():
            if any(_spells((degrees[1] or "").lower(), name) for name in names.split()):
                return _named(scale, False), degrees.end()
        angle_or_heat = (unit for name in ("degree", *_SCALES) for unit in _named(name, False))
        return tuple(angle_or_heat), degrees.start(1) if degrees[1] else degrees.end()
    factors: list[tuple[tuple[Unit, ...], int]] = []
    end, at, sign, is_spaced = start, start, 1, False
    while len(factors) < _MOST_FACTORS and (factor := _FACTOR.match(text, at)):
        name = factor["name"].replace(" ", "")
        is_inch = name == "in" and not text[factor.end() : factor.end() + 2].strip(" .,;)")
        is_word = (
            _WORDS.fullmatch(name) and not is_inch and (name != "a" or text[factor.end() :][:2].strip(" ."))
        )
        # After a space only the usual second halves count, or any short word could pass for a unit.
        is_half = re.fullmatch(r"[msh]|kg|mol|K|hours?|met(er|re)s?|seconds?", name)
        if is_word or (is_spaced and not is_half) or not (units := _named(_SIGNS.get(name, name), loosely)):
            break
        worded = _POWERS.get((factor["before"] or factor["after"] or "").lower(), 1)
        factors.append((units, sign * int((factor["power"] or str(worded)).translate(_WRITTEN))))
        if not (between := _BETWEEN.match(text, end := factor.end())):
            break
        at, sign, is_spaced = between.end(), -1 if between["per"] else sign, not between.lastgroup
    if len(factors) == 1 and factors[0][1] == 1:
        return factors[0][0], end
    powers, readings = [power for _, power in factors], product(*(units for units, _ in factors))
    return tuple(_product(own, powers) for own in readings if own), end


def read_rate(text: str, start: int, units: tuple[Unit, ...]) -> tuple[Unit, ...]:
    """The units over the one that follows a few words later, as in "5 litres of blood per minute"."""
    rate = _RATE.match(text, start)
    below = read_unit(text, rate.end(), False)[0] if rate else ()
    return tuple(_product(pair, [1, -1]) for pair in product(units or PLAIN, below))


def _product(units: tuple[Unit, ...], powers: list[int]) -> Unit:
    dimension, size = dict[str, float](), 1.0
    for unit, power in zip(units, powers, strict=True):
        size *= unit.size**power
        for name, own in unit.dimension:
            dimension[name] = dimension.get(name, 0) + own * power
    return Unit(tuple(sorted(part for part in dimension.items() if part[1])), size)


def _spells(typed: str, word: str) -> bool:
    return typed == word or (len(word) > 5 and OSA.distance(typed, word) <= 1 + (len(word) > 8))


@lru_cache(maxsize=4096)
def _named(name: str, loosely: bool) -> tuple[Unit, ...]:
    if len(name) > _LONGEST_NAME:
        return ()
    if name in ("C", "F", "c", "f"):  # the degree sign is hard to type
        return (*_exactly(f"deg{name.upper()}"), *_exactly(name.upper()))
    found = _exactly(name) + _exactly("sterling") * (name.lower() in ("pound", "pounds"))
    if not found or (loosely and name.islower()):
        low = name.lower()
        cases = (
            low,
            low.upper(),
            low[:2].upper() + low[2:],
            *(low[:n] + low[n:].capitalize() for n in (0, 1, 2, -1)),
        )
        found += tuple(unit for case in cases for unit in _exactly(case))
    meant = (word for word in _OFTEN_MISSPELT if _spells(name.lower(), word))
    return tuple(dict.fromkeys(found or (unit for word in meant for unit in _exactly(word))))


def _exactly(name: str) -> tuple[Unit, ...]:
    from pint import PintError

    registry = _registry()
    try:
        unit = registry.Unit(registry.UnitsContainer({registry.get_name(name): 1}))
        zero, one = (registry.Quantity(number, unit).to_root_units() for number in (0.0, 1.0))
    except (PintError, KeyError, ValueError):
        return ()
    # By root units, not by dimensions: to Pint an angle, a bit and a percentage have none.
    dimension = tuple(sorted(one.unit_items()))
    return (Unit(dimension, float(one.magnitude - zero.magnitude), float(zero.magnitude)),)


@cache
def _registry() -> Any:
    from pint import UnitRegistry

    registry: Any = UnitRegistry(on_redefinition="ignore")
    for name in ("kilogram", "centimeter", "millimeter", "kilometer"):
        registry.get_name(name)  # a unit with a prefix can have an alias once it has been looked up
    registry.load_definitions(list(_DEFINED))
    return registry
