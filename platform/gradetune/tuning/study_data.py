"""A study's answers: read, split and checked."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..config.schema import Config
from ..data.answers import Answer
from ..data.facts import settings_from
from ..data.sources import read_corpus
from ..data.splits import TrainingData, separate
from ..errors import InputError
from ..evaluation.data_checks import lower_maxima, too_good
from ..members import LEARNERS
from ..modeling.pretrained import fetch, warn_if_unreadable
from ..signals.languages import without_rules
from ..signals.questions import QuestionIndex
from ..training.validation import Validation
from .experiment import as_name
from .staging import models_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyData:
    name: str
    training: TrainingData
    test: list[Answer]
    facts: dict[str, Any]
    """The settings that follow from the data."""

    @classmethod
    def read(cls, config: Config) -> "StudyData":
        """An answer's id is often its student's, so none is kept."""
        corpus = read_corpus(config.data.source or "", config.data).graded()
        if config.data.features and not any(a.grade or a.grade_columns for a in corpus.answers):
            raise InputError(
                "data.features: no other column holds the grade. A column that does gives it away, so "
                "take it out of data.features, or name the grade with data.columns.grade=HEADER."
            )
        answers = QuestionIndex().unified([replace(answer, id="") for answer in corpus.answers])
        training, test = separate(answers, config.data, config.tagger.quotes)
        Validation(training, config.search)  # refuses data that leaves nothing to choose on
        for learner in LEARNERS.values():
            learner.check(config, training)
        facts = settings_from(training.merged().train, config.tagger)
        return cls(as_name(corpus.name) or "grader", training, test, facts)

    def settings(self, given: Collection[str]) -> dict[str, Any]:
        """Of its facts, a user can turn off only the rubric."""
        return {key: own for key, own in self.facts.items() if not (key == "prompt.rubric" and key in given)}

    def warn(self, config: Config) -> None:
        """Of what would make the study's scores misleading."""
        answers = [*self.training.merged().train, *self.test]
        for problem in (*too_good(answers), *lower_maxima(answers, self.training.scale)):
            if problem["count"]:
                log.warning(
                    "%s See %s, one of %d.", problem["message"], problem["examples"][0], problem["count"]
                )
        if warning := without_rules(config.tagger.languages):
            log.warning("%s", warning)
        for model, revision in models_of(config).items():
            warn_if_unreadable(
                model, fetch(model, revision, weights=False), (a.student_answer for a in answers)
            )
