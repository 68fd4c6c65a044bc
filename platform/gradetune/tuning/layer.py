"""Optuna's search of NSSC's α, β and γ where they act: on the blend's out-of-fold grades."""

from collections.abc import Sequence

import numpy as np

from ..config.schema import PAPER_NSSC
from ..config.search import COEFFICIENTS
from ..evaluation.effects import Effect, Units, luck_of_the_best
from ..evaluation.metrics import Labels, merit, sign
from ..modeling.calibration import decide, probabilities
from ..signals import nssc
from ..training.records import Coefficients, Job
from ..training.validation import choose
from .candidates import OutOfFold
from .sampler import Sampler
from .space import Space

NO_LAYER, DRAWS = (1.0, 0.0, 0.0), 64


def search_layer(
    job: Job, space: Space, blend: OutOfFold, cut_points: Sequence[float]
) -> tuple[Coefficients, list[Effect]]:
    """The coefficients to take, and what the best that were drawn and the paper's change."""
    scale, metric, own = job.data().scale, job.config.search.metric, space.candidates[0]
    levels = decide(probabilities(blend.logits, 1.0), scale.positions, cut_points)
    truth, units = Labels.of(blend.answers, scale), Units.of(blend.answers, blend.is_new)
    sampler, drawn = Sampler(layer := Space(job.config, [], space.inner)), list[Coefficients]()

    def graded(coefficients: Coefficients) -> np.ndarray:
        return nssc.adjust(levels, blend.signals, coefficients, scale)

    rows = blend.scoring(job).judged
    tallies = [truth[rows].tally(graded(own)[rows], units.numbers[rows])]
    for number in range(DRAWS):
        params = layer.params(sampler.ask(number))
        alpha, beta, gamma = (
            round(params.get(key, value), 4) for key, value in zip(COEFFICIENTS, own, strict=True)
        )
        drawn.append((alpha, beta, gamma))
        tallies.append(truth[rows].tally(graded(drawn[-1])[rows], units.numbers[rows]))
        sampler.tell_value(number, sign(metric) * float(merit(metric, tallies[-1].sum(0))))
    best = drawn[int(merit(metric, np.sum(tallies[1:], axis=1)).argmax())]
    paper = PAPER_NSSC["alpha"], PAPER_NSSC["beta"], PAPER_NSSC["gamma"]
    # The layer moves grades and no probability, so it leaves the log loss as it is.
    right = {
        one: units.tally(np.zeros(len(levels)), graded(one) == truth.levels)
        for one in (*drawn, paper, NO_LAYER)
    }
    rivals = np.array([right[one] for one in drawn])
    about = {"member": "blend", "setting": "nssc", "against": NO_LAYER, "control": "no layer"}
    luck = luck_of_the_best(-rivals[..., 1].sum(2), rivals)
    effects = [
        *units.effects(right[best], right[NO_LAYER], about | {"value": best}, luck),
        *units.effects(right[paper], right[NO_LAYER], about | {"value": paper}),
    ]
    return [own, *drawn][choose(np.array(tallies), metric)], effects
