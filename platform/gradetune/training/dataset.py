"""What a network is trained on: the training answers, any made-up ones, and each epoch's inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..config.schema import Config
from ..data.answers import Answer
from ..data.scale import Scale
from ..data.splits import unit_hash
from ..evaluation.metrics import Labels
from ..evaluation.negation import negate
from ..modeling.exemplars import choose_exemplars
from ..modeling.prompt import Encoded, Prompt
from ..signals.tagger import Tagger
from .defences import made_up_answers, trained_against
from .trial_data import TrialData

_WITHOUT_EXEMPLARS = 0.25
"""The share of questions that show none in an epoch, as a new question will."""


class TrainDataset:
    def __init__(self, read: TrialData, prompt: Prompt, config: Config) -> None:
        self._data, self._prompt, self._seed = read.data, prompt, config.train.seed
        copies = negated_copies(self._data.train, self._data.scale, config.loss.negated_copies)
        if config.defence.made_up_share:
            made = made_up_answers(self._data.train, self._data.scale, config.defence, len(self._data.train))
            copies += [one.answer for one in trained_against(made, len(self._data.train), config.defence)]
        tagger = Tagger(config.tagger)
        self._answers = [*self._data.train, *copies]
        self._taggings = [signals.tagging for signals in read.train]
        self._taggings += [tagger.of(copy) for copy in copies]
        self.levels = Labels.of(self._answers, self._data.scale).levels
        self.questions = [answer.question_key for answer in self._answers]
        self.exemplars = choose_exemplars(
            self._data.train, self._data.scale, prompt.config.examples, np.random.default_rng(self._seed)
        )
        """Those that validation and the grader show."""

    def inputs(self, epoch: int, rows: Iterable[int] | None = None) -> list[Encoded]:
        """Each epoch shows other exemplars, so that the network learns to compare and not to recall."""
        rows = [*(range(len(self._answers)) if rows is None else rows)]
        if not self.exemplars:
            return [self._plain_inputs[row] for row in rows]
        random = np.random.default_rng([self._seed, epoch])
        drawn = choose_exemplars(self._data.train, self._data.scale, self._prompt.config.examples, random)
        shown = {question: own for question, own in drawn.items() if random.random() >= _WITHOUT_EXEMPLARS}
        return self._prompt.encode([self._answers[r] for r in rows], [self._taggings[r] for r in rows], shown)

    @cached_property
    def _plain_inputs(self) -> list[Encoded]:
        return self._prompt.encode(self._answers, self._taggings)

    def level_weights(self, balance: float) -> list[float] | None:
        """Each level's share to the power of -`balance`, scaled so that the mean answer weighs 1."""
        if not balance:
            return None
        weights = np.bincount(self.levels, minlength=len(self._data.scale)).clip(min=1) ** -float(balance)
        return list(weights / weights[self.levels].mean())


def negated_copies(train: Sequence[Answer], scale: Scale, share: float) -> list[Answer]:
    """Of that share of the answers with top marks, graded as contradictory or else with the lowest grade."""
    return [
        replace(answer, student_answer=negated, grade=scale.name(scale.contradictory or 0, answer))
        for answer in (train if share else ())
        if (text := answer.student_answer.strip())
        and scale.level(answer) == len(scale) - 1
        and unit_hash("negated", answer.question_key, text) < share
        and (negated := negate(text, answer.language))
    ]
