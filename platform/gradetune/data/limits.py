"""How large an input may be. Each limit is far above real use, and is checked before the work is done."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError, first_line

CELL_CHARACTERS = 100_000
LINE_CHARACTERS = 16 << 20
FILE_BYTES = 4 << 30
WHOLE_FILE_BYTES = 512 << 20
"""The limit for JSON documents and XML, which are parsed in one piece."""
NESTING = 64
ARCHIVE_MEMBERS = 100_000
EXPANSION = 200
_EXPANDS_FREELY_BYTES = 32 << 20


def require_size(size: int, name: str, most: int = FILE_BYTES) -> None:
    if size > most:
        raise InputError(
            f"{name} holds {size / 2**20:,.0f} MiB, and the limit is {most >> 20:,} MiB. "
            "Split it into several files."
        )


def require_modest_archive(archive: zipfile.ZipFile, name: str) -> None:
    """Refuse a zip that is too large. Its declared sizes suffice, since `zipfile` never unpacks more."""
    members = archive.infolist()
    if len(members) > ARCHIVE_MEMBERS:
        raise InputError(
            f"{name} holds {len(members):,} files, and the limit is {ARCHIVE_MEMBERS:,}. Split it."
        )
    unpacked, packed = sum(m.file_size for m in members), sum(m.compress_size for m in members)
    require_size(unpacked, f"{name}, unpacked,")
    if unpacked > max(_EXPANDS_FREELY_BYTES, packed * EXPANSION):
        raise InputError(
            f"{name} unpacks to {unpacked // max(packed, 1):,} times its size, and the limit is {EXPANSION}. "
            "If you trust it, unzip it or save it as CSV."
        )


@contextmanager
def modest_zip(path: Path, name: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            require_modest_archive(archive, name)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"Cannot unpack {name} ({first_line(error)}). Download it again, or unzip it."
        ) from error


def long_cell(origin: str, column: str = "a cell") -> InputError:
    return InputError(
        f"{origin}: {column} is longer than the limit of {CELL_CHARACTERS:,} characters. "
        "Shorten it, or look for a quote that is not closed."
    )
