"""Where a version's answers are kept: its test answers for the gate, and its training set for updates.

Unless `gate.keep_answers` asks for MLflow, which more people can read, they lie beside the studies.
"""

import json
from contextlib import ExitStack
from typing import Any

from ..modeling.outputs import OUTPUTS, Outputs, load_outputs
from ..storage import Folder, copy_tree, state_folder
from ..training.training_set import TrainingSet
from .store import fetched

KEPT_TAG, TRAINING_TAG = "gradetune.answers", "gradetune.training"


def keep(storage: str | None, name: str, origin: str, training: Folder | None) -> dict[str, str]:
    """Copy the training set, and return the tag that leads from the version to its folder."""
    tags = {KEPT_TAG: json.dumps([storage, name, origin.replace("/", "-")])}
    if training and training.sealed and (folder := kept_folder(tags)):
        with training.reading() as files, folder.writing() as target:
            copy_tree(files, target)
    return tags


def kept_folder(tags: dict[str, str]) -> Folder | None:
    """None for a version that has its answers in MLflow, or nowhere."""
    if KEPT_TAG not in tags:
        return None
    storage, name, origin = json.loads(tags[KEPT_TAG])
    return state_folder(storage, "answers") / name / origin


def training_set_of(
    version: Any, with_outputs: bool = False
) -> tuple[TrainingSet | None, dict[str, Outputs]]:
    """None if it is not kept, or is out of reach."""
    with ExitStack() as stack:
        uri = version.tags.get(TRAINING_TAG)
        kept = Folder.at(stack.enter_context(fetched(uri))) if uri else kept_folder(version.tags)
        training = TrainingSet.read(kept) if kept else None
        if not (kept and training and with_outputs):
            return training, {}
        return training, load_outputs(stack.enter_context(kept.reading()) / OUTPUTS)
