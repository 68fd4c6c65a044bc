"""What a setting changes: the paired difference from its control, with an interval over questions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..data.splits import unit_hash
from ..records import FrozenModel
from .bootstrap import FEWEST_QUESTIONS, interval, resample
from .metrics import Floats

Questions = Literal["known", "new"]
KINDS: tuple[Questions, Questions] = "known", "new"
WHOLE = "all"
"""In place of a setting's key, where all of a head's settings are compared at once."""
_MOST_UNITS = 200


class Difference(FrozenModel):
    difference: float
    low: float
    high: float


class Effect(FrozenModel):
    member: str
    """What it was measured on. An effect on a head is not an effect on a network."""
    model: str = ""
    setting: str
    value: Any
    against: Any
    control: str = ""
    """`against`, in words."""
    questions: Questions
    log_loss: Difference
    accuracy: Difference


class Units(NamedTuple):
    """What is resampled: questions, or where those are too few, answers. Too many are dealt into blocks."""

    numbers: NDArray[np.intp]
    is_new: NDArray[np.bool_]
    are_questions: bool
    kinds: Sequence[Questions]
    """Those that they can tell of."""

    @classmethod
    def of(cls, answers: Sequence[Answer], is_new: Sequence[bool]) -> Self:
        are_questions = len({answer.question_key for answer in answers}) >= FEWEST_QUESTIONS
        keys = [(a.question_key, "" if are_questions else a.wording) for a in answers]
        places = {key: n for n, key in enumerate(sorted(set(keys), key=lambda key: unit_hash("unit", *key)))}
        return cls(
            np.array([places[key] % _MOST_UNITS for key in keys]),
            np.array(is_new, bool),
            are_questions,
            KINDS[: 1 + are_questions],
        )

    def tally(self, losses: Floats, right: NDArray[np.bool_]) -> Floats:
        """[units, known and new, the sums of: log loss, right grades, answers]"""
        sums = np.zeros((self.numbers.max() + 1, 2, 3))
        np.add.at(
            sums,
            (self.numbers, self.is_new.astype(int)),
            np.column_stack([losses, right, np.ones(len(right))]),
        )
        return sums

    def effects(
        self, tally: Floats, other: Floats, about: Mapping[str, Any], luck: Floats | None = None
    ) -> Iterator[Effect]:
        """One for each kind of question that has an interval, which is widened to allow for `luck`.

        The tallies may have a leading axis of repeats on other seeds. A seed's luck is common to all
        questions, so no resample shows it: the repeats' spread is added.
        """
        gaps = (tally - other).reshape(-1, *tally.shape[-3:])
        for kind, name in enumerate(self.kinds):
            sizes = tally.reshape(gaps.shape)[0, :, kind, 2]
            sums = np.column_stack([gaps[:, :, kind, :2].mean(0), sizes])[sizes > 0]
            if len(sums) < FEWEST_QUESTIONS:
                continue
            drawn, means, found = resample(sums), gaps[:, :, kind, :2].sum(1) / sizes.sum(), []
            for column, repeats in enumerate(means.T):
                mean, shift = repeats.mean(), 0.0 if luck is None else luck[kind, column]
                of_seeds = 2 * repeats.std() / np.sqrt(max(len(repeats) - 1, 1))
                ends = np.array(interval(drawn[:, column] / drawn[:, 2], sums[:, 2]))
                below, above = np.hypot(ends - mean, of_seeds) + np.maximum([shift, -shift], 0)
                found.append(Difference(difference=mean, low=mean - below, high=mean + above))
            yield Effect(questions=name, log_loss=found[0], accuracy=found[1], **about)


def luck_of_the_best(objectives: Floats, tallies: Floats) -> Floats:
    """How far the winner's scores are flattered by its having won: [known and new, log loss and accuracy].

    `objectives` are [rivals, units], least best, and `tallies` each rival's `Units.tally`. The choice is
    made again on each resample, and its lead there is compared with its lead on the units as they are.
    """
    counts = resample(np.eye(objectives.shape[1]))
    leads = tallies[..., :2] - tallies[..., :2].mean(0)
    won = leads[(counts @ objectives.T).argmin(1)]
    return np.einsum("ru,rukm->km", counts - 1, won) / len(counts) / tallies[0, :, :, 2:].sum(0).clip(min=1)
