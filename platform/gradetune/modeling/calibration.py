"""How far to trust a grade, as measured on validation answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..signals.nssc import cut

FEWEST_ANSWERS = 20
"""An accuracy seen on fewer validation answers than this clears no answer from review."""


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    """A network's logits are divided by it."""
    precisions: tuple[float, ...] = ()
    """NSSC on its own has no probabilities. Its confidence is the validation precision of each level."""
    accuracy_above: tuple[tuple[float, float], ...] = ()
    """Confidences, each with the validation accuracy of the answers at or above it."""
    memory_weight: float = 0.0
    """The memory's evidence is added to the logits, times this."""

    def least_confidence(self, target_accuracy: float) -> float:
        """Answers below this need review. Infinite if validation never reached the target."""
        return min(
            (c for c, accuracy in self.accuracy_above if accuracy >= target_accuracy), default=float("inf")
        )


def probabilities(logits: NDArray[np.floating], temperature: float) -> NDArray[np.float64]:
    scaled = logits.astype(np.float64) / temperature
    weights = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def nll(logits: NDArray[np.floating], temperature: float, levels: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each answer's log loss."""
    return -np.log(probabilities(logits, temperature)[np.arange(len(levels)), levels].clip(min=1e-12))


def decide(
    calibrated: NDArray[np.float64], positions: Sequence[float], cut_points: Sequence[float]
) -> NDArray[np.intp]:
    """The likeliest levels, or with cut points the levels that the expected grades fall in."""
    return cut(calibrated @ np.array(positions), cut_points) if len(cut_points) else calibrated.argmax(1)


def fit_temperature(logits: NDArray[np.floating], levels: NDArray[np.intp]) -> float:
    """The temperature in [1/4, 20] that makes the true levels likeliest."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    def loss(log_temperature: float) -> float:
        return -log_softmax(logits / np.exp(log_temperature), axis=1)[np.arange(len(levels)), levels].mean()

    return float(np.exp(minimize_scalar(loss, bounds=(np.log(0.25), np.log(20)), method="bounded").x))


def fit_memory_weight(
    logits: NDArray[np.floating], evidence: NDArray[np.floating], levels: NDArray[np.intp]
) -> float:
    """The weight that, with its best temperature, makes the true levels likeliest."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    def loss(factors: NDArray[np.float64]) -> float:
        blended = factors[0] * logits.astype(np.float64) + factors[1] * evidence.astype(np.float64)
        return float(-log_softmax(blended, axis=1)[np.arange(len(levels)), levels].mean())

    of_logits, of_evidence = minimize(loss, [1.0, 0.0], bounds=[(1 / 20, 4), (0, 10)]).x
    return float(of_evidence / of_logits)


def accuracy_above(
    confidence: NDArray[np.float64], right: NDArray[np.bool_]
) -> tuple[tuple[float, float], ...]:
    bounds = np.unique(np.quantile(confidence, np.linspace(0, 1, 101), method="lower"))
    kept = [(float(bound), right[confidence >= bound]) for bound in bounds]
    return tuple((bound, float(hits.mean())) for bound, hits in kept if len(hits) >= FEWEST_ANSWERS)
