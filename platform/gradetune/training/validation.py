"""Scoring an epoch on the validation answers, with the inner search for NSSC's α, β and γ."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..config.schema import SearchConfig
from ..data.splits import TrainingData, unit_hash
from ..errors import InputError
from ..evaluation.metrics import Floats, Labels, compute, merit, summarise
from ..grader.calibration import (
    Calibration,
    accuracy_above,
    fit_memory_weight,
    fit_temperature,
    probabilities,
)
from ..signals import nssc
from ..signals.reading import Signals
from .records import Coefficients, Fit

FOLDS = 5
_BLOCKS = 25
"""Questions are dealt into this many blocks at most: the units of cross-fitting and of the jackknife."""


class Validation:
    """The validation answers, and which of them the objective is taken on."""

    def __init__(self, data: TrainingData, config: SearchConfig) -> None:
        unseen = np.array(data.unseen_question(), dtype=bool)
        self.parts = {
            "validation": np.ones_like(unseen),
            "validation_answers": ~unseen,
            "validation_questions": unseen,
        }
        self.counted = self.parts[
            "validation" if config.validation == "both" else f"validation_{config.validation}"
        ]
        self.truth, self.metric = Labels.of(data.validation, data.scale), config.metric
        if not self.counted.any():
            raise InputError(
                f"There are no validation answers for search.validation={config.validation}, with "
                f"{len(data.train)} training answers. Add answers or questions, raise "
                "data.validation_answer_share or data.validation_question_share, or give a validation split."
            )
        if config.metric == "qwk" and len(set(self.truth.values[self.counted])) < 2:
            raise InputError(
                "All validation answers have one grade, so QWK is undefined. Use search.metric=accuracy."
            )
        keys = [
            answer.question_key
            for answer, counts in zip(data.validation, self.counted, strict=True)
            if counts
        ]
        order = {
            key: place for place, key in enumerate(sorted(set(keys), key=lambda key: unit_hash("fold", key)))
        }
        self.blocks = np.array([order[key] % _BLOCKS for key in keys], dtype=np.intp)

    def value(self, levels: NDArray[np.intp]) -> float:
        return float(compute(self.metric, self.truth[self.counted].tally(levels[self.counted])))

    def metrics(self, levels: NDArray[np.intp]) -> dict[str, float]:
        return {
            f"{part}.{metric}": value
            for part, rows in self.parts.items()
            for metric, value in summarise(self.truth[rows].tally(levels[rows])).items()
            if value is not None
        }

    def fit(
        self,
        epoch: int,
        logits: NDArray[np.float32],
        signals: Sequence[Signals],
        candidates: Sequence[Coefficients],
        evidence: NDArray[np.float32] | None = None,
    ) -> tuple[Fit, dict[str, float]]:
        """Choose the coefficients on all questions, but score each question with a choice made without it."""
        weight = 0.0
        if evidence is not None:
            weight = fit_memory_weight(logits, evidence, self.truth.levels)
            logits = logits + weight * evidence
        adjusted = nssc.adjust(logits.argmax(1), signals, np.array(candidates), self.truth.scale)
        counted = self.truth[self.counted]
        tallies = np.array([counted.tally(levels[self.counted], self.blocks) for levels in adjusted])
        chosen = choose(tallies, self.metric)
        cross_fitted = adjusted[chosen].copy()
        for fold in range(FOLDS):
            rows = np.flatnonzero(self.counted)[self.blocks % FOLDS == fold]
            others = np.arange(tallies.shape[1]) % FOLDS != fold
            cross_fitted[rows] = adjusted[choose(tallies[:, others], self.metric), rows]
        temperature = fit_temperature(logits, self.truth.levels)
        rows, calibrated = np.arange(len(logits)), probabilities(logits, temperature)
        confidence = calibrated[rows, cross_fitted]
        nll = -np.log(calibrated[rows, self.truth.levels].clip(min=1e-12))
        log_losses = {
            f"{part}.log_loss": float(nll[own].mean()) for part, own in self.parts.items() if own.any()
        }
        fit = Fit(
            epoch=epoch,
            value=self.value(cross_fitted),
            coefficients=candidates[chosen],
            calibration=Calibration(
                temperature, (), accuracy_above(confidence, cross_fitted == self.truth.levels), weight
            ),
            predictions=tuple(cross_fitted.tolist()),
            logits=logits.astype(np.float64).round(4).tolist(),
        )
        return fit, self.metrics(cross_fitted) | log_losses


def choose(tallies: Floats, metric: str) -> int:
    """The best of [candidates, blocks, tally], or the first unless the best leads it by a standard error.

    The best of hundreds always leads by a little, through luck alone.
    """
    blocks = tallies.shape[1]
    if blocks < 2:
        return 0
    totals = tallies.sum(axis=1)
    merits = merit(metric, totals)
    best = int(merits.argmax())
    without_each = merit(metric, totals[[best, 0], None] - tallies[[best, 0]])
    with np.errstate(invalid="ignore"):
        standard_error = np.sqrt((blocks - 1) * np.var(without_each[0] - without_each[1]))
        return best if merits[best] - merits[0] > standard_error + 1e-12 else 0
