"""Extracting the text from the HTML that a learning platform's editor saves."""

import re
from html.parser import HTMLParser

_BLOCK = re.compile(r"p|div|br|li|ul|ol|tr|table|pre|blockquote|h[1-6]")
_WRAPPER = r"(p|div|span|ul|ol|pre|table|blockquote|h[1-6])"
_OPENS = re.compile(rf"\s*<{_WRAPPER}(\s[^<>]*)?>", re.IGNORECASE)
_CLOSES = re.compile(rf"(</{_WRAPPER}>|<br\s?/?>)\s*\Z", re.IGNORECASE)
_MARKUP = re.compile(
    r"</(p|div|span|b|i|u|em|strong|su[bp]|li|a)>|<br\s?/?>|&(nbsp|amp|lt|gt|quot|#\d+);", re.I
)
# `a<b and c>d` is not a tag.
_STRAY = re.compile(r"""<(?!/?[a-zA-Z][\w:-]*(\s+[\w:-]+=("[^"]*"|'[^']*'|[^\s<>"']+))*\s*/?>|!--)""")


def has_markup(text: str) -> bool:
    return _MARKUP.search(text) is not None


def plain_text(text: str, html: str = "auto") -> str:
    """Convert HTML to text.

    `auto` converts only a text that is wrapped in an editor's tags, so `x < 3` and `use <br>` are unchanged.

    >>> plain_text("<p>H<sub>2</sub>O &amp; 10<sup>3</sup></p><p>salt</p>")
    'H2O & 10^3\\nsalt'
    """
    if html == "keep" or ("<" not in text and "&" not in text):
        return text
    if html == "auto" and not (_OPENS.match(text) and _CLOSES.search(text)):
        return text
    parser = _Text()
    parser.feed(_STRAY.sub("&lt;", text))
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.parts).split("\n"))
    return "\n".join(line for line in lines if line)


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden = self._preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden = tag in ("script", "style")
        self._preformatted |= tag == "pre"
        # Editors save a formula as an image whose `alt` is its source.
        own = {"sup": "^", "td": " ", "th": " ", "img": f" {dict(attrs).get('alt') or ''} "}
        self.parts.append("\n" if _BLOCK.fullmatch(tag) else own.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False
        self._preformatted &= tag != "pre"
        self.parts.append("\n" if _BLOCK.fullmatch(tag) else "")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.parts.append(data if self._preformatted else data.replace("\n", " "))
