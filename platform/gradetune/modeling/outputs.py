"""Running a model once for each distinct input, and keeping its outputs so that an update need not run it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

if TYPE_CHECKING:
    from .prompt import Encoded

Outputs = dict[int, NDArray[np.floating]]
"""A row for each input, by its `input_key`."""
OUTPUTS = "outputs.safetensors"


def input_key(tokens: "Encoded") -> int:
    return int.from_bytes(
        hashlib.blake2b(repr((tokens.prefix, tokens.suffix)).encode(), digest_size=8).digest()
    )


def once_each(
    inputs: Sequence["Encoded"], run: Callable[[list["Encoded"]], NDArray[np.float32]], kept: Outputs | None
) -> NDArray[np.float32]:
    """A row for each input. Those that `kept` has are not run, and it gains the others."""
    distinct = list(dict.fromkeys(inputs))
    if kept is None or not inputs:
        rows = {one: row for row, one in enumerate(distinct)}
        return run(distinct)[[rows[one] for one in inputs]]
    keys = {one: input_key(one) for one in distinct}
    missing = [one for one in distinct if keys[one] not in kept]
    kept.update(zip(map(keys.__getitem__, missing), run(missing), strict=True))
    return np.array([kept[keys[one]] for one in inputs], np.float32)


def save_outputs(file: Path, members: Mapping[str, Outputs]) -> None:
    """`members` are by name."""
    arrays: dict[str, NDArray[np.generic]] = {}
    for name, kept in members.items():
        arrays[f"{name}.keys"] = np.array([*kept], np.uint64)
        arrays[f"{name}.rows"] = np.array([*kept.values()], np.float16)
    save_file(arrays, file)


def load_outputs(file: Path) -> dict[str, Outputs]:
    arrays = load_file(file) if file.exists() else {}
    names = (name.partition(".")[0] for name in arrays if name.endswith(".keys"))
    return {n: dict(zip(arrays[f"{n}.keys"].tolist(), arrays[f"{n}.rows"], strict=True)) for n in names}
