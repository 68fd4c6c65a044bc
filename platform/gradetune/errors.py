"""Failures that a user can act on. The command line prints them without a traceback."""

import errno
import re
from collections.abc import Iterable
from difflib import get_close_matches

# torch, safetensors and SQLite report a failed write in exceptions of their own.
_DISK_FULL = re.compile(
    "no space left on device|disk quota exceeded|file too large|file write failed|unexpected pos|disk is full"
)
_CONTROL_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class GradetuneError(Exception):
    """The work could not be done. The message gives the cause and the remedy."""

    exit_code = 1

    def __str__(self) -> str:
        return shown_codes(super().__str__())


class InputError(GradetuneError):
    """A file, row, key or argument is wrong."""

    exit_code = 2


class UnknownFormat(InputError):
    """Something was stored by a newer gradetune."""


class Interrupted(GradetuneError):
    """A study stopped on request, and can be resumed."""

    exit_code = 130


def shown_codes(text: str) -> str:
    """Users' text may hold a terminal's control codes, which must be shown and not obeyed."""
    return _CONTROL_CODE.sub(lambda code: repr(code[0])[1:-1], text)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that proposes the nearest known word, or nothing if none is near."""
    close = get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""


def first_line(error: BaseException) -> str:
    """A library's exception in a form that fits inside one of our messages."""
    lines = str(error := innermost(error)).strip().splitlines()
    if len(lines) > 1 and lines[0].endswith(":"):  # it announces a traceback, which ends with the cause
        lines[0] += f" {lines[-1].strip()}"
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


def innermost(error: BaseException) -> BaseException:
    """What went wrong, from within Ray's wrappers, whose own first lines name no cause."""
    for name in ("controller_failure", "cause"):
        if isinstance(inner := getattr(error, name, None), BaseException):
            return innermost(inner)
    is_wrapper = type(error).__module__.startswith("ray.train") and error.__cause__
    return innermost(error.__cause__) if is_wrapper and error.__cause__ else error


def full_disk(error: BaseException | None) -> GradetuneError | None:
    """What to tell the user, if a full disk is among the error's causes."""
    while error is not None:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if is_full or _DISK_FULL.search(str(error).lower()):
            return GradetuneError(f"The disk is full ({first_line(error)}). Free some space.")
        error = error.__cause__ or error.__context__
    return None


def require_format(found: object, newest: int, what: str) -> None:
    """Refuse a stored file whose format this release does not know."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise UnknownFormat(
            f"{what} has format version {found!r}, and this gradetune reads up to version {newest}. "
            "Upgrade gradetune."
        )
