"""Writing a table of results."""

from pathlib import Path

from ..data.answers import Table
from ..data.delimited import format_csv
from ..errors import InputError
from ..storage import write_atomically


def check_output(output: str | Path | None, data: str | Path) -> None:
    """Refuse, before any work, a file that cannot or must not be written."""
    if output is None:
        return
    path, source = Path(output).expanduser(), Path(data).expanduser()
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"-o {output}: give the name of a .csv file.")
    inputs = list(source.iterdir()) if source.is_dir() else [source]
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"-o {output} is the input, which would be lost. Give another file.")


def write_table(table: Table, output: str | Path | None, escape_formulas: bool) -> None:
    if output is None:
        return
    try:
        write_atomically(Path(output).expanduser(), format_csv(table, escape_formulas).encode())
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Give -o another place.") from error
