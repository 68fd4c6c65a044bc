"""Which words of an English text stand in the scope of a negation.

A cue negates what follows it, up to the end of its clause or of the phrase that it governs.
A second cue inside that scope affirms again. A change here needs a new NSSC algorithm number.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

from .words import PAUSES, words_and_pauses


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VERB_CUES = _set(
    "not cannot "
    # As students type them.
    "dont doesnt didnt isnt arent wasnt werent cant cannt wont couldnt wouldnt shouldnt hasnt havent "
    "hadnt aint dosent doesent dosnt dident isent wasent"
)
_CUES = _VERB_CUES | _set(
    "no never without none nothing nobody nowhere neither unable hardly "
    "lack lacks lacked lacking fail fails failed nver neva withought"
)
_CLAUSE_STARTERS = _set(
    "and but because cause cuz since so although though while whereas however therefore thus hence "
    "then if unless until when where which who as instead rather"
)
_PREPOSITIONS = _set("to in into on at by with from of for through between across inside around than")
_ONLY = _set("only just merely simply")
_SUBJECTS = _set(
    "i it its it's he she we you they they're there there's theres "
    "that that's thats this these those the a an"
)
_OTHER_FUNCTION_WORDS = _set(
    "am is are was were be been being do does did done doing have has had having can could will would "
    "shall should may might must or nor yes also very too any some each every both either all such own "
    "me him her us them my your his our their itself themselves what whom whose how why here about "
    "get gets got really actually even still always longer able"
)
FUNCTION_WORDS = _CLAUSE_STARTERS | _PREPOSITIONS | _ONLY | _SUBJECTS | _OTHER_FUNCTION_WORDS


def content_words(text: str, extra_cues: Collection[str] = ()) -> Iterator[tuple[str, bool]]:
    """Each content word, and whether it is negated.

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
        elif word in _CUES or word.endswith("n't") or word in extra_cues:
            rest = map(tokens.__getitem__, range(position + 1, len(tokens)))
            if not _negates_nothing(word, before, after, rest):
                negated, governed = not negated, False
        elif word in PAUSES or (word in _CLAUSE_STARTERS and not (word in ("as", "so") and not governed)):
            negated = False
        elif word in _PREPOSITIONS and governed:
            negated = False  # "not connected to the battery" denies the connection, not the battery
        elif word not in FUNCTION_WORDS and (word, after) != ("going", "to"):
            yield word, negated
            governed = True


def _negates_nothing(cue: str, before: str, after: str, rest: Iterable[str]) -> bool:
    """True of "not only", and of a "No" that answers a yes/no question."""
    if after in _ONLY:
        return True
    if cue != "no" or before not in PAUSES:
        return False
    if after in _SUBJECTS or after in _CLAUSE_STARTERS:
        return True
    # "No copper does not rust" lacks a comma. It is no double negation.
    clause = takewhile(lambda word: word not in PAUSES and word not in _CLAUSE_STARTERS, rest)
    return any(word in _VERB_CUES or word.endswith("n't") for word in clause)
