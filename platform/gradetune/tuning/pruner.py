"""ASHA for each study, with a memory of its trials before a resume."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from ..config.loading import corners
from ..config.schema import Config
from .sampler import mode
from .study import Study
from .trainable import EPOCH, RANK, SURVIVED, Result, results


class ResumableASHA(FIFOScheduler):
    """A trial competes only within its study. The baseline is never stopped, so that it compares."""

    def __init__(self, study_of: Callable[[str], Study]) -> None:
        super().__init__()
        self._study_of = study_of
        self._of_study: dict[Study, ASHAScheduler] = {}
        self._of_trial: dict[str, ASHAScheduler] = {}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        if (study := self._study_of(trial.trial_id)) not in self._of_study:
            self._of_study[study] = _replayed(study)
        self._of_trial[trial.trial_id] = self._of_study[study]
        self._of_study[study].on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: Result) -> str:
        verdict = self._of_trial[trial.trial_id].on_trial_result(tune_controller, trial, result)
        return str(verdict if trial.config["prunable"] and not result.get(SURVIVED) else self.CONTINUE)

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: Result) -> None:
        self._of_trial.pop(trial.trial_id).on_trial_complete(tune_controller, trial, result)


def asha_for(config: Config) -> ASHAScheduler:
    search = config.search
    epochs = max(*corners(config, "train.epochs"), search.grace_epochs)
    return ASHAScheduler(
        EPOCH,
        RANK,
        mode(search),
        epochs,
        search.grace_epochs,
        search.reduction_factor,
        stop_last_trials=False,
    )


def _replayed(study: Study) -> ASHAScheduler:
    asha, search = asha_for(study.config), study.config.search
    for trial in study.trials():
        if trial.state != "running":
            past = SimpleNamespace(trial_id=f"past-{trial.number}")
            asha.on_trial_add(None, past)
            for result in results(trial, search.metric)[: -1 if trial.state == "complete" else None]:
                asha.on_trial_result(None, past, result)
    return asha
