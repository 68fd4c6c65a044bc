"""The settings that follow from the data itself."""

from collections.abc import Sequence
from typing import Any

from ..config.signals import TaggerConfig
from .answers import ENGLISH, Answer
from .language import commonest_first


def settings_from(answers: Sequence[Answer], tagger: TaggerConfig) -> dict[str, Any]:
    """Nothing for English answers with references and no rubrics."""
    found: dict[str, Any] = {}
    if (languages := commonest_first(answer.language for answer in answers)) not in ((ENGLISH,), ()):
        found["tagger.languages"] = list(languages)
    if not all(answer.reference_answer for answer in answers):
        found["tagger.reference"] = "top_graded" if tagger.quotes else "shared_words"
    if any(answer.rubric for answer in answers):
        found["prompt.rubric"] = True
    return found
