"""The grades that people gave to the answers that a grader learnt, so that it never reverses one."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer, fingerprint
from ..data.scale import Scale
from ..evaluation.metrics import Labels
from ..modeling.arrays import StoredArrays
from ..signals.hashes import question_hash, question_hashes

_FEWEST_FOR_A_MAXIMUM = 10


@dataclass(frozen=True)
class LearntGrades(StoredArrays):
    """It holds salted hashes, and no text."""

    salt: NDArray[np.uint8]
    keys: NDArray[np.uint64]
    """Sorted. Each is of an answer's text, with its question and reference."""
    counts: NDArray[np.int32]
    """[keys, levels]"""
    questions: NDArray[np.uint64]
    best: NDArray[np.intp]
    """Each question's highest level so far, where that may be an unstated maximum. Else the scale's."""

    @classmethod
    def of(cls, answers: Sequence[Answer], scale: Scale) -> Self:
        salt = np.frombuffer(hashlib.sha256(fingerprint(answers).encode()).digest(), np.uint8)
        truth = Labels.of(answers, scale)
        # A score between two levels cannot be given back.
        levels, is_exact = (
            truth.levels,
            np.isclose(truth.values, np.array(scale.values)[truth.levels], atol=1e-4),
        )
        keys, rows = np.unique(_keys(answers, salt), return_inverse=True)
        questions, asked, sizes = np.unique(question_hashes(answers), return_inverse=True, return_counts=True)
        counts, best = np.zeros((len(keys), len(scale)), np.int32), np.zeros(len(questions), np.intp)
        np.add.at(counts, (rows, levels), is_exact)
        np.maximum.at(best, asked, levels)
        is_open = scale.numeric and not (scale.relative or scale.maximum)
        best[(sizes < _FEWEST_FOR_A_MAXIMUM) | (not is_open)] = len(scale) - 1
        return cls(salt, keys, counts, questions, best)

    def given_to(self, answers: Sequence[Answer]) -> NDArray[np.int32]:
        """[answers, levels]: how often people gave each grade to the very same answer."""
        keys = _keys(answers, self.salt)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.counts[places] * (self.keys[places] == keys)[:, None]

    def exceeds(self, answers: Sequence[Answer], levels: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Whether a grade is above any that its question has had, which may then be worth less."""
        hashes = question_hashes(answers)
        places = np.searchsorted(self.questions, hashes).clip(max=len(self.questions) - 1)
        is_open = np.array([answer.max_grade is None for answer in answers], bool)
        return is_open & (self.questions[places] == hashes) & (levels > self.best[places])


def _keys(answers: Sequence[Answer], salt: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Case counts, since `mW` is not `MW`."""
    texts = (ascii((question_hash(a), a.reference_answer.split(), a.student_answer.split())) for a in answers)
    digests = (hashlib.blake2b(text.encode(), digest_size=8, key=salt.tobytes()).digest() for text in texts)
    return np.array([*map(int.from_bytes, digests)], np.uint64)
