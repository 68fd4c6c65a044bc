"""The quantities in a text: numbers with their signs and units, in digits or in words."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from ..data.answers import ENGLISH
from .languages import language
from .units import Unit, read_rate, read_unit

_WITH_NUMBER_WORDS = (ENGLISH, "de", "fr", "es", "pt", "it", "nl")
_NO_NUMBER = re.compile(
    r"(\b(?:seconds?|secondes?|segundos?|(?:the|this|that|each|no|any|other|which|every|only) one"
    r"|one of|ones|hundreds|thousands|[mb]illions"
    r"|eine?[mnrs]?|une?|un[oa]|uma?)\b)",
    re.IGNORECASE,
)
"""Words that the library would take for numbers."""
_PARTS = {"half": 2, "third": 3, "3rd": 3, "quarter": 4, "fourth": 4, "4th": 4, "fifth": 5, "tenth": 10}
_PARTS |= {"5th": 5, "10th": 10}
_PART = re.compile(
    rf"\b(?:(?:(?P<whole>\d+) and )?(?P<count>an?|\d)[ -](?P<part>{'|'.join(_PARTS)})s?|half(?!-| li[fv]e))\b"
    r"(?: (?:of )?an?(?= ))?",
    re.IGNORECASE,
)
_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9}
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%°-])(?<![\d)] )[-−–](?=[$€£]?[\d.,])|(?<=[=<>] )[-−–] "
    r"|(?<![\d)] )\b(?:minus|negative|moins|menos?) )?(?P<money>[$€£] ?)?"
    r"(?<![^\W\d_])(?<![^\W\d_]{2}-)(?<![\d_^])(?<!\d[.,])"
    r"(?:(?:(?P<whole>\d{1,9}) )?(?P<above>\d{1,9})(?: ?[/⁄] ?| in | out of )"
    r"(?P<below>[1-9]\d{0,8})(?![.,]?\d)"
    r"|(?P<digits>\d{1,3}(?:[ \u202f]\d{3})+(?![.,]?\d)|\d{1,20}(?:[.,]\d{1,20}){0,4}|\.\d{1,20})"
    r"(?:(?:e| ?[x×*·] ?10(?:\^|\*\*|(?=[⁻⁰¹²³⁴-⁹])))(?P<power>[-−+⁻]?[\d⁰¹²³⁴-⁹]{1,2}))?)"
    rf"(?!\d|(?:st|nd|rd|th)\b)(?: ?(?P<scale>{'|'.join(_SCALES)})\b)?",
    re.IGNORECASE,
)
_RELATIONS = {
    "=": "=",
    "≠": "≠|!=",
    "≥": "≥|>=|at least|no less than",
    "≤": "≤|<=|at most|no more than",
    ">": "(?<![-=])>|(?:more|greater|larger|higher|bigger|heavier|longer) than|over|above",
    "<": "<|(?:less|fewer|smaller|lower|lighter|shorter) than|under|below",
}
_RELATION = re.compile(rf"(?:{'|'.join(f'({words})' for words in _RELATIONS.values())}) ?$", re.IGNORECASE)
_BELOW_ZERO = re.compile(r" ?(?:below (?:0|freezing|sea level)|BCE?)\b", re.IGNORECASE)
_RANGE = re.compile(" ?[-–] ?| to ")
_LIST_MARK = re.compile(r"(?m)^[ \t]*\d\d?[.):](?=\s*[^\W\d])")
_IN_A_LIST = re.compile(r"\d,\d(?:,\d\b)*,? ?(?:and|or|&) \d\b|\d,\d,")
"""As "1,2 and 3", which has no decimal comma."""
_CLAUSE_END = re.compile(r"[.;!?,]\s|\n|\b(?:and|but|while)\b")
_EXAMPLE = re.compile(
    r"\b(?:e\.? ?g\b|for example|for instance|such as|z\. ?b\b)(?:(?![a-z]{2}[.;!?]\s).)*$", re.I
)
_FEW_WORDS = 8
_NEAR, _MOST = 60, 200
"""So many characters on either side are its context, and so many of a text's quantities are read."""


@dataclass(frozen=True)
class Quantity:
    text: str
    """As it was written, with any number words as digits."""
    values: tuple[float, ...]
    """`1,234` has two, since its comma may be a decimal one."""
    step: float
    """The worth of its last digit."""
    units: tuple[Unit, ...] = ()
    """Each way to read its unit."""
    without_rate: tuple[Unit, ...] = ()
    """Where words such as "per minute" stand apart from it, an answer may leave them out."""
    noun: str = ""
    """Without a unit, the stem of what it counts."""
    relation: str = ""
    before: tuple[str, ...] = ()
    """The stems of the content words that lead up to it in its clause."""
    after: tuple[str, ...] = ()
    is_working: bool = False
    """It has no unit, and is followed by an equals sign and a number."""
    is_example: bool = False
    span: tuple[int, int] = (0, 0)
    """Of `text`, within the text `in_digits`."""


def in_digits(text: str, code: str) -> str:
    """
    >>> in_digits("Twenty-one and a half metres per second", "en")
    '21 1/2 metres per second'
    """
    from text_to_num import alpha2digit

    text = re.sub("[¼-¾⅐-⅞]", lambda one: f" {unicodedata.normalize('NFKC', one[0])}", text)
    text = text.encode(errors="replace").decode().replace("\N{NO-BREAK SPACE}", " ").replace("mm Hg", "mmHg")
    if code in _WITH_NUMBER_WORDS:
        # After digits, or after "a", a word such as "million" is no number of its own.
        text = re.sub(rf"\ba(?= (?:{'|'.join(_SCALES)})\b)", "one", text)
        parts = re.split(rf"(\d (?:{'|'.join(_SCALES)})\b)", text)
        parts[::2] = (
            "".join(p if n % 2 else alpha2digit(p, code, 0) for n, p in enumerate(_NO_NUMBER.split(part)))
            for part in parts[::2]
        )
        text = "".join(parts)

    def fraction(part: re.Match[str]) -> str:
        count = part["count"] if (part["count"] or "").isdigit() else 1
        return f"{part['whole'] or ''} {count}/{_PARTS[(part['part'] or 'half').lower()]}".lstrip()

    return re.sub(" +", " ", _PART.sub(fraction, text))


@lru_cache(maxsize=2048)
def read_quantities(text: str, code: str = ENGLISH, loosely: bool = False) -> tuple[Quantity, ...]:
    """`loosely`, a unit in small letters may stand for one with capitals.

    >>> [one.values for one in read_quantities("minus two degrees, 3,5 kg and 1 m 20 cm")]
    [(-2.0,), (3.5,), (1.2,)]
    """
    found: list[Quantity] = []
    digits = in_digits(text, code)
    # In running text, "one" is seldom a count.
    is_prose = "1" not in text and len(text.split()) > _FEW_WORDS
    for one in _read(digits, code, loosely):
        if is_prose and one.text == "1":
            continue
        last = found[-1] if found else None
        if last and not last.units and _RANGE.fullmatch(digits[last.span[1] : one.span[0]]):
            found[-1] = replace(last, units=one.units, without_rate=one.without_rate, noun=one.noun)
        if last and one.span[0] - last.span[1] < 2 and (share := _share_of(one, last)):
            span = last.span[0], one.span[1]
            total = last.values[0] + math.copysign(share * one.values[0], last.values[0])
            found[-1] = replace(last, text=f"{last.text} {one.text}", values=(total,), step=0.0, span=span)
        elif len(found) < _MOST:
            found.append(one)
        else:
            break
    return tuple(found)


def _share_of(part: Quantity, whole: Quantity) -> float | None:
    """As of the minutes in "2 hours 30 minutes"."""
    if not (part.units and whole.units and part.units[0].dimension == whole.units[0].dimension):
        return None
    share = part.units[0].size / whole.units[0].size
    return share if share < 1 and 0 < share * part.values[0] < 1 else None


def _read(text: str, code: str, loosely: bool) -> Iterator[Quantity]:
    rules, marks = language(code), {mark.end() - 1 for mark in _LIST_MARK.finditer(text)}
    marks = marks if len(marks) > 1 else set()  # "8. Because ..." is an answer

    def stems(part: str) -> tuple[str, ...]:
        kept = (word for word in rules.words(part) if not (word in rules.function_words or word[0].isdigit()))
        return tuple(map(rules.stem, kept))

    done = 0
    for number in _NUMBER.finditer(text):
        is_list = _IN_A_LIST.match(text, number.start()) or _is_in_address(text, number)
        if number.start() < done or number.end() in marks or is_list or not (read := _values(number, code)):
            continue
        start = number.end() + (text[number.end() : number.end() + 1] in (" ", "-"))
        units, end = read_unit(text, start, loosely)
        end = done = end if units else number.end()
        units = units or (read_unit(number["money"], 0, False)[0] if number["money"] else ())
        rate = read_rate(text, end, units)
        if below := _BELOW_ZERO.match(text, end):
            end = done = below.end()
        lead = _CLAUSE_END.split(near := text[max(number.start() - _NEAR, 0) : number.start()])[-1]
        noun, relation = re.match(r"[^\W\d_]*", text[start : start + _NEAR]), _RELATION.search(lead)
        counted = "" if units or not noun or noun[0].lower() in rules.function_words else noun[0].lower()
        yield Quantity(
            text=text[number.start() : end].strip(),
            values=tuple(-value if number["sign"] or below else value for value in read[0]),
            step=read[1],
            units=rate or units,
            without_rate=units if rate else (),
            noun=rules.stem(counted),
            relation=[*_RELATIONS][relation.lastindex - 1] if relation and relation.lastindex else "",
            before=stems(lead),
            after=stems(re.split(r"\d", _CLAUSE_END.split(text[end : end + _NEAR])[0])[0]),
            is_working=not units and bool(re.match(r"\)? ?= ?[-−$€£]?\d", text[end : end + 6])),
            is_example=bool(_EXAMPLE.search(near)),
            span=(number.start(), end),
        )


def _is_in_address(text: str, number: re.Match[str]) -> bool:
    """As in `127.x.y.z/8`."""
    before, after = (
        text[max(number.start() - _NEAR, 0) : number.start()],
        text[number.start() : number.start() + _NEAR],
    )
    word = re.split(r"[^\w./]", before)[-1] + re.split(r"[^\w./]", after)[0]
    return word.rstrip(".").count(".") > 2


def _values(number: re.Match[str], code: str) -> tuple[list[float], float] | None:
    """Each way to read it, and the worth of its last digit. None for the likes of `1.2.3`."""
    scale = _SCALES.get((number["scale"] or "").lower(), 1.0)
    if number["below"]:
        return [(int(number["whole"] or 0) + int(number["above"]) / int(number["below"])) * scale], 0.0
    scale *= 10.0 ** int(unicodedata.normalize("NFKC", number["power"] or "0").replace("−", "-"))
    digits, readings = re.sub(r"\s", "", number["digits"]), list[str]()
    for thousands, decimal in (",.", ".,"):
        if re.fullmatch(rf"(\d*|[1-9]\d{{0,2}}(\{thousands}\d{{3}})+)(\{decimal}\d+)?", digits):
            readings.append(digits.replace(thousands, "").replace(decimal, "."))
    if not readings:
        return None
    if code != ENGLISH:
        readings.reverse()
    elif "," not in digits or digits.endswith("0"):
        del readings[1:]
    # 338,000 is rounded to thousands. 2,200 may well be exact.
    rounded = re.fullmatch(r"\d+[1-9](000+)", readings[0])
    places = len(rounded[1]) if rounded else -len(readings[0].partition(".")[2])
    return [float(one) * scale for one in readings], 10.0**places * scale
