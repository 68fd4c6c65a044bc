"""Optuna's search of heads. It has two arms of equal size: DiffCL's loss, and the control with λ = 0."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..config.loading import Settings, settings_of
from ..config.network import PAPER_LAMBDA
from ..config.schema import Config, LossConfig
from ..config.search import LAMBDA, TAG, TAU, THRESHOLDS
from ..config.signals import PAPER_THRESHOLDS
from ..data.splits import TrainingData
from ..evaluation.metrics import Labels
from ..members.head import HeadLearner
from ..signals.tagger import Tagger
from ..training.records import Screening, Trial
from .sampler import Sampler
from .space import Space

PAPER: Settings = {
    LAMBDA: PAPER_LAMBDA,
    TAU: LossConfig().tau,
    THRESHOLDS: list(PAPER_THRESHOLDS),
    "loss.nce": True,
    "loss.distance": True,
    "loss.sum_outside": False,
}
_FEWEST_IN_A_TAG = 0.03


def head_spaces(config: Config, data: TrainingData) -> tuple[Space, Space]:
    """Of the control, and of DiffCL's loss."""
    own = {k: v for k, v in (config.search.space or {}).items() if k.startswith(HeadLearner.sections)}
    own = {key: value for key, value in own.items() if key != THRESHOLDS or config.prompt.tag}
    if LAMBDA in own and (above_zero := tuple(filter(None, own[LAMBDA].choices or ()))):
        own[LAMBDA] = own[LAMBDA].model_copy(update={"choices": above_zero})  # 0 is the other arm's
    plain = {key: value for key, value in own.items() if not key.startswith("loss.")}
    return Space(config, data.train, plain), Space(config, data.train, own)


class HeadSearch:
    def __init__(self, config: Config, data: TrainingData, base: int, past: Sequence[Trial]) -> None:
        """`base` is the trial whose frozen model the heads read, and `past` those drawn on it so far."""
        self.base, self._data, self._lambda = base, data, settings_of(config)[LAMBDA]
        self._spaces = head_spaces(config, data)
        self._samplers = [Sampler(space) for space in self._spaces]
        self._asked: dict[int, Sampler] = {}
        self._tried: list[Settings] = []
        for trial in past:
            self._introduce(trial)
            self.tell(trial)

    def draw(self, first: int, count: int) -> list[Trial]:
        """New trials, numbered from `first`. They are fewer only if the space has run out."""
        trials = [] if self._tried else [self._introduce(one) for one in self._starts(first)]
        arms = [arm for arm in (0, 1) if self._spaces[arm].outer and (not arm or self._has_lambda)]
        while arms and len(trials) < count:
            sizes = [sum(bool(params[LAMBDA]) == arm for params in self._tried) for arm in (0, 1)]
            arm, number = min(arms, key=sizes.__getitem__), first + len(trials)
            draws = self._samplers[arm].ask(number)
            if (params := self._whole(arm, self._spaces[arm].params(draws))) in self._tried:
                arms.remove(arm)
                continue
            self._asked[number] = self._samplers[arm]
            self._tried.append(params)
            trials.append(self._trial(number, params, draws=draws))
        return trials

    def tell(self, trial: Trial) -> None:
        if trial.state != "running" and trial.number in self._asked:
            self._asked.pop(trial.number).tell(trial)

    @property
    def _has_lambda(self) -> bool:
        return bool(self._lambda) or LAMBDA in self._spaces[1].outer

    def _starts(self, first: int) -> Iterator[Trial]:
        """The paper's setting, it with λ = 0 and with no tag, and each arm under the likeliest thresholds."""
        control, contrastive = (self._whole(arm, space.nearest({})) for arm, space in enumerate(self._spaces))
        paper = contrastive | PAPER
        controls = [paper, control | {THRESHOLDS: PAPER[THRESHOLDS]}, paper | {TAG: False}]
        for place, params in enumerate(controls):
            yield self._trial(first + place, params, baseline=place == 0, is_control=True)
        own = {THRESHOLDS: found} if (found := self._telling_thresholds()) else {}
        others = [one | own for one in (control, contrastive)[: 1 + self._has_lambda]]
        for place, params in enumerate((one for one in others if one not in controls), start=len(controls)):
            yield self._trial(first + place, params)

    def _telling_thresholds(self) -> list[float]:
        """Those that best tell the grades apart on the validation answers, which score no head."""
        from sklearn.tree import DecisionTreeClassifier

        space = self._spaces[0]
        if THRESHOLDS not in space.outer or not (count := space.outer[THRESHOLDS].quantiles):
            return []
        taggings = [*map(Tagger(space.config.tagger).of, self._data.validation)]
        levels = Labels.of(self._data.validation, self._data.scale).levels
        tree = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=count + 1, min_samples_leaf=_FEWEST_IN_A_TAG, random_state=0
        )
        weights = [1e-6 if one.opposed else 1.0 for one in taggings]  # those get the last tag anyway
        nodes = tree.fit(np.array([[one.similarity] for one in taggings]), levels, weights).tree_
        return sorted({*nodes.threshold[nodes.feature == 0].round(4).tolist()} - {0.0}, reverse=True)

    def _whole(self, arm: int, params: Settings) -> Settings:
        return {LAMBDA: self._lambda if arm else 0.0} | params

    def _trial(self, number: int, params: Settings, **more: object) -> Trial:
        own = {"number": number, "member": HeadLearner.kind, "base": self.base, "params": params}
        return Trial.model_validate(own | {"screening": Screening()} | more)

    def _introduce(self, trial: Trial) -> Trial:
        arm = int(bool(trial.params[LAMBDA]))
        space = self._spaces[arm]
        self._tried.append(trial.params)
        draws = trial.draws
        if not draws and TAG not in trial.params:
            draws = space.draws(settings_of(space.config) | trial.params)
        if draws:
            self._asked[trial.number] = self._samplers[arm]
            self._samplers[arm].ask(trial.number, draws)
        return trial
