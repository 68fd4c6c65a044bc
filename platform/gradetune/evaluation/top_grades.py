"""The top grade of each question, which need not be the top of the scale."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..data.scale import Scale

_FEWEST_ANSWERS = 5


def top_levels(answers: Sequence[Answer], scale: Scale) -> NDArray[np.intp]:
    """For each answer, the level that full marks on its question have.

    Questions may be worth different points without saying so in `max_grade`. If most never got the top of
    the scale, that is taken to be the cause, and a question's top is the best grade that it did get.
    """
    top, levels = len(scale) - 1, defaultdict[str, list[int]](list)
    for answer in answers if scale.numeric and not scale.relative else ():
        if answer.grade is not None:
            levels[answer.question_key].append(scale.level(answer))
    best = {key: max(own) for key, own in levels.items() if len(own) >= _FEWEST_ANSWERS and max(own)}
    if 2 * sum(level == top for level in best.values()) > len(best):
        best = {}
    return np.array([best.get(answer.question_key, top) for answer in answers], dtype=np.intp)
