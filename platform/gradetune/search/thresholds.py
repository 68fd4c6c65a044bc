"""Ordered thresholds that follow the data.

The paper's thresholds give most answers the last tag. So the search draws the share of training answers
that each tag gets, evenly over all possible shares, and takes the thresholds that give those shares.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..config.schema import TaggerConfig
from ..data.answers import Answer
from ..signals.tagger import Tagger

_GRID = 10_000
"""Thresholds have four decimals."""


class Similarities:
    def __init__(self, train: Sequence[Answer]) -> None:
        self._train = train
        self._known: dict[tuple[str, str], NDArray[np.float64]] = {}

    def thresholds(self, draws: Sequence[float], config: TaggerConfig) -> list[float]:
        """Any numbers in 0..1 give valid thresholds: falling strictly, from at most 1 to above 0."""
        count = len(draws)
        # Stick-breaking, with the powers that make all ways to share out the answers equally likely.
        below = np.cumprod((1 - np.array(draws)) ** (1 / np.arange(count, 0, -1)))
        steps = np.floor(np.quantile(self._of(config), below) * _GRID).astype(int).tolist()
        for place in reversed(range(count)):
            steps[place] = max(steps[place], steps[place + 1] + 1 if place + 1 < count else 1)
        return [min(step, _GRID - place) / _GRID for place, step in enumerate(steps)]

    def draws(self, thresholds: Sequence[float], config: TaggerConfig) -> list[float]:
        """The draws that share out the training answers as these thresholds do."""
        below = np.array([1.0, *((self._of(config) < threshold).mean() for threshold in thresholds)])
        kept = below[1:] / np.maximum(below[:-1], 1e-12)
        return (1 - kept ** np.arange(len(thresholds), 0, -1)).tolist()

    def _of(self, config: TaggerConfig) -> NDArray[np.float64]:
        key = config.similarity, config.reference
        if key not in self._known:
            tagger = Tagger(config)
            self._known[key] = np.array(
                [tagger.tag(a.references, a.student_answer).similarity for a in self._train]
            )
        return self._known[key]
