"""A text file's encoding, and its lines."""

import codecs
import logging
import re
from collections.abc import Iterator

from ...errors import InputError
from ..limits import LINE_CHARACTERS, long_cell
from .sheet import File

logger = logging.getLogger(__name__)

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What other encodings look like when read as Windows-1252: runs of accented letters, UTF-8's pairs, control
# codes, a capital or a symbol inside a word, or a quote or dagger where a letter belongs.
_NOT_WESTERN = re.compile(
    r"[À-ÿ]{3}|[Â-Ãâ][^\x00-\x7f]|[a-z][À-Þ]|[A-Za-z][¡-¬®-³µ-¿ŠŽŸšžƒˆ˜‚„†‡‰‹›™][a-z]|[a-z][Ž‚]|[^\x00-\x7f]{4}"
)


def find_encoding(file: File, given: str | None) -> str:
    """Unicode, else what the user gives, else a Western spreadsheet's Windows-1252 if the text fits it."""
    with file.path.open("rb") as content:
        start = content.read(4096)
    marked = next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), None)
    if encoding := marked or given:
        if _decodes(file, encoding):
            return encoding
    elif _decodes(file, "utf-8"):
        return "utf-8"
    elif b"\0" in start:
        # A header's ASCII letters show which byte of each pair is the high one.
        for name, high in (("utf-16-le", start[1:16:2]), ("utf-16-be", start[0:16:2])):
            if not any(high) and _decodes(file, name):
                return name
    elif _decodes(file, "cp1252", _NOT_WESTERN):
        logger.warning(
            "%s is not UTF-8, and is read as Windows-1252. data.encoding overrides that.", file.name
        )
        return "cp1252"
    raise InputError(
        f"{file.name} is not {(encoding or 'utf-8').upper()} text. Save it again as UTF-8 "
        '(in a spreadsheet, "CSV UTF-8"), '
        "or name its encoding, as in data.encoding=cp1251."
    )


def _decodes(file: File, encoding: str, unlikely: re.Pattern[str] | None = None) -> bool:
    try:
        with file.path.open(encoding=encoding, newline="") as text:
            while block := text.read(1 << 20):
                if "\0" in block or (unlikely and unlikely.search(block)):
                    return False
    except UnicodeError:
        return False
    return True


def lines(file: File, encoding: str) -> Iterator[str]:
    """With their endings as they are."""
    with file.path.open(encoding=encoding, newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(LINE_CHARACTERS), ""), start=1):
            if len(line) == LINE_CHARACTERS:
                raise long_cell(f"{file.name}, line {number}")
            yield line.lstrip("\ufeff") if number == 1 else line
