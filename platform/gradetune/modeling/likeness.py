"""How alike the answers to one question are, in their words and in a frozen model's states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.answers import Answer
from .batch import Array
from .memory import features


def word_vectors(answers: Sequence[Answer]) -> Any:
    """A sparse row of unit length for each, on its words, their pairs and their runs of letters."""
    from scipy.sparse import csr_array

    rows, keys, values = features(answers)
    lengths = np.sqrt(np.bincount(rows, values**2))
    return csr_array(
        ((values / lengths[rows]).astype(np.float32), (rows, np.unique(keys, return_inverse=True)[1]))
    )


def state_vectors(states: Array) -> Array:
    """Rows of unit length, of how each differs from the others."""
    centred = (states - states.mean(0)) / (states.std(0) + 1e-3)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-9)
