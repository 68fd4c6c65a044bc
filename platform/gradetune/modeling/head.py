"""A DiffCL head: one layer of ReLU units on a frozen model's states and an embedding of the tag."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import StoredArrays
from .batch import Array, Encoding

COMPONENTS = 512


@dataclass(frozen=True)
class Head(StoredArrays):
    hidden: Array
    """[inputs, units]"""
    tags: Array
    """[tags, units]"""
    output: Array
    """[units, levels]"""
    bias: Array

    def logits(self, inputs: Array, tags: NDArray[np.intp]) -> Array:
        return np.maximum(inputs @ self.hidden + self.tags[tags], 0) @ self.output + self.bias


class Projection(NamedTuple):
    """From a frozen model's outputs to their principal components, and its own verdict. It reads no grade."""

    mean: Array
    axes: Array

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        from scipy.linalg import block_diag
        from sklearn.utils.extmath import randomized_svd

        outputs, width = encoding.outputs, encoding.states.shape[1]
        mean, spread = outputs.mean(0), outputs.std(0) + 1e-3
        states = ((outputs - mean) / spread)[:, :width]
        _, sizes, axes = randomized_svd(states, min(COMPONENTS, *states.shape), n_iter=2, random_state=0)
        size = np.sqrt(np.mean(sizes**2) / len(states)) + 1e-3  # of a mean component
        both = block_diag(axes.T / size, np.eye(len(mean) - width))
        return cls(mean, (both / spread[:, None]).astype(np.float32))

    def __call__(self, encoding: Encoding) -> Array:
        return (encoding.outputs - self.mean) @ self.axes

    def folded_into(self, head: Head) -> Head:
        """The same head, for the outputs themselves."""
        hidden = self.axes @ head.hidden
        return Head(hidden, head.tags - self.mean @ hidden, head.output, head.bias)
