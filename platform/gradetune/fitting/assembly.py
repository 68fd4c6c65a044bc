"""Making a grader of its members, for a study or an update: refits, flags, promise and profile."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.answers import Answer
from ..data.scale import Scale
from ..evaluation.metrics import Labels
from ..grader.blend import Blend
from ..grader.drift import Profile, measures
from ..grader.learnt import LearntGrades
from ..grader.review import HeldOutGrades
from ..grader.spec import DETECTORS, HELD_OUT, LEARNT, GraderSpec
from ..members import LEARNERS
from ..members.base import FitData, Refit
from ..members.cross_validation import fit_out_of_fold
from ..modeling.batch import Batch
from ..modeling.calibration import decide, probabilities
from ..modeling.flags import Detectors
from ..modeling.outputs import Outputs
from ..signals import nssc
from ..signals.hashes import question_hashes
from ..storage import Folder
from ..training.records import Fit
from .selection import Candidate, HeldOutAnswers, weigh


class Predicted(NamedTuple):
    """What some of a grader's members made of answers that they had not learnt."""

    source: Literal["cross_validation", "validation"]
    members: Blend
    batch: Batch
    """The fit's logits may cover it twice."""
    is_new: NDArray[np.bool_]
    fit: Fit


def refit_members(
    spec: GraderSpec, folder: Path, data: FitData, outputs: dict[str, Outputs]
) -> dict[str, Refit]:
    """The quick ones go first. The others then share any time until `data.deadline`."""
    slow = [name for name, member in spec.members.items() if not LEARNERS[member.kind].cross_validates]
    refits = {}
    for name in sorted(spec.members, key=slow.__contains__):
        member, own = spec.members[name], replace(data, kept=outputs.setdefault(name, {}))
        if name in slow and data.deadline:
            own = replace(
                own, deadline=time.time() + (data.deadline - time.time()) / len(slow[slow.index(name) :])
            )
        refits[name] = LEARNERS[member.kind].refit(member, folder / member.folder, own)
    return refits


def out_of_fold(spec: GraderSpec, refits: Mapping[str, Refit], data: FitData, count: int) -> Predicted:
    """Of the members that cross-validate, for the first `count` answers."""
    logits = {
        name: np.concatenate([own.known[:count], own.new[:count]])
        for name, own in refits.items()
        if own.known is not None and own.new is not None
    }
    batch, is_new = data.batch[:count], np.arange(2 * count) >= count
    held_out = HeldOutAnswers.of([*batch.answers] * 2, is_new.tolist(), data.scale)
    blend = weigh(
        [Candidate(name, spec.members[name].kind, logits=own) for name, own in logits.items()], held_out
    )
    search = data.config.search.model_copy(update={"validation": "both"})
    known, new = np.split(blend.logits(logits, ~is_new), 2)
    fit, _ = fit_out_of_fold(data.batch, known, new, data.scale, search, [spec.nssc.coefficients])
    return Predicted("cross_validation", blend, batch, is_new[: len(fit.logits)], fit)


def assemble(
    spec: GraderSpec,
    folder: Path,
    learnt: Sequence[Answer],
    predicted: Predicted | None,
    detectors: Detectors | None,
    promises: bool,
) -> None:
    """Write all that the grader needs beside its members' files."""
    changes: dict[str, object] = {"flags": detectors is not None, "held_out": None, "promised": None}
    if detectors:
        detectors.save(folder / DETECTORS)
    if LEARNERS[spec.lead.kind].cross_validates:  # a study of one model measures that model alone
        LearntGrades.of(learnt, spec.scale).save(folder / LEARNT)
        changes["recalls"] = True
    if predicted:
        fit, positions = predicted.fit, spec.scale.positions
        rows = zip(predicted.batch.answers, predicted.batch.signals, fit.predictions, strict=False)
        Profile.of(measures(a, read.tagging.similarity, positions[n]) for a, read, n in rows).write(
            Folder.at(folder)
        )
        if predicted.members.known.keys() == spec.members.keys():
            changes |= {
                "blend": predicted.members,
                "calibration": fit.calibration,
                "cut_points": fit.cut_points,
            }
        if promises and fit.logits:
            held_out_grades(spec.scale, predicted, learnt, detectors).save(folder / HELD_OUT)
            changes |= {"held_out": predicted.source, "promised": predicted.members}
    spec.model_copy(update=changes).save(folder)


def held_out_grades(
    scale: Scale, predicted: Predicted, learnt: Sequence[Answer], detectors: Detectors | None
) -> HeldOutGrades:
    batch, fit, logits = predicted.batch, predicted.fit, np.array(predicted.fit.logits)
    times = len(logits) // len(batch)
    answers, given = [*batch.answers] * times, np.array(fit.predictions)
    if predicted.source == "cross_validation":  # these folds chose nothing, so the grader's own rule applies
        levels = decide(probabilities(logits, fit.calibration.temperature), scale.positions, fit.cut_points)
        given = nssc.adjust(levels, [*batch.signals] * times, fit.coefficients, scale)
    flagged = np.tile(batch.encoding.cut, times)
    if detectors:
        parts = np.split(np.array(scale.positions)[given], times)
        flagged = flagged | np.concatenate([detectors.raised(batch, part).any(1) for part in parts])
    graded = [
        replace(a, grade=scale.name(level, a)) for a, level in zip(answers, given.tolist(), strict=True)
    ]
    truth, units = Labels.of(answers, scale), np.array([*map(scale.unit, answers)])
    return HeldOutGrades(
        logits=logits.astype(np.float32),
        temperature=np.array([fit.calibration.temperature]),
        cut_points=np.array(fit.cut_points, float),
        coefficients=np.array(fit.coefficients, float),
        given=given,
        true_levels=truth.levels,
        errors=abs(Labels.of(graded, scale).values - truth.values) * units,
        units=units,
        questions=np.unique(question_hashes(answers), return_inverse=True)[1],
        is_new=predicted.is_new,
        flagged=flagged,
        known_questions=np.unique(question_hashes(learnt)),
    )
