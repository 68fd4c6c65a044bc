"""Writing an epoch's network in the background, while the next epoch trains."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

from ..modeling.memory import MEMORY, Memory
from ..records import Record
from ..storage import Folder
from . import collectives
from .engine import Engine


class Exporter:
    """Every rank calls every method. With `bf16`, the backbone is stored in that, as it will grade."""

    def __init__(self, engine: Engine, bf16: bool) -> None:
        self._engine, self._bf16 = engine, bf16
        self._writing: Future[None] | None = None

    def begin(self, folder: Folder, spec: Record, memory: Memory | None) -> None:
        self.wait()
        weights = self._engine.full_state_dict()
        if collectives.rank() == 0:
            thread = ThreadPoolExecutor(1)
            self._writing = thread.submit(self._write, folder, weights, spec, memory)
            thread.shutdown(wait=False)

    def wait(self) -> None:
        """Until the last export is durable. Raises what its write raised."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    @contextmanager
    def waiting_at_the_end(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.wait()

    def _write(self, folder: Folder, weights: dict[str, Tensor], spec: Record, memory: Memory | None) -> None:
        if self._bf16 and not self._engine.network.has_adapter:
            weights = {
                n: w.to(torch.bfloat16) if n.startswith("backbone.") else w for n, w in weights.items()
            }
        folder.remove()
        with folder.writing() as path:
            self._engine.network.save(path, weights)
            spec.write(Folder.at(path))
            if memory:
                memory.save(path / MEMORY)
        folder.seal()
