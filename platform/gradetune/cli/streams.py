"""Results go to standard output. All else goes to standard error."""

import io
import logging
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, BinaryIO

from ..errors import shown_codes
from ..storage import scratch_folder

if TYPE_CHECKING:
    from ..api.output import Results


class _Stderr(logging.Handler):
    """Looks up `sys.stderr` each time, since progress bars replace it to keep lines above them."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + shown_codes(record.getMessage()), file=sys.stderr, flush=True)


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


def emit_rows(
    work: "AbstractContextManager[tuple[Results, Mapping[str, Any]]]", output: str | None, as_json: bool
) -> None:
    """Nothing reaches standard output until every row is made, so a failure prints no partial table."""
    from ..api.output import write_results
    from ..data.answers import SPLITS
    from ..data.formats.json_lines import as_json as literal

    with scratch_folder() as scratch:
        held = scratch / "results.csv"
        rest: dict[str, Any] = {"output": output}
        with only_results_on_stdout(), work as (results, counts):
            if as_json and output is None:
                rest = {"rows": results.table().records()}
            else:
                write_results(results, output or held)
        if as_json:
            _print_bytes(io.BytesIO(f"{literal({**counts, 'columns': results.columns} | rest)}\n".encode()))
        elif output is None:
            with held.open("rb") as content:
                _print_bytes(content)
        else:
            noun = "students" if "students" in counts else "answers"
            print(f"Wrote {counts[noun]} {noun} to {output}.", file=sys.stderr)
        if "needs_review" in counts and not as_json:
            print(*map(shown_codes, _summary(counts)), sep="\n", file=sys.stderr)
        elif "doubtful" in counts and not as_json:
            print(f"The first {counts['doubtful']} have a probability below 5%.", file=sys.stderr)
        elif not as_json and (splits := [f"{n} {split}" for split, n in counts.items() if split in SPLITS]):
            print(f"A study would use: {', '.join(splits)}.", file=sys.stderr)


def _summary(counts: Mapping[str, Any]) -> Iterator[str]:
    yield "{needs_review} need review; {truncated} were cut; {flagged} have flags.".format(**counts)
    new, flagged, review = (
        counts[key] / counts["answers"] for key in ("new_questions", "flagged", "needs_review")
    )
    yield (
        f"Of the answers that {counts['model_version']} graded, {new:.0%} are to new questions, "
        f"{flagged:.0%} have flags and {review:.0%} need review."
    )
    if counts["drift"]:
        yield from (f"Drift: {shift['text']}" for shift in counts["drift"])
        yield "Have a person grade a random sample, for `gradetune evaluate` or `gradetune update`."
    elif counts["drift"] is not None:
        yield "No drift from the validation answers shows."


def _print_bytes(content: BinaryIO) -> None:
    """UTF-8, whatever the locale."""
    sys.stdout.flush()
    shutil.copyfileobj(content, sys.stdout.buffer)
    sys.stdout.buffer.flush()
