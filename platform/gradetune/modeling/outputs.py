"""Running a model once for each distinct input, and keeping its outputs so that an update need not run it."""

import hashlib
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

if TYPE_CHECKING:
    from .prompt import Encoded

Outputs = dict[int, NDArray[np.floating]]
"""A row for each input, by its `input_key`. It is float32 if the model gave it as it does when it grades, and
float16 if it is fit only to train on."""
OUTPUTS = "outputs.safetensors"


def input_key(tokens: "Encoded") -> int:
    return int.from_bytes(
        hashlib.blake2b(repr((tokens.prefix, tokens.suffix)).encode(), digest_size=8).digest()
    )


def once_each(
    inputs: Sequence["Encoded"],
    run: Callable[[list["Encoded"]], NDArray[np.float32]],
    kept: MutableMapping[int, NDArray[np.floating]] | None,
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


def as_deployed(members: Mapping[str, Outputs]) -> dict[str, Outputs]:
    return {name: _of_type(kept, np.float32) for name, kept in members.items()}


def _of_type(kept: Outputs, kind: type[np.floating]) -> Outputs:
    return {key: row for key, row in kept.items() if row.dtype == kind}


def save_outputs(file: Path, members: Mapping[str, Outputs]) -> None:
    """`members` are by name."""
    arrays: dict[str, NDArray[np.generic]] = {}
    for name, kept in members.items():
        for part, kind in ((name, np.float16), (f"{name}.exact", np.float32)):
            own = _of_type(kept, kind)
            arrays[f"{part}.keys"] = np.array([*own], np.uint64)
            arrays[f"{part}.rows"] = np.array([*own.values()], kind)
    save_file(arrays, file)


def load_outputs(file: Path) -> dict[str, Outputs]:
    arrays, found = load_file(file) if file.exists() else {}, dict[str, Outputs]()
    for part in sorted(name.removesuffix(".keys") for name in arrays if name.endswith(".keys")):
        own = zip(arrays[f"{part}.keys"].tolist(), arrays[f"{part}.rows"], strict=True)
        found.setdefault(part.partition(".")[0], {}).update(own)
    return found
