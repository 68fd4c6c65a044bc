"""Graded answers to the same question, which a prompt can show before the answer to grade."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..data.answers import Answer
from ..data.scale import Scale
from ..signals.hashes import question_hash
from ..signals.words import words

Exemplar = tuple[str, str]
"""An answer's text, and the name of its level."""
Exemplars = dict[int, tuple[Exemplar, ...]]
"""By `question_hash`."""


def choose_exemplars(
    train: Sequence[Answer], scale: Scale, count: int, random: np.random.Generator
) -> Exemplars:
    """For each question, one answer of each level from the best down, then a second of each, and so on."""
    ranked: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
    seen: dict[tuple[int, int], int] = defaultdict(int)
    for row in random.permutation(len(train)) if count else ():
        answer = train[row]
        question, level = question_hash(answer), scale.level(answer)
        seen[question, level] += 1
        ranked[question].append((seen[question, level], -level, answer.student_answer))
    return {
        question: tuple((text, scale.names[-rank]) for _, rank, text in sorted(candidates)[:count])
        for question, candidates in ranked.items()
    }


def shown_with(answer: Answer, exemplars: Exemplars) -> list[Exemplar]:
    """Never the answer itself, nor a copy of it."""
    if not exemplars:
        return []
    own = words(answer.student_answer)
    return [one for one in exemplars.get(question_hash(answer), ()) if words(one[0]) != own]
