"""Fitting a grader's safeguards: the detectors for its flags, and the held-out grades behind its promise."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..data.scale import Scale
from ..data.splits import unit_hash
from ..evaluation.metrics import Labels
from ..grader.review import HeldOutGrades
from ..grader.spec import DETECTORS, HELD_OUT, GraderSpec
from ..modeling.flags import Detectors
from ..modeling.stack import Array, Encoding
from ..signals.questions import question_hashes
from .defences import fit_detectors, made_up_answers
from .features import Features
from .records import Fit, Job, read_training_data
from .stacking import Rows


def held_out_grades(
    rows: Rows,
    logits: Array,
    given: NDArray[np.intp],
    is_new: NDArray[np.bool_],
    known: Sequence[Answer],
    scale: Scale,
    fit: Fit,
    detectors: Detectors | None,
) -> HeldOutGrades:
    """`known` are the answers that the final grader trains on. `logits` may cover the rows twice."""
    times, positions = len(logits) // len(rows.answers), np.array(scale.positions)[given]
    answers, flagged = [*rows.answers] * times, np.zeros(len(logits), bool)
    if detectors:
        parts = np.split(positions, times)
        flagged = np.concatenate(
            [detectors.raised(rows.answers, rows.signals, rows.encoding, part).any(1) for part in parts]
        )
    graded = [
        replace(a, grade=scale.name(level, a)) for a, level in zip(answers, given.tolist(), strict=True)
    ]
    truth, output, units = (
        Labels.of(answers, scale),
        Labels.of(graded, scale),
        np.array([*map(scale.unit, answers)]),
    )
    return HeldOutGrades(
        logits=logits.astype(np.float32),
        temperature=np.array([fit.calibration.temperature]),
        cut_points=np.array(fit.cut_points, float),
        coefficients=np.array(fit.coefficients, float),
        given=given,
        true_levels=truth.levels,
        errors=abs(output.values - truth.values) * units,
        units=units,
        questions=np.unique(question_hashes(answers), return_inverse=True)[1],
        is_new=is_new,
        flagged=flagged | np.tile(rows.encoding.cut, times),
        known_questions=np.unique(question_hashes(known)),
    )


def add_safeguards(job: Job, fit: Fit, folder: Path) -> None:
    """To the export of a network or of NSSC. With no frozen model, their detectors read the text alone."""
    config, data, detectors = job.config, read_training_data(job.study), None
    if not (config.defence.enabled or config.grade.guarantee):
        return
    features = Features.of(job)

    def rows(answers: Sequence[Answer]) -> Rows:
        return Rows(answers, features.read(job, answers), Encoding.none(len(answers)))

    if made := made_up_answers(data.train, data.scale, config.defence, joining=0):
        real = rows(sorted(data.train, key=lambda a: unit_hash("order", a.question_key, a.student_answer)))
        made_up, kinds = rows([one.answer for one in made]), [one.kind for one in made]
        detectors, _ = fit_detectors(real, made_up, kinds, data.scale, config.defence.false_flags)
        detectors.save(folder / DETECTORS)
    if promises := config.grade.guarantee and bool(fit.logits):
        predicted = np.array(fit.logits), np.array(fit.predictions), np.array(data.unseen_question())
        calibrated = data.scale, fit, detectors
        held = held_out_grades(rows(data.validation), *predicted, features.data.train, *calibrated)
        held.save(folder / HELD_OUT)
    added = {"flags": bool(detectors), "held_out": "validation" if promises else None}
    GraderSpec.load(folder).model_copy(update=added).save(folder)
