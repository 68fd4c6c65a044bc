"""What the graded answers to a question say of a new one: a linear model on its words, for each question.

A small network learns what holds across questions, but little of the wording that is typical of each.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..signals.hashes import question_hash, question_hashes
from ..signals.languages import language
from .arrays import StoredArrays

MEMORY = "memory.safetensors"
_RIDGE = 0.35
_BIAS = 0.3
"""The value of the feature that all answers to a question have, beside the others' unit length."""


@dataclass(frozen=True)
class Memory(StoredArrays):
    """Holds hashes and weights, and no text. A change to the features needs a new grader format."""

    keys: NDArray[np.uint64]
    """Sorted. Each is a hash of a question with a word, a pair of words or four letters."""
    weights: NDArray[np.float32]
    """[keys, levels]"""

    @classmethod
    def fit(cls, answers: Sequence[Answer], levels: NDArray[np.intp], level_count: int) -> Self:
        """Ridge regression onto how far each answer's level is from the levels' overall shares."""
        return cls.cross_fit(answers, levels, level_count, [])[0]

    @classmethod
    def cross_fit(
        cls,
        answers: Sequence[Answer],
        levels: NDArray[np.intp],
        level_count: int,
        foldings: Sequence[NDArray[np.intp]],
        penalty: float = _RIDGE,
    ) -> tuple[Self, list[NDArray[np.float32]]]:
        """The memory of all the answers, and for each folding, their evidence from the other folds."""
        from scipy.sparse import csr_array

        rows, all_keys, values = features(answers)
        keys, columns = np.unique(all_keys, return_inverse=True)
        matrix, targets = csr_array((values, (rows, columns))), np.eye(level_count)[levels]

        def ridge(kept: NDArray[np.bool_], tolerance: float) -> NDArray[np.float32]:
            return _ridge(matrix[kept], targets[kept] - targets[kept].mean(0), penalty, tolerance)

        evidence = [np.zeros(targets.shape, np.float32) for _ in foldings]
        for scores, folds in zip(evidence, foldings, strict=True):
            for held in (folds == fold for fold in np.unique(folds)):
                if not held.all():
                    scores[held] = matrix[held] @ ridge(~held, 1e-2)
        return cls(keys, ridge(np.ones(len(answers), bool), 1e-6)), evidence

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_]:
        """The key of the feature that all of a question's answers have is the question's own hash."""
        return np.isin(question_hashes(answers), self.keys)

    def evidence(self, answers: Sequence[Answer]) -> NDArray[np.float32]:
        """[answers, levels]. All 0 for a question that is new."""
        rows, keys, values = features(answers)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        known = self.keys[places] == keys
        parts = self.weights[places[known]].T * values[known]
        return np.column_stack([np.bincount(rows[known], part, len(answers)) for part in parts]).astype(
            np.float32
        )


def _ridge(
    matrix: Any, targets: NDArray[np.float64], penalty: float, tolerance: float
) -> NDArray[np.float32]:
    """By conjugate gradients on the answers' side, for all levels at once. scipy takes one at a time."""
    matrix, residual = matrix.astype(np.float32), targets.astype(np.float32)
    transposed, solution, direction = matrix.T.tocsr(), np.zeros_like(residual), residual
    size = (residual**2).sum(0)
    small = tolerance**2 * size.max()
    while size.max() > small:
        product = matrix @ (transposed @ direction) + penalty * direction
        step = size / (direction * product).sum(0).clip(min=1e-30)
        solution, residual = solution + step * direction, residual - step * product
        before, size = size, (residual**2).sum(0)
        direction = residual + size / before.clip(min=1e-30) * direction
    return np.asarray(transposed @ solution)


def features(answers: Sequence[Answer]) -> tuple[NDArray[np.intp], NDArray[np.uint64], NDArray[np.float64]]:
    """A sparse matrix, as the row, key and value of each entry."""
    rows: list[int] = []
    keys: list[int] = []
    values: list[float] = []
    for row, answer in enumerate(answers):
        rules = language(answer.language)
        stems = [rules.stem(word) for word in rules.words(answer.student_answer)]
        text = f" {' '.join(stems)} "
        pairs = (f"{first} {second}" for first, second in pairwise(["^", *stems, "$"]))
        terms = {*stems, *pairs, *(f"#{text[start : start + 4]}" for start in range(len(text) - 3))}
        question = question_hash(answer)
        rows += [row] * (len(terms) + 1)
        keys += [question ^ zlib.crc32(term.encode()) for term in ("", *sorted(terms))]
        values += [_BIAS, *[len(terms) ** -0.5] * len(terms)]
    return np.array(rows, dtype=np.intp), np.array(keys, dtype=np.uint64), np.array(values)
