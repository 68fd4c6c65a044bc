"""How large a difference a sweep could detect, before it has run. The constants are assumptions."""

import math
from collections.abc import Mapping
from typing import Any

from ..config.sweep import SweepConfig

_DISAGREEMENT, _CORRELATION, _SEED_DEVIATION = 0.15, 0.02, 0.01
_DEVIATIONS = 2.8
"""A true difference of so many standard errors is found four times in five, at 95% confidence."""
ASSUMPTION = (
    f"The detectable difference assumes that just one of two graders is right on {_DISAGREEMENT:.0%} of the "
    f"answers, and that a seed moves accuracy by {_SEED_DEVIATION:g}."
)


def detectable_accuracy(data: Mapping[str, Any], sweep: SweepConfig) -> float:
    """Between two cells, on the answers that choose. `data` has a `Workload`'s fields."""
    answers = max(data["answers" if sweep.folds else "held_out"], 1)
    questions = sum(data["question_sizes"].values()) or answers
    of_answers = _DISAGREEMENT / answers * (1 + _CORRELATION * max(answers / questions - 1, 0))
    return round(_DEVIATIONS * math.sqrt(of_answers + 2 * _SEED_DEVIATION**2 / len(sweep.seeds)), 3)
