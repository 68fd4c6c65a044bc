"""Frozen models' outputs, kept on disk so that studies, sweeps and updates encode each text once.

Each write is a new file that appears whole or not at all, so writers need no lock. It holds no text.
"""

import logging
import math
import os
import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import InputError, first_line
from ..storage import Folder, state_folder, write_atomically
from .outputs import input_key

if TYPE_CHECKING:
    from .prompt import Encoded

log = logging.getLogger(__name__)
FOLDER, LIMIT = "features", "GRADETUNE_FEATURES_GIB"
SHARED = "GRADETUNE_SHARED_FEATURES"
"""By this variable a study tells its workers which store to use."""
_GIB, _ROWS_IN_A_FILE = 4, 256
_ENDING = ".v1.safetensors"
Rows = NDArray[np.float32]


def most_bytes() -> int:
    with suppress(ValueError):
        if 0 <= (size := float(os.environ.get(LIMIT) or _GIB)) < math.inf:
            return int(size * 2**30)
    raise InputError(
        f"{LIMIT} is a number of GiB, such as 4, or 0 to store nothing (got {os.environ[LIMIT]})."
    )


def shared_folder(storage: str | None) -> str:
    """Of the studies in this `cluster.storage`. With an object store, each node has its own instead."""
    return str(state_folder(storage, FOLDER)) if not storage or Folder.at(storage).is_local else ""


def own_folder() -> Path:
    return Path(os.environ.get(SHARED) or shared_folder(None))


def stored_files(folder: Path | None = None) -> dict[Path, int]:
    """With their sizes, the least recently used first."""
    found = {}
    for file in (folder or own_folder()).glob("*.safetensors"):
        with suppress(FileNotFoundError):  # another writer has made room
            found[file] = file.stat()
    return {file: found[file].st_size for file in sorted(found, key=lambda file: found[file].st_mtime_ns)}


def shrink_to(size: int, folder: Path | None = None) -> None:
    excess = sum((files := stored_files(folder)).values()) - size
    for file, own in files.items():
        if excess > 0:
            file.unlink(missing_ok=True)
            excess -= own


class FeatureStore:
    """The part that is one model's. A file that is lost, damaged or cannot be written only costs time."""

    def __init__(self, model: str) -> None:
        """`model` is a hash of all that decides an output, apart from the tokens."""
        self._model, self._most, self._folder = model, most_bytes(), own_folder()
        self._places: dict[int, tuple[str, int]] = {}
        self._listed: set[str] = set()
        self._can_write = self._most > 0

    def has(self, inputs: Sequence["Encoded"]) -> list[bool]:
        self._list()
        return [input_key(one) in self._places for one in inputs]

    def through(
        self,
        run: Callable[[list["Encoded"]], Rows],
        inputs: list["Encoded"],
        order: Callable[["Encoded"], Any] = len,
    ) -> Rows:
        """A row for each of these distinct inputs. `run` gets those that are not stored, in this `order`."""
        rows = self._read(keys := [*map(input_key, inputs)])
        missing = sorted((n for n, key in enumerate(keys) if key not in rows), key=lambda n: order(inputs[n]))
        for part in (missing[n : n + _ROWS_IN_A_FILE] for n in range(0, len(missing), _ROWS_IN_A_FILE)):
            own, found = [keys[n] for n in part], run([inputs[n] for n in part])
            rows.update(zip(own, found, strict=True))
            self._write(own, found)
        return np.array([rows[key] for key in keys]) if keys else run([])

    def _list(self) -> None:
        with suppress(OSError):
            for name in set(os.listdir(self._folder) if self._most else ()) - self._listed:  # noqa: PTH208
                self._listed.add(name)
                if name.startswith(self._model) and name.endswith(_ENDING):
                    with suppress(OSError, SafetensorError), safe_open(self._folder / name, "np") as file:
                        self._places |= {
                            key: (name, n) for n, key in enumerate(file.get_tensor("keys").tolist())
                        }

    def _read(self, keys: Sequence[int]) -> dict[int, Rows]:
        self._list()
        wanted, rows = defaultdict[str, list[int]](list), dict[int, Rows]()
        for key in filter(self._places.__contains__, keys):
            wanted[self._places[key][0]].append(key)
        for name, own in wanted.items():
            with suppress(OSError, SafetensorError), safe_open(self._folder / name, "np") as file:
                stored = file.get_slice("rows")
                rows |= {key: stored[self._places[key][1]] for key in own}
                os.utime(self._folder / name)
        return rows

    def _write(self, keys: Sequence[int], rows: Rows) -> None:
        if not (self._can_write and np.isfinite(rows).all()):
            return
        try:
            content = save({"keys": np.array(keys, np.uint64), "rows": rows})
            write_atomically(self._folder / f"{self._model}-{secrets.token_hex(8)}{_ENDING}", content)
            shrink_to(self._most, self._folder)
        except OSError as error:
            self._can_write = False
            log.warning("The feature store in %s takes no more (%s).", self._folder, first_line(error))
