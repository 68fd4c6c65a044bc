"""What a word is. A change here changes tags, and needs a new tagger algorithm number."""

import re
import unicodedata

import regex

_APOSTROPHES = str.maketrans("’‘ʼ", "'''")
# Scripts written without spaces count one word per character.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]"
_WORD = rf"[{_UNSPACED}&&[\p{{L}}\p{{N}}]]\p{{M}}*|{_LETTER}+(?:(?:'|(?<=\d)\.(?=\d)){_LETTER}+)*"
_WORDS = regex.compile(_WORD, regex.V1)
_WORDS_AND_PAUSES = regex.compile(rf"{_WORD}|[.,;:!?()\n–—]|(?<=\s)-(?=\s)", regex.V1)
# The same words in ASCII text, found several times faster.
_ASCII_WORD = r"[a-z0-9]+(?:(?:'|(?<=[0-9])\.(?=[0-9]))[a-z0-9]+)*"
_ASCII_WORDS = re.compile(_ASCII_WORD)
_ASCII_WORDS_AND_PAUSES = re.compile(rf"{_ASCII_WORD}|[.,;:!?()\n]|(?<=\s)-(?=\s)", re.ASCII)
PAUSES = frozenset(".,;:!?()\n–—-")


def normalise(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).casefold().translate(_APOSTROPHES)


def words(text: str) -> list[str]:
    """
    >>> words("It wasn’t a 1.5 V non-metal.")
    ['it', "wasn't", 'a', '1.5', 'v', 'non', 'metal']
    """
    text = normalise(text)
    return (_ASCII_WORDS if text.isascii() else _WORDS).findall(text)


def without_word(text: str, word: str) -> str:
    """
    >>> without_word("It’s NOT hot, not at all.", "not")
    "It's hot, at all."
    """
    rest = _WORDS.sub(lambda own: "" if normalise(own[0]) == word else own[0], text.translate(_APOSTROPHES))
    return " ".join(rest.split()) if word else text


def words_and_pauses(text: str) -> list[str]:
    """The words, with the punctuation that can end a clause between them."""
    text = normalise(text)
    return (_ASCII_WORDS_AND_PAUSES if text.isascii() else _WORDS_AND_PAUSES).findall(text)
