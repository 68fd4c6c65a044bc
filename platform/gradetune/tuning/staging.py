"""Making sure that every node, and every resume, trains the same pretrained model."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..config.loading import corners
from ..config.schema import Config
from ..modeling.pretrained import fetch, is_local, model_files
from ..planning.shapes import model_size
from ..storage import Folder, copy_tree, downloaded_once


def models_of(config: Config) -> dict[str, str | None]:
    """Each model that a study may load, with the revision that is asked for."""
    frozen = dict.fromkeys(config.stack.models if config.search.stack else ())
    return frozen | dict.fromkeys(filter(None, corners(config, "model.name")), config.model.revision)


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

        yield Path(str(self)) if self.is_local else downloaded_once(str(self), download)
