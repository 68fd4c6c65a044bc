"""Failures that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class GradetuneError(Exception):
    """The work could not be done. The message gives the cause and the remedy."""

    exit_code = 1


class InputError(GradetuneError):
    """A file, row, key or argument is wrong."""

    exit_code = 2


class Interrupted(GradetuneError):
    """A study stopped on request, and can be resumed."""

    exit_code = 130


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that proposes the nearest known word, or nothing if none is near."""
    close = get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""


def first_line(error: BaseException) -> str:
    """A library's exception in a form that fits inside one of our messages."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


def require_format(found: object, newest: int, what: str) -> None:
    """Refuse a stored file whose format this release does not know."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise InputError(
            f"{what} has format version {found!r}, and this gradetune reads up to version {newest}. "
            "Upgrade gradetune."
        )
