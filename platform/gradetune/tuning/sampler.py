"""Optuna's side of a study, through its ask-and-tell interface."""

from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from ..config.schema import SearchConfig
from ..evaluation.metrics import sign
from ..training.records import Trial
from .plan import RANDOM_TRIALS
from .space import Space
from .trainable import BEST, EPOCH, results

_ATTEMPTS = 40


def mode(config: SearchConfig) -> str:
    return "max" if sign(config.metric) > 0 else "min"


class Sampler:
    """Keeps nothing on disk. A resumed study tells it the recorded trials again."""

    def __init__(self, space: Space) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._settings = space, space.config.search
        self._optuna = optuna.create_study(
            direction="maximize" if sign(self._settings.metric) > 0 else "minimize"
        )
        self._asked: dict[int, optuna.Trial] = {}
        self._tried: list[dict[str, Any]] = []

    def ask(self, number: int, known: dict[str, Any] | None = None) -> dict[str, Any]:
        """Draw a trial's point, or note the one that it has. A point repeats only if no new one turns up."""
        # Seeded for each trial, so that what is drawn after a resume is what would have been drawn.
        seed = int(np.random.SeedSequence([self._settings.seed, number]).generate_state(1)[0])
        self._optuna.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        if known:
            self._optuna.enqueue_trial(known)
        for attempt in range(_ATTEMPTS):
            asked = self._asked[number] = self._optuna.ask()
            self._space.draw(asked)
            draws = asked.params
            if known or draws not in self._tried or attempt == _ATTEMPTS - 1:
                break
            self._optuna.tell(asked, state=TrialState.FAIL)  # TPE ignores a failed trial
            self._optuna.sampler = optuna.samplers.RandomSampler(seed=(seed + attempt) % 2**32)
        self._tried.append(draws)
        return draws

    def tell(self, trial: Trial) -> None:
        asked, curve = self._asked[trial.number], results(trial, self._settings.metric)
        if trial.screening and trial.state == "complete":  # a head is judged by the blend's log loss
            curve = [{EPOCH: 1, BEST: -sign(self._settings.metric) * trial.screening.log_loss}]
        for result in curve:
            asked.report(result[BEST], result[EPOCH])
        if trial.state == "complete":
            self._optuna.tell(asked, curve[-1][BEST])
        else:
            self._optuna.tell(asked, state=TrialState.FAIL if trial.state == "failed" else TrialState.PRUNED)

    def tell_value(self, number: int, value: float) -> None:
        """Of `search.metric`, for a point that is scored at once and is no trial."""
        self._optuna.tell(self._asked[number], value)
