"""A stack: cheap members that each score every grade, and a linear layer that weighs them.

Two members are linear in the answer's n-grams, and two in a frozen encoder's states. Of each pair, one holds
for all questions and one has weights for each question. The layer also reads the signals, and has one set of
weights for known questions and one for new.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..signals.hashes import question_hashes
from ..signals.languages import language
from ..signals.reading import Signals
from .arrays import StoredArrays
from .batch import Array, Batch
from .calibration import probabilities
from .memory import Memory


@dataclass(frozen=True)
class Stack(StoredArrays):
    """Holds hashes and weights, and no text. A change to its inputs needs a new grader format."""

    questions: NDArray[np.uint64]
    """The `question_hash` of each known question, sorted."""
    ngram_keys: NDArray[np.uint64]
    ngram_weights: NDArray[np.float32]
    memory_keys: NDArray[np.uint64]
    memory_weights: NDArray[np.float32]
    state_mean: Array
    state_scale: Array
    head: Array
    """[states, levels]"""
    question_heads: Array
    """[questions, states, levels]"""
    known_layer: Array
    """[inputs + 1, levels], on the four members' scores, the signals and a constant."""
    new_layer: Array
    """Likewise, without the two members that need the question."""

    def knows(self, answers: Sequence[Answer]) -> NDArray[np.bool_]:
        return np.isin(question_hashes(answers), self.questions)

    def logits(self, batch: Batch) -> Array:
        answers, encoding = batch.answers, batch.encoding
        states = (encoding.states - self.state_mean) / self.state_scale
        known, places = self.knows(answers), np.searchsorted(self.questions, question_hashes(answers))
        shared: list[Array] = [
            states @ self.head,
            Memory(self.ngram_keys, self.ngram_weights).evidence(pooled(answers)),
        ]
        own: list[Array] = [
            np.zeros_like(shared[0]),
            Memory(self.memory_keys, self.memory_weights).evidence(answers),
        ]
        for place in np.unique(places[known]):
            own[0][places == place] = states[places == place] @ self.question_heads[place]
        rest: list[Array] = [signal_features(batch), np.ones(len(answers))]
        return np.where(
            known[:, None],
            np.column_stack([*shared, *own, *rest]) @ self.known_layer,
            np.column_stack([*shared, *rest]) @ self.new_layer,
        )


def pooled(answers: Sequence[Answer]) -> list[Answer]:
    """As if all answered one question, so that a memory of them holds for any."""
    return [
        replace(answer, question="", reference_answer="", question_id="", known_as=None) for answer in answers
    ]


def signal_features(batch: Batch) -> Array:
    """[answers, features]: NSSC's signals, overlaps, lengths, and the entailment model's own verdict."""
    own = batch.encoding.logits
    verdict = [own, probabilities(own, 1.0)] if own.shape[1] else []
    return np.column_stack([np.array(list(map(_overlaps, batch.answers, batch.signals))), *verdict])


def _overlaps(answer: Answer, signals: Signals) -> list[float]:
    texts = answer.student_answer, answer.question, signals.tagging.reference, " ".join(answer.references)
    own, asked, wanted, of_all = (_terms(text, answer.language) for text in texts)
    allowed = of_all.stems

    def share(whole: frozenset[str], within: frozenset[str]) -> float:
        return len(whole & within) / max(len(whole), 1)

    return [
        signals.tagging.similarity,
        signals.match.coverage,
        signals.match.consistency,
        share(own.stems, allowed),
        share(own.stems, asked.stems),
        share(own.stems, allowed | asked.stems),
        share(allowed - asked.stems, own.stems),
        share(wanted.letters, own.letters),
        share(own.letters, wanted.letters),
        share(wanted.letters - asked.letters, own.letters),
        log1p(own.length),
        log1p(wanted.length),
        own.negated,
        wanted.negated,
        own.stems.isdisjoint(allowed | asked.stems),
    ]


class _Terms(NamedTuple):
    stems: frozenset[str]
    letters: frozenset[str]
    """Each run of four, which a misspelt word still shares."""
    length: int
    negated: bool


@lru_cache(maxsize=256)
def _terms(text: str, code: str) -> _Terms:
    rules = language(code)
    found = rules.words(text)
    spaced = f" {' '.join(found)} "
    letters = frozenset(spaced[start : start + 4] for start in range(len(spaced) - 3))
    return _Terms(frozenset(map(rules.stem, found)), letters, len(found), rules.has_cue(found))
