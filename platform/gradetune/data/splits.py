"""Which answers train, which validate and which test. No grade has a say in it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..config.schema import DataConfig
from ..errors import InputError
from .answers import Answer
from .scale import Scale, infer_scale
from .top_graded import StandIns


@dataclass(frozen=True)
class TrainingData:
    """All that a search may look at."""

    scale: Scale
    train: Sequence[Answer]
    validation: Sequence[Answer]

    def unseen_question(self) -> list[bool]:
        """For each validation answer, whether its whole question is held out."""
        seen = {answer.question_key for answer in self.train}
        return [answer.question_key not in seen for answer in self.validation]

    def merged(self) -> "TrainingData":
        """The data of a refit."""
        return TrainingData(self.scale, [*self.train, *self.validation], [])


def unit_hash(*texts: str) -> float:
    """A number in [0, 1) that depends on the texts alone."""
    return int.from_bytes(hashlib.sha256("\x1e".join(texts).encode()).digest()[:6]) / 2**48


def assign_splits(answers: Sequence[Answer], config: DataConfig) -> list[Answer]:
    """Carve the test and validation splits that the data lacks out of its training answers.

    An answer's side follows from a hash of its question and text: a test answer stays one as the file
    grows, and copies of one answer are never on both sides. Validation's questions are a fixed share of
    all questions, so new ones can displace them. Give it answers that a `QuestionIndex` has unified.
    """

    def draw(purpose: str, answer: Answer) -> float:
        return unit_hash(purpose, answer.question_key, answer.wording)

    given = {answer.split for answer in answers}
    assigned = list(answers)
    if not any(split.startswith("test") for split in given):
        assigned = [
            replace(a, split="test") if a.split == "train" and draw("test", a) < config.test_share else a
            for a in assigned
        ]
    if "validation" in given:
        return assigned
    # A question that is held out whole must have a reference, or there is nothing to grade it by.
    questions = sorted(
        {a.question_key for a in assigned if a.split == "train" and a.reference_answer}, key=unit_hash
    )
    held_out = set(
        questions[: min(int(len(questions) * config.validation_question_share + 0.5), len(questions) - 1)]
    )
    return [
        replace(a, split="validation")
        if a.split == "train"
        and (a.question_key in held_out or draw("validation", a) < config.validation_answer_share)
        else a
        for a in assigned
    ]


def separate(
    answers: Sequence[Answer], config: DataConfig, quotes: bool = False
) -> tuple[TrainingData, list[Answer]]:
    """The data that a search may see, and the test answers, which not even the scale depends on."""
    assigned = assign_splits(answers, config)
    train = [answer for answer in assigned if answer.split == "train"]
    validation = [answer for answer in assigned if answer.split == "validation"]
    test = [answer for answer in assigned if answer.split.startswith("test")]
    if not train:
        raise InputError("The data leaves no training answers. Add a train split, or lower data.test_share.")
    scale = infer_scale([*train, *validation], config)
    # A wrong test grade is refused now, not after hours of training.
    if config.levels and not scale.relative:
        infer_scale(test, config)
    for answer in test:
        scale.value(answer)
    stand_ins = StandIns(train, scale, quotes)
    train, validation, test = ([*map(stand_ins.given, part)] for part in (train, validation, test))
    return TrainingData(scale, train, validation), test


def shuffled(answers: Sequence[Answer]) -> list[Answer]:
    """In an order of which any first part is a fair sample. Out-of-fold logits are stored in it."""
    return sorted(answers, key=lambda a: unit_hash("order", a.question_key, a.student_answer))
