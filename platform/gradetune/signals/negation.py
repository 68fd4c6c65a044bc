"""Which words of an English text are negated. A change here needs a new NSSC algorithm number."""

from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

from . import lexicon
from .words import PAUSES, words_and_pauses


def content_words(text: str, extra_cues: Collection[str] = ()) -> Iterator[tuple[str, bool]]:
    """Each content word, and whether it is negated, as NSSC's algorithm 1 reads English.

    A cue negates what follows it, up to the end of its clause or of the phrase that it governs.
    A second cue inside that scope affirms again. Stored graders rely on exactly this.

    >>> list(content_words("No, ice is not dense, it floats"))
    [('ice', False), ('dense', True), ('floats', False)]
    """
    tokens = words_and_pauses(text)
    negated = governed = False
    for position, word in enumerate(tokens):
        before = tokens[position - 1] if position else "."
        after = tokens[position + 1] if position + 1 < len(tokens) else "."
        if word == "nor" or (word == "than" and before == "rather") or (word == "of" and before == "instead"):
            negated, governed = True, False
        elif word in lexicon.CUES or word.endswith("n't") or word in extra_cues:
            rest = map(tokens.__getitem__, range(position + 1, len(tokens)))
            if not _negates_nothing(word, before, after, rest):
                negated, governed = not negated, False
        elif word in PAUSES or (word in lexicon.CLAUSE_STARTERS and (governed or word not in ("as", "so"))):
            negated = False
        elif word in lexicon.PREPOSITIONS and governed:
            negated = False  # "not connected to the battery" negates the connection, not the battery
        elif word not in lexicon.FUNCTION_WORDS and (word, after) != ("going", "to"):
            yield word, negated
            governed = True


def _negates_nothing(cue: str, before: str, after: str, rest: Iterable[str]) -> bool:
    """True of "not only", and of a "No" that answers a yes/no question."""
    if after in lexicon.ONLY:
        return True
    if cue != "no" or before not in PAUSES:
        return False
    if after in lexicon.SUBJECTS or after in lexicon.CLAUSE_STARTERS:
        return True
    # "No copper does not rust" lacks a comma. It is no double negation.
    clause = takewhile(lambda word: word not in PAUSES and word not in lexicon.CLAUSE_STARTERS, rest)
    return any(word in lexicon.VERB_CUES or word.endswith("n't") for word in clause)
