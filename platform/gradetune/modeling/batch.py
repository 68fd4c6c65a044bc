"""Answers with their signals and a frozen model's encoding, computed once for all members and the flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..signals.reading import Signals

Array = NDArray[np.floating]


class Encoding(NamedTuple):
    """What a frozen encoder makes of each answer. Without an encoder, states and logits have no columns."""

    states: Array
    logits: Array
    """Of its own head."""
    cut: NDArray[np.bool_]

    @classmethod
    def none(cls, answers: int) -> Self:
        empty = np.zeros((answers, 0), np.float32)
        return cls(empty, empty, np.zeros(answers, bool))

    @classmethod
    def joined(cls, parts: Sequence["Encoding"]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def outputs(self) -> Array:
        """The states, and then the logits."""
        return np.hstack([self.states, self.logits])

    def rows(self, rows: slice | list[int]) -> "Encoding":
        return Encoding(self.states[rows], self.logits[rows], self.cut[rows])


@dataclass(frozen=True)
class Batch:
    """In training, the encoding may cover only the first answers, for lack of time."""

    answers: Sequence[Answer]
    signals: Sequence[Signals]
    encoding: Encoding

    @property
    def encoded(self) -> int:
        return len(self.encoding.cut)

    @property
    def has_references(self) -> bool:
        """Where top-graded answers stand in for them, a new question has nothing to be compared with."""
        return all(answer.reference_answer for answer in self.answers)

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(self.answers[rows], self.signals[rows], self.encoding.rows(rows))

    def only(self, places: list[int]) -> "Batch":
        """Of those that are encoded."""
        answers, signals = [self.answers[n] for n in places], [self.signals[n] for n in places]
        return Batch(answers, signals, self.encoding.rows(places))

    def __add__(self, more: "Batch") -> "Batch":
        encoding = Encoding.joined([self.encoding, more.encoding])
        return Batch([*self.answers, *more.answers], [*self.signals, *more.signals], encoding)
