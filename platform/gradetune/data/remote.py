"""Files and folders on S3."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import InputError, first_line
from .formats.sheet import File
from .limits import require_size


def is_remote(location: str | Path) -> bool:
    return str(location).startswith("s3://")


def address(uri: str) -> str:
    """The URI without its options and credentials, which is safe to show in a message."""
    authority, slash, path = uri.removeprefix("s3://").partition("?")[0].partition("/")
    return f"s3://{authority.rpartition('@')[2]}{slash}{path}".rstrip("/")


@contextmanager
def _reaching(uri: str) -> Iterator[tuple[Any, str]]:
    from pyarrow import ArrowException, fs

    try:
        yield fs.FileSystem.from_uri(uri)
    except (ArrowException, OSError) as error:
        reason = first_line(error).replace(uri, address(uri))
        raise InputError(
            f"Cannot reach {address(uri)} ({reason}). Check the URI and your AWS credentials."
        ) from error


def download(uri: str, scratch: Path) -> File:
    """Copy one object, or every object under a prefix, into `scratch`."""
    from pyarrow import fs

    with _reaching(uri) as (system, path):
        root = PurePosixPath(path)
        found = [system.get_file_info(str(root))]
        if not found[0].is_file:
            below = system.get_file_info(fs.FileSelector(str(root), allow_not_found=True, recursive=True))
            found = [info for info in below if info.is_file and ".." not in info.path.split("/")]
        if not found:
            raise InputError(f"{address(uri)}: no such file or folder. Check the bucket and the key.")
        require_size(sum(info.size for info in found), address(uri))
        for info in found:
            target = scratch / PurePosixPath(info.path).relative_to(root.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            fs.copy_files(info.path, str(target), system, fs.LocalFileSystem())
    return File(scratch / root.name, address(uri))


def require_reachable(uri: str) -> None:
    with _reaching(uri) as (system, path):
        if system.get_file_info(path.partition("/")[0]).type.name == "NotFound":
            raise InputError(f"{address(uri)}: there is no such bucket. Create it, or give another.")


def upload(file: Path, uri: str) -> None:
    """Copy a file to S3. Readers see the whole object or none of it."""
    from pyarrow import fs

    with _reaching(uri) as (system, path):
        fs.copy_files(str(file), path, fs.LocalFileSystem(), system)
