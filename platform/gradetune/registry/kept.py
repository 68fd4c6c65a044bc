"""Where a version's answers are kept: its test answers for the gate, and its training set for updates.

Unless `gate.keep_answers` asks for MLflow, which more people can read, they lie beside the studies.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..storage import Folder, copy_tree, state_folder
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


@contextmanager
def training_files(version: Any) -> Iterator[Folder | None]:
    if uri := version.tags.get(TRAINING_TAG):
        with fetched(uri) as files:
            yield Folder.at(files)
    else:
        yield kept_folder(version.tags)
