"""Checkpoints: weights, optimizer and `Progress`.

The schedule, the batches and dropout all follow from the seed and the step, so the step restores them.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from ..storage import Folder
from . import collectives
from .engine import Engine
from .records import Progress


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
    with folder.reading() as path:
        engine.load(path)
    return progress


def _sealed(checkpoints: Folder) -> list[str]:
    return [name for name in checkpoints.names() if (checkpoints / name).sealed]
