"""What the driver runs: a sweep of studies, or a single study, which is a sweep of one."""

import re
import secrets
import shlex
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any, ClassVar, Generic, Self, TypeVar

from ..config.schema import Config
from ..errors import InputError, suggestion
from ..storage import Folder, state_folder

S = TypeVar("S")


class Experiment(ABC, Generic[S]):
    """Its folder holds all of its state. `description` has an `id` and a `name`. `S` is `Study`."""

    KIND: ClassVar[str]
    FOLDER: ClassVar[str]
    """Under the storage, it lies at FOLDER/NAME/ID."""
    folder: Folder
    description: Any

    @classmethod
    @abstractmethod
    def open(cls, folder: Folder) -> Self | None:
        """None if the folder holds none."""

    @property
    @abstractmethod
    def command(self) -> str: ...

    @property
    @abstractmethod
    def config(self) -> Config:
        """Of its first study. All have the same `cluster.storage` and `cluster.max_failures`."""

    @abstractmethod
    def studies(self) -> list[S]:
        """Those that have begun."""

    @abstractmethod
    def hub_models(self) -> dict[str, str]:
        """The commit of each hub model that it may load."""

    @abstractmethod
    def has_work(self) -> bool:
        """Whether a resume would need a cluster."""

    @abstractmethod
    def reopen(self) -> None:
        """Store what a resume has changed, and mark what it will try again."""

    @abstractmethod
    def progress(self) -> tuple[int, int | None, str]:
        """How many of its parts have ended, how many there will be if that is known, and what they are."""

    @classmethod
    def folders(cls, storage: str | None) -> Folder:
        return state_folder(storage, cls.FOLDER)

    @classmethod
    def latest(cls, name: str, command: str, storage: str | None) -> Self:
        folders = cls.folders(storage)
        for identity in reversed((folders / checked_name(name)).names()):
            found = None if identity.startswith(".") else cls.open(folders / name / identity)
            if found and found.command == command:
                return found
        others = [other for other in folders.names() if other != name]
        raise InputError(
            f"`gradetune {command}` has no {cls.KIND} named {name} in {folders}.{suggestion(name, others)} "
            "Give the --name and cluster.storage that it began with, or leave out --resume to begin one."
        )

    @property
    def title(self) -> str:
        return f"{self.KIND.capitalize()} {self.description.name}"

    def resume_command(self) -> str:
        where = [f"cluster.storage={storage}"] if (storage := self.config.cluster.storage) else []
        return shlex.join(["gradetune", self.command, "--resume", "--name", self.description.name, *where])


def new_identity() -> str:
    """Identities sort by their time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"


def checked_name(name: str) -> str:
    """A name stands in paths, model URIs and MLflow's queries."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise InputError(
            f"--name {name!r}: start with a letter or digit, and use up to 100 of those, '.', '_' and '-'."
        )
    return name


def as_name(text: str) -> str:
    """The nearest text that `checked_name` accepts, or nothing."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-._")[:100]
