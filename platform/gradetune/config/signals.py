"""Settings of the tagger and of NSSC."""

from itertools import pairwise
from typing import Literal

from pydantic import Field, field_validator

from ..records import FrozenModel

PAPER_THRESHOLDS = (0.8, 0.6, 0.35, 0.2)
PAPER_NSSC = {"alpha": 0.6, "beta": 0.3, "gamma": 0.4}


def _single_words(cues: tuple[str, ...]) -> tuple[str, ...]:
    """Cues are compared with one word at a time. In scripts without spaces, a word is one character."""
    import regex

    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    word = rf"[{unspaced}]\p{{M}}*|(?:(?![{unspaced}])[\p{{L}}\p{{N}}\p{{M}}'’‘])*"
    for cue in cues:
        if not regex.fullmatch(word, cue.strip()):
            raise ValueError(
                f"{cue!r} is several words, and would never match. Give the one word that negates"
            )
    return cues


class TaggerConfig(FrozenModel):
    thresholds: tuple[float, ...] = Field(PAPER_THRESHOLDS, min_length=1)
    """The similarities that separate the tags, highest first. n thresholds give [DIFF0] to [DIFFn]."""
    similarity: Literal["both", "jaccard", "edit"] = "both"
    """Word Jaccard, word edit similarity, or their mean."""
    negation_rule: bool = True
    """Give the last tag when just one of the two texts holds a negation cue."""
    negation_cues: tuple[str, ...] = ("not", "no", "never", "cannot")
    """Words that are cues for that rule. Another language has its own, and takes any that you add."""
    negation_suffixes: tuple[str, ...] = ("n't",)
    """Word endings that are cues for that rule."""
    reference: Literal["first", "closest", "shared_words", "top_graded"] = "first"
    """Which of several references is used: the first best one, or the most similar. Data without references
    gets `shared_words`, those that mark its top-graded answers. With `top_graded` such answers stand in
    whole, and **the grader stores their text**."""
    languages: tuple[str, ...] = Field(("en",), min_length=1)
    """The languages of the training data, commonest first. It follows from `data.language`."""

    _cues = field_validator("negation_cues", "negation_suffixes")(_single_words)

    @property
    def quotes(self) -> bool:
        """Whether students' own answers may stand in for a reference."""
        return self.reference == "top_graded"

    @field_validator("thresholds")
    @classmethod
    def _fall(cls, thresholds: tuple[float, ...]) -> tuple[float, ...]:
        if thresholds[0] > 1 or any(high <= low for high, low in pairwise((*thresholds, 0.0))):
            raise ValueError("thresholds must fall strictly, from at most 1 to above 0, like [0.8, 0.5, 0.2]")
        return thresholds


class NsscConfig(FrozenModel):
    alpha: float = Field(1.0, ge=0)
    """α, the weight of similarity. With `method: nssc` the default is 0.6."""
    beta: float = Field(0.0, ge=0)
    """β, the weight of concept coverage. With `method: nssc` the default is 0.3."""
    gamma: float = Field(0.0, ge=0)
    """γ, the penalty for reversed concepts. With `method: nssc` the default is 0.4."""
    consistency: Literal["binary", "soft"] = "soft"
    """`binary` is 0 once any matched concept is reversed. `soft` falls by their weighted share."""
    similarity: Literal["plain", "weighted"] = "plain"
    """With `method: nssc`: pool token embeddings evenly, or by IDF."""
    weights: dict[str, float] = Field(default={})
    """Weights of words as concepts, replacing their IDF. 0 drops a word."""
    extra_cues: tuple[str, ...] = ()
    """More words that negate what follows them."""
    question_weight: float = Field(1.0, gt=0, le=1)
    """Scales the IDF of concepts that the question also names, since an answer can merely repeat them."""
    algorithm: int = Field(2, ge=1, le=2)
    """How negation is read: 1 word by word, 2 by clauses. A stored grader or study keeps its own."""

    _cues = field_validator("extra_cues")(_single_words)

    @property
    def coefficients(self) -> tuple[float, float, float]:
        return self.alpha, self.beta, self.gamma

    @field_validator("weights")
    @classmethod
    def _not_negative(cls, weights: dict[str, float]) -> dict[str, float]:
        if any(weight < 0 for weight in weights.values()):
            raise ValueError("a weight cannot be negative")
        return weights
