"""What a grader learns apart from its network is stored as plain arrays, never as a pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ..errors import InputError, first_line


class StoredArrays:
    """For a dataclass whose fields are all arrays."""

    def save(self, file: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, file)

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**load_file(file))


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The grader in {folder} is incomplete ({first_line(error)}). Copy it again."
        ) from error
