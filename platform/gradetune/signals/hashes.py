"""The hashes of questions and of answers that graders and evidence store."""

import hashlib
import json
from collections.abc import Hashable, Sequence
from functools import lru_cache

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
    """Of the three texts, or of the answer's under those of `question`."""
    own = question or answer
    asked = own.question or ("" if own.reference_answer else own.question_id)
    texts = (asked, own.reference_answer, answer.student_answer)
    return hashlib.sha256(json.dumps([normalise(text).split() for text in texts]).encode()).hexdigest()[:16]


def salted(row: str, salt: str) -> str:
    """A `row_hash` as evidence holds it. That of format 1 has no salt."""
    return hashlib.sha256(f"{salt} {row}".encode()).hexdigest()[:16] if salt else row


@lru_cache(maxsize=1 << 16)
def term_hash(term: Hashable) -> str:
    """Of a word or a token. A grader counts students' words without holding them."""
    return hashlib.blake2b(str(term).encode(errors="replace"), digest_size=6).hexdigest()
