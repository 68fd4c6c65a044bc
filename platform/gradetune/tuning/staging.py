"""Making sure that every node, and every resume, trains the same pretrained model."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..config.schema import Config
from ..modeling.pretrained import fetch, is_local, model_files
from ..planning.shapes import model_size
from ..planning.sizing import trained_models
from ..storage import Folder, copy_tree, downloaded_once, partial_name

_STAGED, MOST_STAGED_BYTES, _IN_USE_SECONDS = "staged-models", 32 << 30, 3600


def models_of(config: Config) -> dict[str, str | None]:
    """Each model that a study may load, with the revision that is asked for."""
    return dict.fromkeys(config.stack.models if config.search.stack else ()) | trained_models(config)


def pinned_revisions(config: Config) -> dict[str, str]:
    """The commit of each hub model that a study may load. Refuses a model that cannot be had."""
    found = {model: fetch(model, revision, weights=False) for model, revision in models_of(config).items()}
    return {model: path.name for model, path in found.items() if not is_local(model)}


def model_sizes(config: Config) -> dict[str, int]:
    return {model: model_size(model, revision) for model, revision in models_of(config).items()}


def stage_models(configs: Iterable[Config], folder: Folder) -> dict[str, str]:
    """Copy each model that was given as a folder, and return its name within `folder`."""
    models = dict.fromkeys(model for config in configs for model in models_of(config))
    staged = {model: str(number) for number, model in enumerate(filter(is_local, models))}
    for model, copy in staged.items():
        with (folder / copy).writing() as path:
            for file in model_files(fetch(model)):
                shutil.copyfile(file, path / file.name)  # a link would follow the user's later edits
    return staged


class KeptOnNode(Folder):
    """A folder that never changes, so each node reads it from an object store once."""

    def __truediv__(self, name: str) -> "KeptOnNode":
        return KeptOnNode(self.root, (*self.parts, name))

    @contextmanager
    def reading(self, is_needed: Callable[[str], bool] = bool) -> Iterator[Path]:
        def download(scratch: Path) -> Path:
            with Folder.reading(self) as files:
                copy_tree(files, scratch / "model")
            return scratch / "model"

        if self.is_local:
            yield Path(str(self))
            return
        (kept := downloaded_once(str(self), download, _STAGED)).touch()
        _make_room(kept.parent)
        yield kept


def _make_room(folder: Path) -> None:
    """The least recently used go first. One that a trial may still be loading stays."""
    with suppress(FileNotFoundError):  # another process is doing the same
        used = {one: one.stat().st_mtime for one in folder.glob("[!.]*") if one.is_dir()}
        sizes = {one: Folder.at(one).size() for one in sorted(used, key=used.__getitem__)}
        excess = sum(sizes.values()) - MOST_STAGED_BYTES
        for one, size in sizes.items():
            if excess > 0 and time.time() - used[one] > _IN_USE_SECONDS:
                shutil.rmtree(one.rename(one.with_name(partial_name())))
                excess -= size
