"""A study's trials as candidates for `select`, and the record of what it selected."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..config.schema import SearchConfig
from ..data.answers import Answer
from ..data.splits import TrainingData, shuffled
from ..evaluation.metrics import Floats, sign
from ..fitting.selection import Candidate, HeldOutAnswers, cross_fitted
from ..grader.blend import Blend
from ..members import LEARNERS
from ..signals.reading import Signals
from ..training.records import Coefficients, Job, Selection, Trial
from ..training.trial_data import TrialData
from ..training.validation import Validation
from .formats import out_of_fold_logits


def held_out_answers(data: TrainingData, config: SearchConfig) -> HeldOutAnswers:
    """The validation answers. Then each training answer twice, for the candidates that cross-validate."""
    twice = [answer for answer in shuffled(data.train) for _ in range(2)]
    is_new = [*data.unseen_question(), *[False, True] * len(data.train)]
    return HeldOutAnswers.of([*data.validation, *twice], is_new, data.scale, config.validation)


def candidate(trial: Trial, job: Job) -> Candidate:
    """Its name is its number."""
    assert trial.best
    logits = np.array(trial.best.logits)
    if LEARNERS[trial.member].cross_validates and (folds := out_of_fold_logits(job)):
        logits = np.concatenate([logits, np.stack(folds, axis=1).reshape(-1, logits.shape[1])])
    return Candidate(
        str(trial.number),
        trial.member,
        sign(job.config.search.metric) * trial.best.value,
        logits / trial.best.calibration.temperature,
        trial.grading_seconds or 0.0,
        trial.best.missed_by_flags,
        base=None if trial.base is None else str(trial.base),
    )


class OutOfFold(NamedTuple):
    """The blend of the members that cross-validate. Each training answer stands twice."""

    answers: Sequence[Answer]
    signals: Sequence[Signals]
    is_new: Sequence[bool]
    logits: Floats

    @classmethod
    def of(cls, job: Job, members: Sequence[Candidate], held_out: HeldOutAnswers) -> Self:
        first = len((data := job.data()).validation)
        logits = cross_fitted([one for one in members if LEARNERS[one.kind].cross_validates], held_out)[
            first:
        ]
        answers = [answer for answer in shuffled(data.train)[: len(logits) // 2] for _ in range(2)]
        return cls(answers, TrialData.of(job).signals(answers), [False, True] * (len(logits) // 2), logits)

    def scoring(self, job: Job) -> Validation:
        data = TrainingData(job.data().scale, [], self.answers)
        return Validation(data, job.config.search, np.array(self.is_new))


def selection_of(
    job: Job,
    members: Sequence[tuple[Trial, Candidate]],
    blend: Blend,
    held_out: HeldOutAnswers,
    coefficients: Sequence[Coefficients],
) -> Selection:
    """`job` is the lead's. Alone, that keeps what its own trial chose."""
    (lead, *others), candidates = zip(*members, strict=True)
    selection = Selection.of_one(lead)
    if not others:
        return selection
    validation, signals = Validation(job.data(), job.config.search), TrialData.of(job).validation
    steps = list(selection.steps)
    for count in range(2, len(members) + 1):
        logits = cross_fitted(candidates[:count], held_out)[: len(signals)]
        fit, metrics = validation.fit(
            selection.fit.epoch, logits, signals, coefficients or (job.config.nssc.coefficients,)
        )
        steps.append(metrics)
    if all(LEARNERS[one.kind].cross_validates for one in candidates):
        folds = OutOfFold.of(job, candidates, held_out)
        _, more = folds.scoring(job).fit(1, folds.logits, folds.signals, [fit.coefficients])
        metrics = metrics | {f"cross_{name}": value for name, value in more.items()}
    temperatures = [trial.best.calibration.temperature for trial, _ in members if trial.best]
    known, new = (np.divide([*own.values()], temperatures).tolist() for own in (blend.known, blend.new))
    return Selection(
        trials=tuple(trial.number for trial, _ in members),
        fit=fit.model_copy(update={"logits": ()}),
        metrics=metrics,
        weights=known,
        new_weights=new,
        steps=steps,
    )
