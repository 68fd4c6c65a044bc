"""Turning a text file's bytes into lines."""

import json
import logging
import re
from collections.abc import Iterator

from ...errors import InputError
from ..limits import LINE_CHARACTERS, long_cell
from .sheet import File

logger = logging.getLogger(__name__)

_NOT_WESTERN = re.compile(r"[ðþýšž¹]|õ(?!e)|[ì³][a-z]|[aeiouy]³|[a-z]¿|œ(?![iu])|[¡-ÿ]{4}", re.IGNORECASE)
"""What other code pages look like as Windows-1252: Turkish `ýsý`, Polish `ciep³o`, Russian `âîäà`.

charset_normalizer cannot do this. It takes much Portuguese and Italian text for another code page.
"""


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


def _decodes(file: File, encoding: str, misread: re.Pattern[str] | None = None) -> bool:
    ended = 0
    try:
        with file.path.open(encoding=encoding) as text:
            while block := text.read(1 << 20):
                if block.count("\0") * 10 > len(block):  # it is UTF-16 with no mark, or no text at all
                    return False
                if misread and misread.search(block):
                    return False
                if "\0" in block:
                    line = ended + block.count("\n", 0, block.index("\0")) + 1
                    raise InputError(
                        f"{file.name}, row {line}, counted in lines: it holds a NUL character, which is no "
                        "part of any text. Delete that character, or export the file again."
                    )
                ended += block.count("\n")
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
