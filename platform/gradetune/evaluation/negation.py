"""Turning a statement into its denial."""

import re

from ..data.answers import ENGLISH
from ..signals.languages import language
from .wording import wordings

_IRREGULAR = {"can't": "can", "cannot": "can", "won't": "will", "shan't": "shall", "never": "always"}
_CUE = re.compile(r"\s*\bnot\b(?!\s+only\b)|\b(?:cannot|never|\w+n['’]t)\b|\bno(?=\s+\w)", re.IGNORECASE)
_AUXILIARY = re.compile(r"\b(?:is|are|was|were|will|would|should|could|must|does|did)\b(?!['’]|\s+not\b)")


def negate(text: str, code: str = ENGLISH) -> str | None:
    """A statement with its first negation taken out, or else with one put in. None if it has no rules.

    >>> [negate(text) for text in ("Ice is less dense.", "It doesn't melt.", "Heat causes it.")]
    ['Ice is not less dense.', 'It does melt.', 'It is not true that heat causes it.']
    """
    if code == ENGLISH:
        return _in_english(text)
    rules, own = language(code), wordings(code)
    if "negation" not in own:
        return None
    negated, count = re.subn(own["negation"][0], own["negation"][1], text, count=1)
    if count and not rules.has_cue(rules.words(text)):
        return negated
    return str(own["negated_reference"][0].format(text=text.strip().rstrip(".。")))


def _in_english(text: str) -> str:
    reply = re.match(r"(yes|no)\b\s*([.,;:!]\s*|$)", text.strip(), re.IGNORECASE)
    if reply:
        rest = text.strip()[reply.end() :]
        return ("No" if reply[1].lower() == "yes" else "Yes") + reply[2] + (rest and _in_english(rest))
    if cue := _CUE.search(text):
        word = cue[0].strip().lower().replace("’", "'")
        affirmed = {"not": "", "no": "some", **_IRREGULAR}.get(word, cue[0][:-3])
        return (text[: cue.start()] + affirmed + text[cue.end() :]).strip()
    if verb := _AUXILIARY.search(text):
        return f"{text[: verb.end()]} not{text[verb.end() :]}"
    return f"It is not true that {uncapitalised(text)}"


def uncapitalised(text: str) -> str:
    return text[0].lower() + text[1:] if text[1:2].islower() else text
