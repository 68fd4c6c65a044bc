"""What the detectors read of an answer's text. A change here needs a new grader format."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from math import log1p

import numpy as np

from ..data.answers import Answer
from ..signals.lexicon import CUES, FUNCTION_WORDS, stem
from ..signals.words import PAUSES, words, words_and_pauses
from .stack import Array

_BUCKETS = 1024
_ALTERNATIVES = frozenset(("or", "else", "alternatively"))
_DOUBTS = frozenset(("either", "maybe", "perhaps", "possibly", "possibility", "might", "guess", "guesses"))


def measures(answer: Answer) -> list[float]:
    """Of its repetition, its word order, what it takes from the question, and its hedging."""
    own, wanted, asked = map(words, (answer.student_answer, " ".join(answer.references), answer.question))
    count, pairs, allowed = max(len(own), 1), set(pairwise(own)), set(wanted)
    content, of_reference, of_question = map(_content, (own, wanted, asked))
    earned, foreign = content & (of_reference - of_question), content - of_reference - of_question
    reference = words(answer.reference_answer)
    alternatives, doubts = (
        max(sum(word in cues for word in own) - sum(word in cues for word in reference), 0)
        for cues in (_ALTERNATIVES, _DOUBTS)
    )
    alternatives += max(answer.student_answer.count(" / ") - answer.reference_answer.count(" / "), 0)
    after_or = _content(own[own.index("or") :] if "or" in own else [])
    return [
        not own,
        len(set(own)) / count,
        sum(word in FUNCTION_WORDS for word in own) / count,
        sum(allowed.issuperset(pair) for pair in pairs - set(pairwise(wanted))) / count,
        len(pairs.intersection(pairwise(wanted))) / count,
        len(pairs.intersection(pairwise(asked))) / count,
        len(content & of_question) / max(len(of_question), 1),
        len(content & of_question) / max(len(content), 1),
        len(earned) / max(len(content), 1),
        not earned and len(content & of_question) > 2,
        log1p(len(earned)),
        log1p(len(foreign)),
        max(log1p(len(own)) - log1p(len(reference)), 0),
        min(alternatives, 1),
        min(doubts, 1),
        min(alternatives + doubts, 3),
        alternatives + doubts > 1,
        min(len(after_or & foreign), 3),
    ]


def hashed_terms(answers: Sequence[Answer]) -> Array:
    """[answers, buckets]: runs of function words, which show grammar; stems; and pairs of letters."""
    found = np.zeros((len(answers), 3, _BUCKETS), np.float32)
    for rows, answer in zip(found, answers, strict=True):
        tokens, letters = (
            words_and_pauses(answer.student_answer),
            f" {' '.join(words(answer.student_answer))} ",
        )
        frame = ["^", *(t if t in FUNCTION_WORDS or t in CUES or t in PAUSES else "w" for t in tokens), "$"]
        families = (
            {" ".join(frame[start : start + n]) for n in (2, 3) for start in range(len(frame) - n + 1)},
            set(map(stem, tokens)),
            set(map("".join, pairwise(letters))),
        )
        for row, terms in zip(rows, families, strict=True):
            row[[zlib.crc32(term.encode()) % _BUCKETS for term in terms]] = max(len(terms), 1) ** -0.5
    return found.reshape(len(answers), 3 * _BUCKETS)


def _content(text: Sequence[str]) -> set[str]:
    return {stem(word) for word in text if word not in FUNCTION_WORDS}
