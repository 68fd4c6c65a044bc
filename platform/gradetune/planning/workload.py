"""How many tokens the data makes: measured, stated, or guessed from its characters."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from ..config.schema import Config
from ..config.training import SHARED_GROUP_SIZE
from ..data.splits import TrainingData
from ..records import FrozenModel
from ..signals.tagger import Tagger
from .hardware import catalog

CHARACTERS_PER_TOKEN = 4
_MOST_MEASURED = 5000
_USUAL_SIZE = 40
"""Answers to a question, where that is not known."""


class StepTokens(NamedTuple):
    """What one optimizer step computes, over all workers."""

    tokens: float
    heaviest: float
    """The tokens of an epoch's largest batch."""
    copied_keys: float
    """Keys that attention holds beside those of the tokens."""


class Workload(FrozenModel):
    origin: str
    answers: int
    held_out: int
    """Validation answers, which are scored after each epoch."""
    prefix: float
    prefix_spread: float
    suffix: float
    suffix_spread: float
    longest: int
    question_sizes: dict[int, int] = Field(default={})
    """How many questions have each number of answers, where that is known."""

    def batch(self, config: Config, causal: bool) -> StepTokens:
        size = min(config.train.batch_size, self.answers)
        shared = causal if config.model.shared_prefix is None else config.model.shared_prefix
        group = min(config.train.group_size or SHARED_GROUP_SIZE, size) if shared else 1
        # What is left of a question makes a short group. Those are batched together, with more prefixes.
        usual = dict.fromkeys(range(1, group + 1), self.answers / _USUAL_SIZE / group)
        sizes: Mapping[int, float] = self.question_sizes or usual
        short = sum(count for answers, count in sizes.items() if answers % group)
        in_short = min(sum(count * (answers % group) for answers, count in sizes.items()), self.answers)
        kinds: list[tuple[float, float]] = [(math.ceil(size / group), self.answers - in_short)]
        if in_short:
            filled = min(in_short, size)
            kinds.append((min(short * filled / in_short + (size - filled) / group + 0.5, size), in_short))

        def tokens(prefixes: float, deviations: float = 0) -> float:
            if shared and (questions := sum(self.question_sizes.values())) and prefixes * group <= size:
                prefixes = questions * (1 - (1 - 1 / questions) ** prefixes)  # groups of one question meet
            spread = math.sqrt(prefixes * self.prefix_spread**2 + size * self.suffix_spread**2)
            return prefixes * self.prefix + size * self.suffix + deviations * spread

        mean = sum(tokens(prefixes) * answers for prefixes, answers in kinds) / self.answers
        # The largest of n batches lies about this many deviations above their mean.
        heaviest = max(
            tokens(prefixes, math.sqrt(2 * math.log(n)))
            for prefixes, answers in kinds
            if (n := math.ceil(answers / size))
        )
        heaviest = min(heaviest, size * min(self.longest, config.prompt.max_tokens))
        # Each answer attends to its own copy of its prefix's keys, padded to the longest of its block.
        copies = shared * size * (self.prefix + 2 * self.prefix_spread)
        return StepTokens(mean, heaviest, copies)


def measured(config: Config, data: TrainingData, files: Path) -> Workload:
    """With the tokenizer in `files`, on the very path that training takes."""
    from ..modeling.exemplars import choose_exemplars
    from ..modeling.prompt import Prompt
    from ..modeling.vocabulary import Vocabulary

    prompt = Prompt(config.prompt, Vocabulary.load(files))
    tagger = Tagger(config.tagger)
    answers = data.train[:: math.ceil(len(data.train) / _MOST_MEASURED)]
    exemplars = choose_exemplars(data.train, data.scale, config.prompt.examples, np.random.default_rng(0))
    inputs = prompt.encode(answers, [tagger.of(a) for a in answers], exemplars)
    return _of_lengths("measured", data, [(len(one.prefix), len(one.suffix)) for one in inputs])


def guessed(config: Config, data: TrainingData) -> Workload:
    prompt = config.prompt
    opening = prompt.instruction + prompt.question_label + prompt.reference_label + prompt.answer_label
    lengths = []
    for answer in data.train:
        texts = opening + answer.question + answer.reference_answer, answer.student_answer + prompt.closing
        prefix, suffix = (len(text.encode(errors="replace")) / CHARACTERS_PER_TOKEN for text in texts)
        suffix = min(suffix + 1, prompt.max_tokens)
        lengths.append((min(prefix, prompt.max_tokens - suffix), suffix))
    origin = f"guessed at {CHARACTERS_PER_TOKEN} bytes a token, for lack of the tokenizer"
    return _of_lengths(origin, data, lengths)


def stated(config: Config) -> Workload | None:
    given = config.train.workload
    if not (given.answers and given.prefix_tokens and given.answer_tokens):
        return None
    return Workload(
        origin="stated in train.workload",
        answers=given.answers,
        held_out=given.answers // 5,
        prefix=given.prefix_tokens,
        prefix_spread=given.prefix_tokens / 2,
        suffix=given.answer_tokens,
        suffix_spread=given.answer_tokens / 2,
        longest=given.longest_tokens or math.ceil(3 * (given.prefix_tokens + given.answer_tokens)),
    )


def recorded(source: str) -> Workload | None:
    """The counts that come with the package, for the corpora that it knows by name."""
    if known := catalog()["corpora"].get(source.casefold()):
        return Workload(origin="recorded with SmolLM2's tokenizer and the default prompt", **known)
    return None


def _of_lengths(origin: str, data: TrainingData, lengths: Sequence[tuple[float, float]]) -> Workload:
    prefixes, suffixes = np.array(lengths, dtype=float).T
    return Workload(
        origin=origin,
        answers=len(data.train),
        held_out=len(data.validation),
        prefix=prefixes.mean(),
        prefix_spread=prefixes.std(),
        suffix=suffixes.mean(),
        suffix_spread=suffixes.std(),
        longest=math.ceil((prefixes + suffixes).max()),
        question_sizes=Counter(Counter(answer.question_key for answer in data.train).values()),
    )
