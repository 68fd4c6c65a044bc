"""All the text signals of an answer, computed the same way for training and for grading."""

from dataclasses import dataclass
from typing import Any

from ..data.answers import Answer
from .concepts import ConceptMatcher, Match
from .tagger import Tagger, Tagging

SIGNAL_COLUMNS = {
    "similarity": "double",
    "diff_tag": "string",
    "coverage": "double",
    "negation_consistency": "double",
}
"""With their types, as both Arrow and MLflow name them."""


@dataclass(frozen=True)
class Signals:
    tagging: Tagging
    match: Match

    def columns(self) -> dict[str, Any]:
        """The columns that `tag` and `grade` add."""
        return {
            "similarity": round(self.tagging.similarity, 6),
            "diff_tag": self.tagging.tag,
            "coverage": round(self.match.coverage, 6),
            "negation_consistency": round(self.match.consistency, 6),
        }


def read_signals(answer: Answer, tagger: Tagger, matcher: ConceptMatcher) -> Signals:
    tagging = tagger.of(answer)
    return Signals(
        tagging, matcher.match(tagging.reference, answer.student_answer, answer.question, answer.language)
    )
