"""What the detectors read of an answer's text. A change here needs a new grader format."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from math import log1p

import numpy as np

from ..data.answers import ENGLISH, Answer
from ..signals.languages import Language, language
from ..signals.words import PAUSES
from .batch import Array

_BUCKETS = 1024


def measures(answer: Answer) -> list[float]:
    """Of its repetition, its word order, what it takes from the question, and its hedging."""
    rules = language(answer.language)
    own, wanted, asked = map(
        rules.words, (answer.student_answer, " ".join(answer.references), answer.question)
    )
    count, pairs, allowed = max(len(own), 1), set(pairwise(own)), set(wanted)
    content, of_reference, of_question = (_content(text, rules) for text in (own, wanted, asked))
    earned, foreign = content & (of_reference - of_question), content - of_reference - of_question
    reference = rules.words(answer.references[0])
    alternatives, doubts = (
        max(sum(word in cues for word in own) - sum(word in cues for word in reference), 0)
        for cues in (rules.alternatives, rules.doubts)
    )
    alternatives += max(answer.student_answer.count(" / ") - answer.references[0].count(" / "), 0)
    ors = {"or"} if rules.code == ENGLISH else rules.alternatives
    after_or = _content(own[next((n for n, word in enumerate(own) if word in ors), len(own)) :], rules)
    return [
        not own,
        len(set(own)) / count,
        sum(word in rules.function_words for word in own) / count,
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
        rules = language(answer.language)
        tokens = rules.tokens(answer.student_answer)
        letters = f" {' '.join(rules.words(answer.student_answer))} "
        kept = rules.function_words, rules.cues, PAUSES
        frame = ["^", *(token if any(token in own for own in kept) else "w" for token in tokens), "$"]
        families = (
            {" ".join(frame[start : start + n]) for n in (2, 3) for start in range(len(frame) - n + 1)},
            set(map(rules.stem, tokens)),
            set(map("".join, pairwise(letters))),
        )
        for row, terms in zip(rows, families, strict=True):
            row[[zlib.crc32(term.encode()) % _BUCKETS for term in terms]] = max(len(terms), 1) ** -0.5
    return found.reshape(len(answers), 3 * _BUCKETS)


def _content(text: Sequence[str], rules: Language) -> set[str]:
    return {rules.stem(word) for word in text if word not in rules.function_words}
