"""Checkpoints: weights, optimizer and `Progress`.

The schedule, the batches and dropout all follow from the seed and the step, so the step restores them.
"""

from ..errors import require_format
from ..storage import Folder
from . import collectives
from .engine import Engine
from .records import STUDY_FORMAT, Progress


def save_checkpoint(checkpoints: Folder, engine: Engine, progress: Progress, keep: int) -> None:
    """Older checkpoints go only once every rank's part of the new one is durable."""
    # After a halt on an epoch's last step, that epoch's own checkpoint must not overwrite the halt's.
    name = f"step-{progress.step:09d}-{len(progress.epochs):05d}"
    folder = checkpoints / name
    if collectives.rank() == 0:
        folder.remove()
    collectives.barrier()
    with folder.writing() as path:
        engine.save(path)
    collectives.barrier()
    if collectives.rank() == 0:
        folder.write("progress.json", progress.model_dump(mode="json"))
        folder.seal()
        kept = _sealed(checkpoints)[-keep:]
        for old in set(checkpoints.names()).difference(kept):
            (checkpoints / old).remove()


def load_checkpoint(checkpoints: Folder, engine: Engine) -> Progress:
    """Restore the newest whole checkpoint, if there is one."""
    names = collectives.from_first(_sealed(checkpoints))
    if not names:
        return Progress()
    folder = checkpoints / names[-1]
    stored = folder.read("progress.json")
    require_format(stored.get("format"), STUDY_FORMAT, f"The checkpoint {folder}")
    with folder.reading() as path:
        engine.load(path)
    return Progress.model_validate(stored)


def _sealed(checkpoints: Folder) -> list[str]:
    return [name for name in checkpoints.names() if (checkpoints / name).sealed]
