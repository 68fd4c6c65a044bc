"""A version as production runs it: fetched anew, and loaded by MLflow with the code that it carries."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any

from ..data.answers import Answer
from ..data.scale import Scale
from ..errors import GradetuneError, first_line
from ..evaluation.predictions import Prediction, predictions_by
from ..registry.store import fetched, shown
from ..storage import copy_tree, scratch_folder


class Broken(GradetuneError):
    """A version does not load, or does not grade."""


class Deployed:
    def __init__(self, grader: Any, number: str) -> None:
        self._grader, self._number = grader, number
        self._answer = sys.modules[type(grader).__module__].Answer
        self.scale: Scale = _as(Scale, grader.scale)

    def predictions(self, answers: Sequence[Answer]) -> list[Prediction]:
        with _blaming(self._number, "grade"):
            # As its own kind of `Answer`, or it would read texts that have been read once already.
            return predictions_by(self._grader, [_as(self._answer, answer) for answer in answers])

    def close(self) -> None:
        """Free the weights before the next version's are loaded."""
        self._grader = None


@contextmanager
def deployed(mlflow: Any, version: Any) -> Iterator[Deployed]:
    from mlflow.pyfunc import load_model

    with ExitStack() as stack:
        with _blaming(version.version, "load"):
            source = mlflow.get_model_version_download_uri(version.name, str(version.version))
            folder = stack.enter_context(fetched(source))
            if "%" in str(folder):  # MLflow takes it for an escape, even in a local path
                copy_tree(folder, folder := stack.enter_context(scratch_folder()))
            stack.enter_context(_own_imports([path.name for path in (folder / "code").iterdir()]))
            model = Deployed(load_model(str(folder), suppress_warnings=True).get_raw_model(), version.version)
        stack.callback(model.close)
        yield model


def _as(kind: Any, value: Any) -> Any:
    """A dataclass as its namesake of another release."""
    return kind(**{f.name: getattr(value, f.name) for f in fields(kind) if hasattr(value, f.name)})


@contextmanager
def _own_imports(packages: Sequence[str]) -> Iterator[None]:
    """Versions with equal code share its package name. Each must still run from its own files."""

    def forget() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in [*sys.modules] if name.partition(".")[0] in packages}

    path, before = sys.path[:], forget()
    # Bytecode would be written into the stored artifact.
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        forget()
        sys.modules.update(before)
        sys.path, sys.dont_write_bytecode = path, writes_none


@contextmanager
def _blaming(number: str, action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the carried code has exception classes of its own
        raise Broken(shown(f"Version {number} does not {action} ({first_line(error)}).")) from error
