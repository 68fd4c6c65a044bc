"""What a stack's out-of-fold logits give: its calibration, its scores, and the grades behind its promise."""

from collections.abc import Sequence

import numpy as np

from ..config.schema import SearchConfig
from ..data.answers import Answer
from ..data.scale import Scale
from ..data.splits import TrainingData, unit_hash
from ..grader.review import HeldOutGrades
from ..modeling.calibration import decide, nll, probabilities
from ..modeling.flags import Detectors
from ..signals import nssc
from .records import Coefficients, Fit
from .safeguards_fit import held_out_grades
from .stacking import FittedStack, Rows
from .validation import Validation

_BLOCKS, _FEWEST_QUESTIONS = 25, 10


def cross_validate(
    rows: Rows,
    fitted: FittedStack,
    scale: Scale,
    config: SearchConfig,
    candidates: Sequence[Coefficients],
    questions: int,
) -> tuple[Fit, dict[str, float]]:
    """Each answer is scored twice: as an answer to a known question, and to a new one.

    `questions` is how many were trained on.
    """
    _, known, new = fitted
    count, times = len(known), 2 if questions > 1 or config.validation == "questions" else 1
    answers, logits = [*rows.answers[:count]] * times, np.concatenate([known, new][:times])
    unseen = np.arange(len(answers)) >= count
    validation = Validation(TrainingData(scale, [], answers), config, unseen)
    fit, metrics = validation.fit(1, logits, [*rows.signals[:count]] * times, candidates)
    losses = nll(logits, fit.calibration.temperature, validation.truth.levels)
    draws = [
        unit_hash(a.question_key) if questions >= _FEWEST_QUESTIONS else draw("block", a) for a in answers
    ]
    blocks = (
        ((np.array(draws) * _BLOCKS).astype(int) == block) & validation.counted for block in range(_BLOCKS)
    )
    means = tuple((int(own.sum()), float(losses[own].mean()) if own.any() else 0.0) for own in blocks)
    return fit.model_copy(update={"fold_losses": (means,)}), metrics


def out_of_fold_grades(
    rows: Rows, fitted: FittedStack, scale: Scale, fit: Fit, detectors: Detectors | None
) -> HeldOutGrades:
    """`rows` are all that the stack trained on. The logits may cover only the first."""
    scored = rows[: len(fitted.known)]
    times = 2 if len({answer.question_key for answer in rows.answers}) > 1 else 1
    logits, temperature = np.concatenate([fitted.known, fitted.new][:times]), fit.calibration.temperature
    levels = decide(probabilities(logits, temperature), scale.positions, fit.cut_points)
    given = nssc.adjust(levels, [*scored.signals] * times, fit.coefficients, scale)
    is_new = np.arange(len(logits)) >= len(fitted.known)
    return held_out_grades(scored, logits, given, is_new, rows.answers, scale, fit, detectors)


def draw(purpose: str, answer: Answer) -> float:
    return unit_hash(purpose, answer.question_key, answer.student_answer)
