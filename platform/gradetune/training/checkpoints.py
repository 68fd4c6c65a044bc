"""Checkpoints: weights, optimizer and `Progress`.

The schedule, the batches and dropout all follow from the seed and the step, so the step restores them.
"""

import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from ..storage import Folder
from . import collectives
from .checkpoint_cost import seconds_between, write_seconds
from .engine import Engine
from .records import Job, Progress


class Checkpointer:
    """Writes the checkpoints that are worth their time. Every rank calls every method."""

    def __init__(self, job: Job, engine: Engine, wait_for_exports: Callable[[], None] = lambda: None) -> None:
        """A checkpoint names its best epoch, whose export must be durable before the checkpoint counts."""
        self._wait_for_exports = wait_for_exports
        self.folder, self._engine, self._config = job.folder / "checkpoints", engine, job.config.train
        # ZeRO-3 leaves a parameter empty, and keeps its true size beside it.
        trained = (getattr(p, "ds_numel", p.numel()) for p in engine.network.parameters() if p.requires_grad)
        self._cost, self._last = write_seconds(sum(trained), job.neighbours), time.monotonic()

    def is_worth_it(self) -> bool:
        at_risk = time.monotonic() - self._last
        return collectives.broadcast(at_risk >= seconds_between(self._cost, self._config))

    def save(self, progress: Progress) -> None:
        self.begin(progress.step, len(progress.epochs))(progress)

    def begin(self, step: int, epochs: int) -> Callable[[Progress], None]:
        """As `begin_checkpoint`. What counts as its cost is the time for which training waits."""
        began = time.monotonic()
        complete = begin_checkpoint(self.folder, self._engine, step, epochs, self._config.keep_checkpoints)
        waited = time.monotonic() - began

        def timed(progress: Progress) -> None:
            self._wait_for_exports()
            began = time.monotonic()
            complete(progress)
            self._last = time.monotonic()
            self._cost = waited + self._last - began

        return timed


def save_checkpoint(checkpoints: Folder, engine: Engine, progress: Progress, keep: int) -> None:
    begin_checkpoint(checkpoints, engine, progress.step, len(progress.epochs), keep)(progress)


def begin_checkpoint(
    checkpoints: Folder, engine: Engine, step: int, epochs: int, keep: int
) -> Callable[[Progress], None]:
    """Write the engine's state, and return what completes the checkpoint.

    Until that is called the files reach the disk or the object store in the background, so validation
    can run meanwhile. Older checkpoints go only once every rank's part of the new one is durable.
    """
    # After a stop on an epoch's last step, that epoch's own checkpoint must not overwrite the stop's.
    folder = checkpoints / f"step-{step:09d}-{epochs:05d}"
    if collectives.rank() == 0:
        folder.remove()
    collectives.barrier()
    with ExitStack() as writing:
        engine.save(writing.enter_context(folder.writing()))
        background = ThreadPoolExecutor(1)
        durable = background.submit(writing.pop_all().close)
        background.shutdown(wait=False)

    def complete(progress: Progress) -> None:
        durable.result()
        collectives.barrier()
        if collectives.rank() == 0:
            progress.write(folder)
            folder.seal()
            kept = _sealed(checkpoints)[-keep:]
            for old in set(checkpoints.names()).difference(kept):
                (checkpoints / old).remove()

    return complete


def load_checkpoint(checkpoints: Folder, engine: Engine) -> Progress:
    """Restore the newest whole checkpoint, if there is one."""
    names = collectives.broadcast(_sealed(checkpoints))
    if not names:
        return Progress()
    folder = checkpoints / names[-1]
    progress = Progress.read(folder)
    assert progress is not None  # it is written before the seal
    with folder.reading(_is_own) as path:
        engine.load(path)
    return progress


def best_on_resume(checkpoints: Folder) -> int | None:
    """The best epoch that the newest checkpoint knows of."""
    progress = next((Progress.read(checkpoints / name) for name in _sealed(checkpoints)[-1:]), None)
    return progress.best.epoch if progress and progress.best else None


def _is_own(name: str) -> bool:
    """A rank reads its own ZeRO shard. Of the others', DeepSpeed only checks that they exist."""
    shard = re.search(r"zero_pp_rank_(\d+)_", name)
    return shard is None or int(shard[1]) == collectives.rank()


def _sealed(checkpoints: Folder) -> list[str]:
    return [name for name in checkpoints.names() if (checkpoints / name).sealed]
