"""Writing what `-o` names: whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from ..config.schema import Config
from ..data import remote
from ..data.answers import Table, distinct_names, with_added
from ..data.formats.delimited import write_csv
from ..data.formats.form import Form
from ..data.formats.json_lines import write_json_lines
from ..data.formats.parquet import write_parquet
from ..data.formats.sheet import Row, typed
from ..data.formats.workbook import write_workbook
from ..data.scale import Scale, number
from ..data.sources import Source, local_path
from ..errors import InputError
from ..storage import private_mode, replacing, scratch_folder

PAGES = (".html", ".htm")
TABLES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")


@dataclass(frozen=True)
class Results:
    """The input's rows with more columns, made as they are read. They can be read once."""

    columns: tuple[str, ...]
    rows: Iterable[Row]
    types: Mapping[str, Any]
    escape_formulas: bool
    quotes_all: bool = False
    form: Form | None = None

    @classmethod
    def of(cls, source: Source, added: Mapping[str, str], rows: Iterable[Row], config: Config) -> Self:
        """`added` is the Arrow type of each new column."""
        columns = with_added(source.columns, [*added])
        renamed = zip(source.columns, columns, strict=False)
        types = {new: source.types[old] for old, new in renamed if old in source.types}
        return cls(columns, rows, types | dict(added), config.grade.escape_formulas)

    def table(self) -> Table:
        return Table(self.columns, [tuple(row) for row in self.rows])


def as_cell(grade: str, scale: Scale) -> str:
    """Points are text like any grade, except in a workbook, where they can be summed."""
    points = number(grade) if scale.numeric else None
    return grade if points is None else typed(grade, points, "General")


def check_output(
    output: str | Path | None, *inputs: str | Path | None, suffixes: Sequence[str] = TABLES
) -> None:
    """Refuse, before any work, a file that cannot or must not be written."""
    if output is None:
        return
    if _suffix(output) not in suffixes or local_path(output).is_dir():
        raise InputError(f"-o {output}: give the name of a file that ends in one of {', '.join(suffixes)}.")
    if "://" in str(output).removeprefix("file://") and not remote.is_remote(output):
        raise InputError(f"-o {output}: give a path or an s3:// URI.")
    if any(is_within(output, source) for source in inputs if source):
        raise InputError(f"-o {output} is the input, which would be lost. Give another file.")
    if remote.is_remote(output):
        remote.require_reachable(str(output))
        return
    folder = next(parent for parent in local_path(output).absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(
            f"Cannot write {output}: {folder} is not a folder that you can write in. Give -o another place."
        )


def _suffix(output: str | Path) -> str:
    return Path(remote.address(str(output)) if remote.is_remote(output) else output).suffix.lower()


def is_within(output: str | Path, source: str | Path) -> bool:
    if remote.is_remote(output) or remote.is_remote(source):
        both = remote.is_remote(output) and remote.is_remote(source)
        return both and f"{remote.address(str(output))}/".startswith(f"{remote.address(str(source))}/")
    path, read = local_path(output), local_path(source)
    inputs = read.rglob("*") if read.is_dir() else [read]
    return path.exists() and any(other.exists() and path.samefile(other) for other in inputs)


@contextmanager
def writing(output: str | Path) -> Iterator[Path]:
    """A local file to write, which becomes `output` when the block ends."""
    try:
        if remote.is_remote(output):
            with scratch_folder() as scratch:
                yield scratch / "output"
                remote.upload(scratch / "output", str(output))
        else:
            with replacing(path := local_path(output).resolve()) as partial:
                if not path.exists():  # it quotes students
                    partial.chmod(partial.stat().st_mode & private_mode(path.parent))
                yield partial
    except OSError as error:
        raise InputError(
            f"Cannot write {output}: {error.strerror or error}. Give -o another place."
        ) from error


def write_results(results: Results, output: str | Path) -> None:
    """In the format that the name ends in."""
    suffix, names = _suffix(output), distinct_names(results.columns)
    with writing(output) as path:
        if suffix == ".xlsx":
            write_workbook(path, results.columns, results.rows, str(output), results.form)
        elif suffix == ".parquet":
            write_parquet(path, names, results.rows, results.types)
        else:
            with path.open("w", encoding="utf-8", newline="") as text:
                if suffix == ".jsonl":
                    write_json_lines(text, names, results.rows)
                else:
                    rows = chain([results.columns], results.rows)
                    write_csv(
                        text,
                        rows,
                        results.escape_formulas,
                        "\t" if suffix == ".tsv" else ",",
                        results.quotes_all,
                    )


def collected(work: AbstractContextManager[tuple[Results, Any]], output: str | Path | None) -> Table:
    """All the rows in memory, and in `output` if there is one."""
    with work as (results, _):
        table = results.table()
        if output is not None:
            write_results(replace(results, rows=table.rows), output)
    return table
