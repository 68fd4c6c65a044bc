"""Optuna's side of a study."""

from typing import Any

import numpy as np
import optuna
from ray.tune.search.optuna import OptunaSearch

from ..config.schema import SearchConfig
from ..evaluation.metrics import sign
from ..training.records import Trial
from .runner import BEST, EPOCH, results
from .space import Space

_ATTEMPTS = 40
_RANDOM_TRIALS = 6
"""Trials before TPE starts to follow the scores. Optuna's own 10 would be most of a small budget."""


def mode(config: SearchConfig) -> str:
    return "max" if sign(config.metric) > 0 else "min"


class Sampler(OptunaSearch):
    """Keeps nothing on disk. A resumed study tells it the recorded trials again."""

    def __init__(self, space: Space) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._settings = space.config.search
        self._keys: dict[int, str] = {}
        self._tried: list[dict[str, Any]] = []
        super().__init__(space.draw, metric=BEST, mode=mode(self._settings))

    def ask(self, number: int, known: dict[str, Any] | None = None) -> dict[str, Any]:
        """Draw a trial's point, or note the one that it has. A point repeats only if no new one turns up."""
        # Seeded for each trial, so that what is drawn after a resume is what would have been drawn.
        seed = int(np.random.SeedSequence([self._settings.seed, number]).generate_state(1)[0])
        self._ot_study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        if known:
            self._ot_study.enqueue_trial(known)
        for attempt in range(_ATTEMPTS):
            self._keys[number] = f"{number}.{attempt}"
            draws = dict(self.suggest(self._keys[number]))
            if known or draws not in self._tried or attempt == _ATTEMPTS - 1:
                break
            self.on_trial_complete(self._keys[number], error=True)  # TPE ignores a failed trial
            self._ot_study.sampler = optuna.samplers.RandomSampler(seed=(seed + attempt) % 2**32)
        self._tried.append(draws)
        return draws

    def tell(self, trial: Trial) -> None:
        key, curve = self._keys[trial.number], results(trial, self._settings.metric)
        for result in curve:
            self.on_trial_result(key, result | {"training_iteration": result[EPOCH]})
        self.on_trial_complete(key, curve[-1] if trial.state == "complete" else None, trial.state == "failed")
