"""What an update needs of a version: the answers that it learnt from, and its models' outputs for them.

It quotes students, so it is never among the model's files.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from ..config.loading import with_overrides
from ..config.schema import Config
from ..data.answers import Answer
from ..evaluation.made_up import MadeUp
from ..modeling.outputs import OUTPUTS, Outputs, save_outputs
from ..records import Record
from ..storage import Folder

TRAINING_SET = "training"
"""The name of its folder."""


class TrainingSet(Record):
    FILE: ClassVar[str] = "answers.json"
    NEWEST_FORMAT: ClassVar[int] = 2
    format: int = NEWEST_FORMAT
    config: Config
    answers: tuple[Answer, ...]
    reviewed: tuple[Answer, ...] = ()
    """More answers, which a person graded only because they were hard. They are no fair sample."""
    made_up: tuple[MadeUp, ...] = ()
    """Those that its stack was trained against."""

    def upgraded(self) -> Self:
        """Format 1 has the defaults of its day, which put students' text into MLflow and the model."""
        private: dict[str, str | None] = {"gate.keep_answers": None}
        private |= {"tagger.reference": "shared_words"} if self.config.tagger.quotes else {}
        config = with_overrides(self.config, private) if self.format == 1 else self.config
        return self.model_copy(update={"config": config, "format": self.NEWEST_FORMAT})

    def store(self, folder: Folder, outputs: Mapping[str, Outputs]) -> None:
        """Without students' ids, raters' scores and the names of files."""
        folder.remove()
        with folder.writing() as path:
            save_outputs(path / OUTPUTS, outputs)
        self.write(folder, answers=tuple(map(bare, self.answers)), reviewed=tuple(map(bare, self.reviewed)))
        folder.seal()


def bare(answer: Answer) -> Answer:
    return replace(
        answer, id="", origin="A stored answer", ratings=(), grade_columns=(), known_as=None, split="train"
    )
