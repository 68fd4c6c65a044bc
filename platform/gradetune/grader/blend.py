"""The blend: a weighted sum of the members' logits."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..modeling.batch import Array
from ..records import FrozenModel


class Blend(FrozenModel):
    known: dict[str, float]
    """The weights for answers to known questions, by member's name. The lead comes first."""
    new: dict[str, float]

    @classmethod
    def of_one(cls, name: str) -> Self:
        return cls(known={name: 1.0}, new={name: 1.0})

    @property
    def names(self) -> list[str]:
        return list(self.known)

    def logits(self, members: Mapping[str, Array], is_known: NDArray[np.bool_]) -> Array:
        weights = {name: np.where(is_known, self.known[name], self.new[name]) for name in self.names}
        return np.sum(
            [weights[name].astype(np.float32)[:, None] * members[name] for name in self.names], axis=0
        )
