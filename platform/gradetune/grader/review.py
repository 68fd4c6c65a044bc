"""Which grades may skip review: a threshold on their certainty, with a binomial bound behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.scale import Scale
from ..modeling.arrays import StoredArrays
from ..modeling.calibration import decide, probabilities
from ..signals import nssc
from ..signals.reading import Signals
from .spec import GraderSpec

Floats = NDArray[np.float64]
RISK = 0.05
"""The chance that a threshold is too low for answers like the held-out ones."""
TARGETS = (0.7, 0.8, 0.85, 0.9, 0.95)
"""Those for which the share that would skip review is shown."""
DOUBTFUL = 0.05
"""A person's grade to which a held-out fit gives less probability is worth a second look."""
_SHEET = 100
"""The forecast is for so many answers that skip review."""
_SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
"""Of the answers, the most certain first. Each gives a threshold to test, and they share the risk."""
FEWEST_QUESTIONS = 12
"""Among fewer, there may by chance be no hard question."""
_LEAST_CORRELATION = 0.02
_MULTIPLES = np.geomspace(1, 100, 95)[1:]
_ROUNDING = 1e-6


class Promise(NamedTuple):
    threshold: float
    """The least certainty that skips review. Infinite if the answers support no promise."""
    answers: int
    """How many held-out answers it rests on."""
    skipped: float = 0.0
    """The share of them that reach the threshold."""
    more_answers: int | None = None
    """With no promise, about how many more would support one. None if the grader is too often wrong."""
    forecast: tuple[float, float] | None = None
    """The 95% prediction interval of the accuracy of `_SHEET` later answers that reach the threshold."""
    by_target: tuple[tuple[float, float], ...] = ()
    """Each of `TARGETS`, with the share that it would let skip review."""

    def in_words(self, questions: str, spec: GraderSpec) -> str:
        """`questions` is "known" or "new"."""
        target = f"{spec.grade.target_accuracy * 100:.4g}%"
        within = f" within {spec.grade.tolerance:g}" * bool(spec.grade.tolerance)
        shares = ", ".join(f"{share:.0%} at {own:g}" for own, share in self.by_target if share)
        others = f" By grade.target_accuracy, the share that would skip it is {shares}." * bool(shares)
        if self.forecast:
            low, high = math.floor(self.forecast[0] * _SHEET), math.ceil(self.forecast[1] * _SHEET)
            return (
                f"For {questions} questions, about {self.skipped:.0%} of the answers skip review at the "
                f"target of {target}. The forecast, from {self.answers:,} held-out answers, is that {low} to "
                f"{high} of {_SHEET} such answers are right{within}.{others}"
            )
        if self.more_answers is None:
            remedy = "More answers would not help unless they made the grader better"
        else:
            more = "validation answers" if spec.held_out == "validation" else "graded answers"
            more += f", to further questions and {FEWEST_QUESTIONS} or more in all" * (questions == "new")
            remedy = f"It would take an estimated {self.more_answers:,} more {more}"
        return (
            f"For {questions} questions, every answer needs review: {self.answers:,} held-out answers cannot "
            f"support the target of {target} accuracy{within}. {remedy}."
            + (others or " Or set grade.tolerance or grade.review_share.")
        )


def certainties(chances: Floats, levels: NDArray[np.intp], scale: Scale, tolerances: Floats) -> Floats:
    """The probability that each level is right, within a tolerance in the scale's own values."""
    values = np.array(scale.values)
    return (chances * (abs(values - values[levels, None]) <= tolerances[:, None] + _ROUNDING)).sum(1)


def least_certain(certainty: Sequence[float], forced: Sequence[bool], share: float) -> list[bool]:
    """Which answers make up this share. The `forced` ones count toward it, and may exceed it."""
    order = sorted(range(len(forced)), key=lambda row: (not forced[row], certainty[row]))
    chosen = set(order[: math.ceil(share * len(order) - _ROUNDING)])
    return [row in chosen or must for row, must in enumerate(forced)]


@dataclass(frozen=True)
class HeldOutGrades(StoredArrays):
    """Predictions for answers that were not trained on, with the true grades. It holds no text."""

    logits: NDArray[np.floating]
    temperature: Floats
    cut_points: Floats
    coefficients: Floats
    """These three turn logits into the levels `given`."""
    given: NDArray[np.intp]
    true_levels: NDArray[np.intp]
    errors: Floats
    """How far each grade that was given is from the true one, in points or levels."""
    units: Floats
    """Each answer's points per unit of the scale's values."""
    questions: NDArray[np.intp]
    is_new: NDArray[np.bool_]
    """Whether no answer to its question was trained on."""
    flagged: NDArray[np.bool_]
    """Or cut short. Such an answer goes to review whatever its certainty."""
    known_questions: NDArray[np.uint64]
    """The `question_hash` of each question that the final grader was trained on."""

    def promise(
        self, scale: Scale, target: float, tolerance: float, new: bool, chose: bool = False
    ) -> Promise:
        """The lowest threshold above which these answers' accuracy is `target`, but for a chance of `RISK`.

        Later answers are never quite like them, so that is no proof. If they also `chose` the grader's
        settings, its forecast counts them as half as many.
        """
        own, tolerances = self.is_new == new, tolerance / self.units
        certainty = certainties(self.chances(self.logits), self.given, scale, tolerances)
        right = self.errors <= tolerance + _ROUNDING if tolerance else self.given == self.true_levels
        count = int(own.sum())
        if not (ranked := np.sort(certainty[own & ~self.flagged])[::-1]).size:
            return Promise(math.inf, count, more_answers=_fewest(target))
        multiples = []
        for share in reversed(_SHARES):
            threshold = float(ranked[math.ceil(share * len(ranked)) - 1])
            kept = own & ~self.flagged & (certainty >= threshold)
            accuracy = float(right[kept].mean())
            size = effective_size(right[kept], self.questions[kept]) if new else float(kept.sum())
            is_spread = not new or len(set(self.questions[kept])) >= FEWEST_QUESTIONS
            if is_spread and lower_bound(accuracy, size) >= target:
                worth = effective_size(right[kept], self.questions[kept])
                forecast = _forecast(accuracy, worth / (1 + chose), _SHEET * worth / kept.sum())
                return Promise(threshold, count, float(kept.sum() / count), None, forecast)
            # One more wrong answer, since the best of these shares owes something to luck.
            likely = accuracy * size / (size + 1)
            multiples += [times for times in _MULTIPLES if lower_bound(likely, size * times) >= target][:1]
        if multiples:
            return Promise(math.inf, count, more_answers=math.ceil((min(multiples) - 1) * count))
        is_too_soon = count < _fewest(target) and right[own].mean() >= target
        return Promise(math.inf, count, more_answers=_fewest(target) - count if is_too_soon else None)

    def doubtful_share(self) -> float | None:
        """Of people's grades for answers to known questions."""
        own = self.chances(self.logits)[np.arange(len(self.given)), self.true_levels][~self.is_new]
        return float((own < DOUBTFUL).mean()) if len(own) else None

    def own_levels(self, chances: Floats, signals: Sequence[Signals], scale: Scale) -> NDArray[np.intp]:
        levels = decide(chances, scale.positions, self.cut_points.tolist())
        return nssc.adjust(levels, signals, self.coefficients, scale)

    def chances(self, logits: NDArray[np.floating]) -> Floats:
        return probabilities(logits, self.temperature.item())


def lower_bound(accuracy: float, size: float) -> float:
    """Clopper and Pearson's, at one threshold's part of the risk."""
    from scipy.special import betaincinv

    right = accuracy * size
    return float(betaincinv(right, size - right + 1, RISK / len(_SHARES))) if right else 0.0


def _forecast(accuracy: float, held_out: float, later: float) -> tuple[float, float]:
    """Both counts are of independent answers, and each adds its own noise."""
    from scipy.special import betaincinv

    size = 1 / (1 / held_out + 1 / later)
    right, wrong = accuracy * size, (1 - accuracy) * size
    high = float(betaincinv(right + 1, wrong, 0.975)) if wrong else 1.0
    return float(betaincinv(right, wrong + 1, 0.025)), high


def effective_size(right: NDArray[np.bool_], questions: NDArray[np.intp]) -> float:
    """How many independent answers these are worth, if a question's answers go wrong together."""
    count, accuracy = len(set(questions)), right.mean()
    spread = (np.bincount(questions, right - accuracy) ** 2).sum() * count / max(count - 1, 1)
    independent = len(right) * accuracy * (1 - accuracy)
    least_effect = 1 + _LEAST_CORRELATION * (len(right) / count - 1)
    return float(len(right) / max(spread / independent if independent else 1, least_effect))


def _fewest(target: float) -> int:
    """So many answers, all right, are the least that can support this target."""
    return math.ceil(math.log(RISK / len(_SHARES)) / math.log(min(target, 1 - _ROUNDING)))
