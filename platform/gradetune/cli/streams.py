"""Results go to standard output. All else goes to standard error."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from ..data.answers import Table
from ..data.delimited import format_csv


class _Stderr(logging.Handler):
    """Looks up `sys.stderr` each time, since progress bars replace it to keep lines above them."""

    def emit(self, record: logging.LogRecord) -> None:
        print(
            "warning: " * (record.levelno >= logging.WARNING) + record.getMessage(),
            file=sys.stderr,
            flush=True,
        )


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("gradetune"), _Stderr()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


@contextmanager
def only_results_on_stdout() -> Iterator[None]:
    """Ray, its workers and DeepSpeed print to standard output, some of them below Python."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def emit_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, default=str, allow_nan=False))


def emit_table(table: Table, written_to: Path | None, as_json: bool, escape_formulas: bool) -> None:
    if as_json:
        rest = {"output": str(written_to)} if written_to else {"rows": table.records()}
        emit_json({"answers": len(table.rows), "columns": table.columns} | rest)
    elif written_to:
        print(f"Wrote {len(table.rows)} answers to {written_to}.", file=sys.stderr)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(format_csv(table, escape_formulas).encode())  # UTF-8, whatever the locale
        sys.stdout.buffer.flush()
