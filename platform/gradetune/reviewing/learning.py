"""Learning from a sheet's graded rows at once, and choosing the rows that would teach most.

A kernel regression predicts the grader's errors from like answers: within a question, and across them. The
constants were chosen on held-out training answers: see docs/reviewing.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from ..data.answers import Answer
from ..modeling.batch import Array
from ..modeling.likeness import state_vectors, word_vectors
from ..modeling.stack import pooled
from ..signals.hashes import question_hashes

Indices = NDArray[np.intp]
_CONSTANT, _NOISE, _FLOOR = 0.3, 1.5, 1e-3
_WEIGHTS = np.array([[1.0, 2.0, 1.0], [1.0, 3.5, 1.0]])
"""For known and for new questions: of the grader's own log odds, and of each of the two corrections."""
_PULL = np.array([1000.0, 3.0, 3.0])
_MOST_ROWS = 2000
"""In one kernel matrix. Of more, an even sample is taken."""


@dataclass(frozen=True)
class Corrector:
    prior: Array
    """[rows, levels]: the grader's own probabilities."""
    is_new: NDArray[np.bool_]
    questions: Indices
    words: Any
    states: Array

    @classmethod
    def of(cls, answers: Sequence[Answer], prior: Array, is_new: NDArray[np.bool_], states: Array) -> Self:
        questions = np.unique(question_hashes(answers), return_inverse=True)[1]
        return cls(prior, is_new, questions, word_vectors(pooled(answers)), states)

    def by_question(self, rows: Indices) -> Iterator[Indices]:
        return (rows[self.questions[rows] == one] for one in dict.fromkeys(self.questions[rows].tolist()))

    def chances(self, graded: Indices, levels: Indices) -> Array:
        """Of each row's grades, once people have given the distinct rows `graded` these levels."""
        if not len(graded):
            return self.prior
        errors = np.zeros_like(self.prior)
        errors[graded] = np.eye(self.prior.shape[1])[levels] - self.prior[graded]
        own, everyone = np.zeros_like(errors), np.arange(len(errors))
        for rows in self.by_question(everyone):
            own[rows] = self._regressed(rows, np.intersect1d(rows, graded), errors, self._within_questions)
        shared = self._regressed(everyone, np.sort(graded), errors, self._across_questions)
        inputs, kinds = np.stack([np.log(self.prior + _FLOOR), own, shared]), self.is_new.astype(np.intp)
        weights = np.array(
            [
                _fitted(
                    inputs[:, graded[kinds[graded] == kind]], levels[kinds[graded] == kind], _WEIGHTS[kind]
                )
                for kind in (0, 1)
            ]
        )
        return softmax(np.einsum("am,mak->ak", weights[kinds], inputs), axis=1)

    def most_telling(self, rows: Indices, graded: Indices, count: int) -> list[int]:
        """Of one question's `rows`: each in turn most reduces the variance of those that are in doubt."""
        rows, graded = _sample(rows), _sample(graded)
        both = np.concatenate([graded, rows])
        covariance = self._kernel(both, both, self._within_questions).astype(float)
        doubt, chosen = (1 - self.prior[both].max(1)) * (np.arange(len(both)) >= len(graded)), list[int]()
        for step in range(len(graded) + min(count, len(rows))):
            place = step
            if step >= len(graded):
                gains = doubt @ covariance**2 / (covariance.diagonal() + _NOISE)
                gains[[*range(len(graded)), *chosen]] = -1
                chosen.append(place := int(gains.argmax()))
            covariance -= np.outer(covariance[place], covariance[place]) / (covariance[place, place] + _NOISE)
        return both[chosen].tolist()

    def side_by_side(self, rows: Indices) -> list[int]:
        """The rows question by question, with like answers next to each other."""
        from scipy.cluster.hierarchy import leaves_list, linkage
        from scipy.spatial.distance import squareform

        ordered = []
        for own in self.by_question(rows):
            if 2 < len(own) <= _MOST_ROWS:
                kernel = self._kernel(own, own, self._within_questions)
                own = own[leaves_list(linkage(squareform(kernel.max() - kernel, checks=False), "average"))]
            ordered += own.tolist()
        return ordered

    @cached_property
    def _within_questions(self) -> Array:
        vectors = np.empty_like(self.states)
        for rows in self.by_question(np.arange(len(vectors))):
            vectors[rows] = state_vectors(self.states[rows])
        return vectors

    @cached_property
    def _across_questions(self) -> Array:
        return state_vectors(self.states)

    def _kernel(self, rows: Indices, others: Indices, states: Array) -> Array:
        words = (self.words[rows] @ self.words[others].T).toarray()
        return _CONSTANT + words + (states[rows] @ states[others].T if states.shape[1] else words)

    def _regressed(self, rows: Indices, graded: Indices, errors: Array, states: Array) -> Array:
        """The errors that it expects of the sorted `rows`. A graded row's own is left out of its forecast."""
        if not len(graded := _sample(graded)):
            return np.zeros_like(errors[rows])
        kernel, places = self._kernel(rows, graded, states).astype(float), np.searchsorted(rows, graded)
        inverse = np.linalg.inv(kernel[places] + _NOISE * np.eye(len(graded)))
        expected = kernel @ (dual := inverse @ errors[graded])
        expected[places] = errors[graded] - dual / inverse.diagonal()[:, None]
        return expected


def _sample(rows: Indices) -> Indices:
    return rows[:: -(-len(rows) // _MOST_ROWS) or 1]


def _fitted(inputs: Array, levels: Indices, start: Array) -> Array:
    """The weights under which the inputs, [3, rows, levels], best predict the levels."""
    from scipy.optimize import minimize

    truth = np.eye(inputs.shape[2])[levels]

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        logs, off = log_softmax(np.tensordot(weights, inputs, 1), axis=1), weights - start
        slope = np.einsum("mak,ak->m", inputs, np.exp(logs) - truth)
        return float(_PULL @ off**2 / 2 - (logs * truth).sum()), slope + _PULL * off

    return minimize(loss_and_gradient, start, jac=True, bounds=[(0, None)] * 3).x if len(levels) else start
