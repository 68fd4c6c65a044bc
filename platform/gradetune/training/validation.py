"""Scoring an epoch on the validation answers, with the inner search for NSSC's α, β and γ."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..config.schema import SearchConfig
from ..data.splits import TrainingData, unit_hash
from ..errors import InputError
from ..evaluation.metrics import Floats, Labels, compute, merit, summarise
from ..modeling.calibration import (
    Calibration,
    accuracy_above,
    decide,
    fit_memory_weight,
    fit_temperature,
    nll,
    probabilities,
)
from ..signals import nssc
from ..signals.reading import Signals
from .records import Coefficients, Fit

FOLDS = 5
_BLOCKS = 25
"""Questions are dealt into this many blocks at most: the units of cross-fitting and of the jackknife."""
_STRETCHES = np.linspace(1, 1.6, 7)
"""Expected grades crowd toward the mean, which QWK punishes. Cut points undo that by one of these factors."""


class Validation:
    """The validation answers, and which of them the objective is taken on."""

    def __init__(
        self, data: TrainingData, config: SearchConfig, unseen: NDArray[np.bool_] | None = None
    ) -> None:
        """`unseen` says which answers' questions were held out, where `data.train` cannot."""
        unseen = np.array(data.unseen_question(), dtype=bool) if unseen is None else unseen
        self.parts = {
            "validation": np.ones_like(unseen),
            "validation_answers": ~unseen,
            "validation_questions": unseen,
        }
        self.counted = self.parts[
            "validation" if config.validation == "both" else f"validation_{config.validation}"
        ]
        self.truth, self.metric = Labels.of(data.validation, data.scale), config.metric
        self._cuts = config.cut_points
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

    @property
    def judged(self) -> NDArray[np.bool_]:
        """The answers on which cut points and coefficients are chosen."""
        # A new question's points crowd far more than a known one's. QWK over both would reward a choice
        # that makes up for it by spreading the known ones' too far.
        known = self.counted & self.parts["validation_answers"]
        return known if self._cuts and known.any() else self.counted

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
        logits: NDArray[np.floating],
        signals: Sequence[Signals],
        candidates: Sequence[Coefficients],
        evidence: NDArray[np.float32] | None = None,
    ) -> tuple[Fit, dict[str, float]]:
        """Choose the coefficients on all questions, but score each question with a choice made without it."""
        weight = 0.0
        if evidence is not None:
            weight = fit_memory_weight(logits, evidence, self.truth.levels)
            logits = logits + weight * evidence
        temperature, scale = fit_temperature(logits, self.truth.levels), self.truth.scale
        calibrated, cuts = probabilities(logits, temperature), self._cut_points()
        cut, levels = self._choose(np.array([decide(calibrated, scale.positions, points) for points in cuts]))
        chosen, cross_fitted = self._choose(nssc.adjust(levels, signals, np.array(candidates), scale))
        confidence = calibrated[np.arange(len(logits)), cross_fitted]
        losses = nll(logits, temperature, self.truth.levels)
        log_losses = {
            f"{part}.log_loss": float(losses[own].mean()) for part, own in self.parts.items() if own.any()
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
            cut_points=cuts[cut],
        )
        return fit, self.metrics(cross_fitted) | log_losses

    def _cut_points(self) -> list[tuple[float, ...]]:
        """The sets to choose from. The first gives the level nearest to the expected grade."""
        if not self._cuts:
            return [()]
        scale = self.truth.scale
        mean, even = np.array(scale.positions)[self.truth.levels].mean(), nssc.even_cut_points(scale)
        return [tuple((mean + (even - mean) / stretch).tolist()) for stretch in _STRETCHES]

    def _choose(self, options: NDArray[np.intp]) -> tuple[int, NDArray[np.intp]]:
        """The best of [options, answers], and each answer's level from a choice made without its question."""
        judged = self.judged
        truth, blocks = self.truth[judged], self.blocks[judged[self.counted]]
        tallies = np.array([truth.tally(levels[judged], blocks) for levels in options])
        chosen = choose(tallies, self.metric)
        cross_fitted = options[chosen].copy()
        for fold in range(FOLDS):
            rows = np.flatnonzero(self.counted)[self.blocks % FOLDS == fold]
            others = np.arange(tallies.shape[1]) % FOLDS != fold
            cross_fitted[rows] = options[choose(tallies[:, others], self.metric), rows]
        return chosen, cross_fitted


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
