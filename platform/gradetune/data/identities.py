"""Telling a form's questions about who the student is from those of the quiz."""

import re
from collections.abc import Collection

_WHO = re.compile("(sur|user|nick)?name|id|e?mail|class|section|period|roll|matriculation|registration")
_AROUND = re.compile(
    "what|is|s|please|enter|write|type|here|below|your|student|candidate|full|first|middle|last|given|family"
    "|preferred|and|or|e|address|number|no|school|college|university"
)
_EMAIL = re.compile(r"[^\s@]+@[^\s@.]+\.[^\s@]+")


def asks_identity(question: str, answers: Collection[str]) -> bool:
    """
    >>> [asks_identity(text, []) for text in ("Name (last, first)", "Student no.", "Name the gas")]
    [True, True, False]
    """
    said = set(re.findall(r"[^\W\d_]+", question.casefold()))
    is_number = not said.isdisjoint(("student", "candidate")) and not said.isdisjoint(("number", "no"))
    rest = [word for word in said if not _AROUND.fullmatch(word)]
    if (rest or is_number) and all(map(_WHO.fullmatch, rest)):
        return True
    return 2 * sum(bool(_EMAIL.fullmatch(answer.strip())) for answer in answers) > len(answers)
