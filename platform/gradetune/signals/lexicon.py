"""What NSSC knows of English words. A change here needs a new NSSC algorithm number."""

import re
from functools import lru_cache

import snowballstemmer


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


VERB_CUES = _set(
    "not cannot "
    # As students type them.
    "dont doesnt didnt isnt arent wasnt werent cant cannt wont couldnt wouldnt shouldnt hasnt havent "
    "hadnt aint dosent doesent dosnt dident isent wasent"
)
CUES = VERB_CUES | _set(
    "no never without none nothing nobody nowhere neither unable hardly "
    "lack lacks lacked lacking fail fails failed nver neva withought"
)
CLAUSE_STARTERS = _set(
    "and but because cause cuz since so although though while whereas however therefore thus hence "
    "then if unless until when where which who as instead rather"
)
PREPOSITIONS = _set("to in into on at by with from of for through between across inside around than")
ONLY = _set("only just merely simply")
PRONOUNS = _set("i it its it's he she we you they they're there there's theres")
SUBJECTS = PRONOUNS | _set("that that's thats this these those the a an")
AUXILIARIES = _set("am is are was were do does did has had can could will would shall should may might must")
_OTHER_FUNCTION_WORDS = _set(
    "be been being done doing have having or nor yes also very too any some each every both either all such "
    "own me him her us them my your his our their itself themselves what whom whose how why here about "
    "get gets got really actually even still always longer able"
)
FUNCTION_WORDS = CLAUSE_STARTERS | PREPOSITIONS | ONLY | SUBJECTS | AUXILIARIES | _OTHER_FUNCTION_WORDS
ALTERNATIVES = _set("or else alternatively")
DOUBTS = _set("either maybe perhaps possibly possibility might guess guesses")


@lru_cache(maxsize=65_536)
def stem(word: str, stemmer: str = "english") -> str:
    if word.isdigit():
        return word
    return str(snowballstemmer.stemmer(stemmer).stemWord(word))  # a stemmer is not thread-safe


# The rest is read by algorithm 2 alone.

ANY_VERB_CUE = re.compile(
    r"(?:d[oe]{1,2}s+e?|did+e?|is+e?|was+e?|were?|are|[cw]o?u[ld]{1,2}e?|sho?u[ld]{1,2}e?|ha[sd]|have?|must)"
    r"n+(?:'?t'?|ot)|(?:does|did|is|are|was|were|could|would|should)n|d[oi]?n+t|donot|can+o+t+|no+t+|nto"
)
WITHOUT = re.compile(r"wh?i?(?:th|ht|t|h)(?:ou|uo|o|ow|ough)t|withou")
MORE_CUES = _set("nevr nevar nothin nuthing niether noone absence devoid incapable impossible scarcely")
QUANTIFIERS = _set("no none nothing nobody nowhere neither nothin nuthing noone")
"""After another cue these repeat its negation, as in "does not have no mass"."""
VAGUE_WORDS = _set("anything anyone anybody anywhere anymore something someone somewhere maybe perhaps")
ABSENT = _set("absent missing")
CEASING = _set("stop stops stopped quit quits cease ceases ceased")
CONDITIONS = _set("if when whenever whether until")
OPINIONS = _set("think thinks believe believes suppose guess")
"""A negation passes through these to the clause that follows, as in "I do not think that it floats"."""
LIGHT_WORDS = _set(
    "make makes made contain contains contained include includes use uses used give gives go goes going "
    "become becomes seem seems appear appears need needs much many more enough lot quite yet ever out one"
)
"""They say too little to be what a negation denies: "not made of iron" denies the iron."""

_AFFIXED = re.compile(
    r"un(?!der|i[^mn]|cle|an)(\w{4,})|non(?!sense|ethe)(\w{3,})|(?!regard|never|none)(\w{3,})less"
    r"|(?:in|im|ir|il)(complete|correct|accura|active|soluble|visible|dependen|direct|organic|valid|suffic"
    r"|efficien|effective|consisten|elastic|finite|pure|permeable|mobile|mutable|regular|relevant|reversible"
    r"|legal)(\w*)|dis(connect|agree|continu|similar|allow|advantage)(\w*)"
)
_NOT_SAME = _set("different differ differs")


def affirmative(word: str) -> str:
    """The word that this one negates by itself, or else this one.

    >>> [affirmative(word) for word in ("unequal", "colourless", "different", "uniform", "inside")]
    ['equal', 'colour', 'same', 'uniform', 'inside']
    """
    if not word.isdigit() and (found := _AFFIXED.fullmatch(word)):
        return "".join(filter(None, found.groups()))
    return "same" if word in _NOT_SAME else word
