"""A folder on a local disk, a shared mount or S3, with writes that are whole or absent."""

import hashlib
import json
import os
import re
import shutil
import socket
import stat
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .environment import home
from .errors import InputError, first_line

_SEAL = "COMPLETE"
_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
_WEEK_SECONDS = 7 * 86400


def partial_name() -> str:
    """A name for unfinished work. It tells which process owns it, so that a later one can clear it away."""
    return f".gradetune-{_HOST}-{os.getpid()}.{uuid.uuid4().hex[:8]}.partial"


def is_abandoned(name: str) -> bool:
    """Whether this is the `partial_name` of a process on this machine that has ended."""
    import psutil

    owner = re.fullmatch(rf"\.gradetune-{_HOST}-(\d+)\.\w+\.partial", name)
    return owner is not None and not psutil.pid_exists(int(owner[1]))


def clear_abandoned(folder: Path, unowned: str = r"\..+\.[0-9a-f]{8}\.partial") -> None:
    """Delete what killed processes left here. What another machine may own goes only after a week."""
    for path in folder.glob(".*"):
        with suppress(OSError):  # it is another user's, or has just gone
            is_old = re.fullmatch(unowned, path.name) and time.time() - path.lstat().st_mtime > _WEEK_SECONDS
            if is_old or is_abandoned(path.name):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, by default among the system's temporary files. It lasts as long as the block."""
    folder = (parent or Path(tempfile.gettempdir())) / partial_name()
    folder.mkdir(0o700, parents=True)
    try:
        clear_abandoned(folder.parent)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then replaces `path`. A reader sees the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(path.parent)
    partial = path.with_name(partial_name())
    try:
        mode = path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666  # private stays private
        partial.touch(mode)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def downloaded_once(source: str, download: Callable[[Path], str | Path], under: str = "downloads") -> Path:
    """This machine's copy of a folder that never changes. Other processes wait while one downloads it."""
    from filelock import FileLock

    kept = home() / under / hashlib.sha256(source.encode()).hexdigest()[:16]
    with FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            with scratch_folder(kept.parent) as scratch:
                Path(download(scratch)).rename(kept)
    return kept


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Copy a file, at no cost where the file system allows it."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(Path(source).resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


class StorageClosed(InputError):
    """Its address or the credentials are wrong."""


@cache
def _object_store(root: str) -> tuple[Any, str]:
    from pyarrow import ArrowInvalid, fs

    try:
        return fs.FileSystem.from_uri(root)
    except (ArrowInvalid, OSError) as error:
        raise StorageClosed(
            f"Cannot open the storage {root} ({first_line(error)}). "
            "Give cluster.storage a path, or an s3:// URI that your credentials can write to."
        ) from error


@dataclass(frozen=True)
class Folder:
    """`root` is an absolute path or a URI such as `s3://bucket/prefix?region=eu-west-1`.

    Object stores cannot rename, so a folder of many files counts as written only once sealed.
    """

    root: str
    parts: tuple[str, ...] = ()

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        text = str(location).removeprefix("file://")
        return cls(text if "://" in text else str(Path(text).expanduser().resolve()))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.root, (*self.parts, name))

    def __str__(self) -> str:
        root = self.root if self.is_local else self.root.partition("?")[0]
        return "/".join((root.rstrip("/"), *self.parts))

    @property
    def is_local(self) -> bool:
        return "://" not in self.root

    def filesystem(self) -> tuple[Any, str]:
        """The pyarrow file system, and this folder's path within it."""
        from pyarrow import fs

        system, base = (fs.LocalFileSystem(), self.root) if self.is_local else _object_store(self.root)
        return system, "/".join((base.rstrip("/"), *self.parts))

    def names(self) -> list[str]:
        """What the folder holds, sorted. A folder that does not exist holds nothing."""
        from pyarrow import fs

        system, path = self.filesystem()
        return sorted(i.base_name for i in system.get_file_info(fs.FileSelector(path, allow_not_found=True)))

    def size(self) -> int:
        """Of all the files below it, in bytes."""
        from pyarrow import fs

        system, path = self.filesystem()
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
        return sum(info.size for info in found if info.is_file)

    def read(self, name: str) -> Any:
        """A JSON file's content, or None if there is no such file."""
        system, path = self.filesystem()
        # pyarrow asks S3 for a file's size and then for that many bytes, so a write in between cuts the
        # content short, and a deletion is an error. Only a fault that shows twice alike is the file's own.
        previous: bytes | type[OSError] | None = None
        while True:
            try:
                with system.open_input_stream(f"{path}/{name}") as file:
                    content = file.read()
            except FileNotFoundError:
                return None
            except OSError:
                if previous is OSError:
                    raise
                previous = OSError
                continue
            try:
                return json.loads(content)
            except ValueError as error:
                if content == previous:
                    raise InputError(
                        f"{self}/{name} is damaged ({error}). Restore it from a backup."
                    ) from error
                previous = content

    def write(self, name: str, value: Any) -> None:
        """Write a JSON file atomically."""
        content = json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        system, path = self.filesystem()
        if self.is_local:
            write_atomically(Path(path, name), content)
        else:
            with system.open_output_stream(f"{path}/{name}") as file:
                file.write(content)

    def discard(self, name: str) -> None:
        """Delete a file, if it is there."""
        system, path = self.filesystem()
        with suppress(FileNotFoundError):
            system.delete_file(f"{path}/{name}")

    def seal(self) -> None:
        self.write(_SEAL, True)

    @property
    def sealed(self) -> bool:
        return self.read(_SEAL) is not None

    def remove(self) -> None:
        """Delete the folder, the seal first, so that a half-deleted folder is never read."""
        self.discard(_SEAL)
        system, path = self.filesystem()
        with suppress(FileNotFoundError):
            system.delete_dir(path)

    @contextmanager
    def reading(self, is_needed: Callable[[str], bool] = bool) -> Iterator[Path]:
        """A local path with the folder's files. From an object store, those not needed come empty."""
        from pyarrow import fs

        system, path = self.filesystem()
        if self.is_local:
            yield Path(path)
            return
        with scratch_folder() as scratch:
            for info in system.get_file_info(fs.FileSelector(path, recursive=True)):
                if info.is_file:
                    target = Path(scratch, Path(info.path).relative_to(path))
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.touch()
                    if is_needed(info.base_name):
                        fs.copy_files(info.path, str(target), system, fs.LocalFileSystem())
            yield scratch

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A local path to write files into. They are durable in this folder when the block ends."""
        from pyarrow import fs

        system, path = self.filesystem()
        if self.is_local:
            Path(path).mkdir(parents=True, exist_ok=True)
            yield Path(path)
            for file in Path(path).rglob("*.safetensors"):
                # safetensors writes mode 600 whatever the umask, so a serving account could not read it.
                if file.stat().st_nlink == 1:
                    file.chmod(file.parent.stat().st_mode & 0o666)
            for file in _files(Path(path)):
                # Another rank may be renaming a temporary file of its own.
                with suppress(FileNotFoundError), file.open("rb") as written:
                    os.fsync(written.fileno())
            return
        with scratch_folder() as scratch:
            yield scratch
            for file in _files(scratch):
                fs.copy_files(str(file), f"{path}/{file.relative_to(scratch)}", fs.LocalFileSystem(), system)


def private_mode(folder: Path, is_shared: bool = False) -> int:
    """The most rights for something in it: the owner's, and those of a group that may write to it."""
    mode = folder.stat().st_mode
    is_groups = mode & stat.S_IWGRP and not mode & stat.S_IWOTH
    return 0o700 | mode & (0o2070 if is_shared or is_groups else 0)


def state_folder(storage: str | None, name: str) -> Folder:
    """A folder under `cluster.storage`, or else under `GRADETUNE_HOME`, that no stranger can open.

    It keeps the rights of the group that shares a storage, or that may write to the home.
    """
    root = Folder.at(storage or home())
    if root.is_local:
        with suppress(OSError):  # it is read-only, or another user's
            Path(root.root).mkdir(0o770 if storage else 0o700, parents=True, exist_ok=True)
            own, allowed = Path(root.root, name), private_mode(Path(root.root), bool(storage))
            if not own.exists():
                own.mkdir(allowed)
                own.chmod(allowed)
            elif stat.S_IMODE(mode := own.stat().st_mode) & ~allowed:
                own.chmod(mode & allowed)
    return root / name


def copy_tree(source: Path, target: Path) -> None:
    """Copy a local folder's files, without its seal."""
    shutil.copytree(
        source, target, copy_function=link_or_copy, ignore=shutil.ignore_patterns(_SEAL), dirs_exist_ok=True
    )


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]
