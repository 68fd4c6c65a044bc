"""The hashes of questions and of answers that graders and evidence store."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from .words import normalise


def question_hash(answer: Answer) -> int:
    """Of its wording and reference, and of its id if it has no reference. Stored members hold these."""
    if answer.known_as is not None:
        return answer.known_as
    texts = [" ".join(normalise(text).split()) for text in (answer.question, answer.reference_answer)]
    texts += [answer.question_id] * (bool(answer.question_id) and not answer.reference_answer)
    return int.from_bytes(hashlib.sha256("\x1f".join(texts).encode(errors="replace")).digest()[:8])


def question_hashes(answers: Sequence[Answer]) -> NDArray[np.uint64]:
    return np.array([question_hash(answer) for answer in answers], dtype=np.uint64)


def row_hash(answer: Answer, question: Answer | None = None) -> str:
    """Of the three texts, or of the answer's under those of `question`. Stored evidence holds these."""
    own = question or answer
    asked = own.question or ("" if own.reference_answer else own.question_id)
    texts = (asked, own.reference_answer, answer.student_answer)
    return hashlib.sha256(json.dumps([normalise(text).split() for text in texts]).encode()).hexdigest()[:16]
