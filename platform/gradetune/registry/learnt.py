"""What a registered version has learnt."""

from typing import Any

from ..signals.questions import QuestionIndex
from .evidence import Evidence
from .models import located, uri_of


def learnt_by(version: Any, evidence: Evidence | None = None) -> QuestionIndex:
    """It has seen the answers that the version was trained or chosen on. Raises `NoEvidence`."""
    evidence = evidence or Evidence.of_version(version)
    # Evidence of format 1 has no questions, but its grader and its test answers have.
    own = (
        evidence.questions or QuestionIndex.load(located(uri_of(version.name, version.version))[0]).questions
    )
    return QuestionIndex([*evidence.test, *own], evidence.seen, salt=evidence.salt)
