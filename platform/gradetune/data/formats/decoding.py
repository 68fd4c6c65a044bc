"""Turning a text file's bytes into lines."""

import json
import logging
import re
from collections.abc import Iterator

from ...errors import InputError
from ..limits import LINE_CHARACTERS, long_cell
from .sheet import File

logger = logging.getLogger(__name__)

# What other encodings look like when they are read as Windows-1252. Frequency-based detectors such as
# charset_normalizer cannot replace this: they score `ciep³o` like `ciepło`, and `crčme` like `crème`.
_NOT_WESTERN = re.compile(
    r"""
    [À-ÿ]{3} | [^\x00-\x7f]{4}                            # a word in another script
    | [Â-Ãâ][^\x00-\x7f]                                  # a character of UTF-8
    | [a-z][À-ÖØ-ÞŽ‚]                                     # a capital or a low quote after a small letter
    | [A-Za-z][¡-¬®-°³µ¶¸-¿ŠŽŸšžƒˆ˜‚„†‡‰‹›™][a-z]         # a symbol inside a word; formulas use × · ² and ±
    | [A-Za-z]{2}±[a-z] | [A-Za-z]±[a-z]{2}               # Latin-2's ą, unlike the ± of a±b
    """,
    re.VERBOSE,
)


def find_encoding(file: File, given: str | None) -> str:
    """The encoding to read a file in. A byte-order mark comes first, and then the user's setting.

    With neither, the file must be Unicode or look like Windows-1252, which Western spreadsheets save.
    """
    with file.path.open("rb") as content:
        # This goes by the byte-order mark or by the zero bytes of the first letter, so it suits CSV too.
        unicode = json.detect_encoding(content.read(4))
    is_marked = unicode in ("utf-8-sig", "utf-16", "utf-32")
    encoding = given if given and not is_marked else unicode.removesuffix("-sig")
    if _decodes(file, encoding):
        return encoding
    if not (given or is_marked) and _decodes(file, "cp1252", _NOT_WESTERN):
        logger.warning(
            "%s is not UTF-8, and is read as Windows-1252. If that is wrong, set data.encoding.", file.name
        )
        return "cp1252"
    raise InputError(
        f"{file.name} is not {encoding.upper()} text. Save it again as UTF-8 "
        '(in a spreadsheet, "CSV UTF-8"), or name its encoding, as in data.encoding=cp1251.'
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
    """The file's lines, one at a time, with their line endings unchanged."""
    with file.path.open(encoding=encoding, newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(LINE_CHARACTERS), ""), start=1):
            if len(line) == LINE_CHARACTERS:
                raise long_cell(f"{file.name}, line {number}")
            yield line.lstrip("\ufeff") if number == 1 else line
