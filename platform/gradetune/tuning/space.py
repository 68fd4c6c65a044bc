"""From the space that a user writes to the settings of each trial."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ..config.loading import Settings, fields, settings_of, unknown_key, with_overrides
from ..config.network import PAPER_LAMBDA
from ..config.schema import PAPER_NSSC, Config, TaggerConfig
from ..config.search import COEFFICIENTS, THRESHOLDS, Dimension
from ..config.signals import PAPER_THRESHOLDS
from ..data.answers import Answer
from ..errors import InputError
from ..signals.tagger import Tagger
from ..training.records import Coefficients

_GRID = 10_000
"""Thresholds have four decimals."""


class Similarities:
    """Ordered thresholds that follow the data.

    The paper's thresholds give most answers the last tag. So the search draws the share of training answers
    that each tag gets, evenly over all possible shares, and takes the thresholds that give those shares.
    """

    def __init__(self, train: Sequence[Answer]) -> None:
        self._train = train
        self._known: dict[tuple[str, str], NDArray[np.float64]] = {}

    def thresholds(self, draws: Sequence[float], config: TaggerConfig) -> list[float]:
        """Any numbers in 0..1 give valid thresholds: falling strictly, from at most 1 to above 0."""
        count = len(draws)
        # Stick-breaking, with the powers that make all ways to share out the answers equally likely.
        below = np.cumprod((1 - np.array(draws)) ** (1 / np.arange(count, 0, -1)))
        steps = np.floor(np.quantile(self._of(config), below) * _GRID).astype(int).tolist()
        for place in reversed(range(count)):
            steps[place] = max(steps[place], steps[place + 1] + 1 if place + 1 < count else 1)
        return [min(step, _GRID - place) / _GRID for place, step in enumerate(steps)]

    def draws(self, thresholds: Sequence[float], config: TaggerConfig) -> list[float]:
        """The draws that share out the training answers as these thresholds do."""
        below = np.array([1.0, *((self._of(config) < threshold).mean() for threshold in thresholds)])
        kept = below[1:] / np.maximum(below[:-1], 1e-12)
        return (1 - kept ** np.arange(len(thresholds), 0, -1)).tolist()

    def _of(self, config: TaggerConfig) -> NDArray[np.float64]:
        key = config.similarity, config.reference
        if key not in self._known:
            tagger = Tagger(config)
            self._known[key] = np.array([tagger.of(a).similarity for a in self._train])
        return self._known[key]


_GROUP_SIZE = "train.group_size"
_SAME_FOR_ALL_TRIALS = (
    "data.",
    "search.",
    "gate.",
    "stack.",
    "head.trials",
    "method",
    "format",
    "train.workload.",
    *(f"cluster.{name}" for name in ("storage", "max_failures", "hardware", "nodes")),
)


def check_space(config: Config) -> None:
    """Refuse, all at once, every key and value of the space that no trial could take."""
    space, problems = config.search.space or {}, []
    for key, dimension in space.items():
        problems += [unknown_key(other) for other in (key, *dimension.when) if other not in fields()]
        if key in fields() and (problem := _problem(config, key, dimension)):
            problems.append(problem)
    if problems:
        raise InputError("\n".join(f"search.space: {problem}" for problem in problems))
    _in_order(space)
    if config.search.average > 1 and config.method == "nssc":
        raise InputError("search.average: it counts networks, and method=nssc trains none. Set it to 1.")
    for place, settings in enumerate(config.search.first_trials, start=1):
        try:
            _check_first_trial(config, settings)
        except InputError as error:
            raise InputError(f"search.first_trials, entry {place}: {error}") from error


def _check_first_trial(config: Config, settings: Settings) -> None:
    with_overrides(config, settings)
    searches_inside = config.method == "diffcl" and not set(COEFFICIENTS).isdisjoint(
        config.search.space or ()
    )
    for key in settings:
        if key.startswith(_SAME_FOR_ALL_TRIALS):
            raise InputError(f"{key} must be the same for all trials, so that scores compare.")
        if key in COEFFICIENTS and searches_inside:
            raise InputError(
                f"α, β and γ are searched inside every trial. Take all out of search.space to set {key}."
            )


class Space:
    """Optuna sees `draws`: numbers, and choices as JSON. A trial gets `params`: settings by dotted key."""

    def __init__(
        self, config: Config, train: Sequence[Answer], only: Mapping[str, Dimension] | None = None
    ) -> None:
        """It draws `only` these, or else those of the trials of the config's method."""
        self.config, self._settings = config, settings_of(config)
        space = (
            {k: v for k, v in (config.search.space or {}).items() if not k.startswith("head.")}
            if only is None
            else only
        )
        is_layer = only is None and config.method != "nssc"
        self.inner = {key: space[key] for key in COEFFICIENTS if key in space and is_layer}
        self.outer = {key: space[key] for key in _in_order(space) if key not in self.inner}
        self._similarities = Similarities(train)

    def draw(self, trial: Any) -> None:
        """Optuna's define-by-run function."""
        params: Settings = {}
        for key, dimension in self._active(params):
            drawn = {
                name: _suggest(trial, name, kind) for name, kind in _distributions(key, dimension).items()
            }
            params[key] = self._value(key, dimension, drawn, params)

    def params(self, draws: Mapping[str, Any]) -> Settings:
        params: Settings = {}
        for key, dimension in self._active(params):
            params[key] = self._value(key, dimension, draws, params)
        return params

    def draws(self, params: Settings) -> dict[str, Any]:
        """The point that gives these settings, or nothing if they lie outside the space."""
        draws: dict[str, Any] = {}
        for key, dimension in self._active(params):
            value, kinds = params[key], _distributions(key, dimension)
            if dimension.quantiles:
                if len(value) != dimension.quantiles:
                    return {}
                draws |= zip(kinds, self._similarities.draws(value, self._tagger(params)), strict=True)
            elif dimension.choices and value in dimension.choices:
                draws[key] = json.dumps(dimension.choices[dimension.choices.index(value)])
            elif (
                not dimension.choices
                and isinstance(value, int | float)
                and math.isclose(_nearest(key, dimension, value), value)
            ):
                draws[key] = value
            else:
                return {}
        return draws

    def placed(self, params: Settings) -> dict[str, Any]:
        """The point of a trial that was not drawn. The user's own may set keys that are not searched."""
        is_whole = all(key in params for key, _ in self._active(params))
        if is_whole and params not in self.config.search.first_trials:
            return self.draws(params)
        return self.draws(self._settings | params) if params.keys() <= self.outer.keys() else {}

    def set_points(self, start: Settings | None = None) -> list[tuple[Settings, bool]]:
        """The trials that are not drawn, and whether each is the paper's. `start` is a search's best."""
        points = [(self.baseline(), True)] if self.config.search.baseline else []
        if start is not None:
            near = with_overrides(self.config, own := self.nearest(start))
            if all(near != with_overrides(self.config, params) for params, _ in points):
                points.insert(0, (own, False))
        return points + [(dict(params), False) for params in self.config.search.first_trials]

    def baseline(self) -> Settings:
        """The paper's setting. A λ, threshold or coefficient that the user fixed stays as fixed."""
        diffcl = self.config.method == "diffcl"
        paper: Settings = {f"nssc.{name}": value for name, value in PAPER_NSSC.items()}
        if diffcl:
            paper = {"loss.lambda": PAPER_LAMBDA, THRESHOLDS: list(PAPER_THRESHOLDS)}
        params = {key: value if key in self.outer else self._settings[key] for key, value in paper.items()}
        if diffcl:
            params[_GROUP_SIZE] = 1
            params |= {"loss.ordinal": 0.0} if self.config.loss.ordinal else {}
            params |= {
                k: value for k, value in zip(COEFFICIENTS, (1.0, 0.0, 0.0), strict=True) if k in self.inner
            }
        for key, dimension in self._active(params):
            own = self._settings[key]
            # A model, above all, must be one of those that the user listed.
            params.setdefault(
                key, dimension.choices[0] if dimension.choices and own not in dimension.choices else own
            )
        return params

    def nearest(self, found: Settings) -> Settings:
        """What this space allows of another search's settings. What those leave open is the config's own."""
        params: Settings = {}
        for key, dimension in self._active(params):
            value = found.get(key, self._settings[key])
            if dimension.choices:
                params[key] = value if value in dimension.choices else dimension.choices[0]
            elif isinstance(value, int | float):
                params[key] = _nearest(key, dimension, value)
            else:
                params[key] = value
        # Where the paper's setting won, its ungrouped batches are part of what was found.
        if _GROUP_SIZE in found and self._settings[_GROUP_SIZE] is None:
            params.setdefault(_GROUP_SIZE, found[_GROUP_SIZE])
        return params

    @cached_property
    def candidates(self) -> tuple[Coefficients, ...]:
        """What the inner search tries. The first is the nearest that the space allows to the config's own."""
        if not self.inner:
            return ()
        random, count = np.random.default_rng(self.config.search.seed), self.config.search.nssc_candidates - 1
        columns = []
        for key in COEFFICIENTS:
            own, dimension = self._settings[key], self.inner.get(key)
            if dimension is None:
                columns.append([own] * (count + 1))
                continue
            if dimension.choices:
                spread = random.choice(np.array(dimension.choices, dtype=float), count)
            elif dimension.log:
                spread = np.exp(
                    random.uniform(math.log(dimension.bounds[0]), math.log(dimension.bounds[1]), count)
                )
            else:
                spread = random.uniform(*dimension.bounds, count)
            columns.append([_nearest(key, dimension, value) for value in (own, *spread.round(4).tolist())])
        return tuple(dict.fromkeys(zip(*columns, strict=True)))

    def _active(self, params: Settings) -> Iterator[tuple[str, Dimension]]:
        """The dimensions whose conditions hold. The caller may fill `params` as it goes."""
        for key, dimension in self.outer.items():
            given = self._settings | params
            if all(
                given[other] == wanted or (isinstance(wanted, list) and given[other] in wanted)
                for other, wanted in dimension.when.items()
            ):
                yield key, dimension

    def _value(self, key: str, dimension: Dimension, draws: Mapping[str, Any], params: Settings) -> Any:
        if dimension.quantiles:
            shares = [draws[name] for name in _distributions(key, dimension)]
            return self._similarities.thresholds(shares, self._tagger(params))
        return json.loads(draws[key]) if dimension.choices else draws[key]

    def _tagger(self, params: Settings) -> Any:
        own = {key: value for key, value in params.items() if key.startswith("tagger.") and key != THRESHOLDS}
        return with_overrides(self.config, own).tagger if own else self.config.tagger


def _problem(config: Config, key: str, dimension: Dimension) -> str | None:
    if key.startswith(_SAME_FOR_ALL_TRIALS):
        return f"{key} must be the same for all trials, so that scores compare. Run a study for each."
    if dimension.quantiles:
        return (
            None
            if key == THRESHOLDS
            else f"{key}: quantiles suit {THRESHOLDS} alone. Give a range or choices."
        )
    if dimension.when and key in COEFFICIENTS and config.method == "diffcl":
        return f"{key} is searched inside every trial, so it takes no `when`."
    if not dimension.choices and not {int, float} & _types(key):
        return f"{key} is not a number, so it takes no range. Give choices."
    if dimension.step and float not in _types(key) and dimension.step % 1:
        return f"{key} is a whole number, so its step must be one too."
    for value in dimension.choices or dimension.bounds:
        try:
            with_overrides(Config(), {key: value})
        except InputError as error:
            return str(error)
    return None


def _in_order(space: Mapping[str, Dimension]) -> list[str]:
    """Each key after those that it depends on."""
    needs = {key: [other for other in dimension.when if other in space] for key, dimension in space.items()}
    if THRESHOLDS in space:
        needs[THRESHOLDS] += [key for key in ("tagger.similarity", "tagger.reference") if key in space]
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = " and ".join(dict.fromkeys(error.args[1]))
        raise InputError(
            f"search.space: the conditions of {circle} go in a circle. Remove one `when`."
        ) from error


def _types(key: str) -> set[Any]:
    annotation = fields()[key].annotation
    return (
        {annotation}
        if "tuple" in str(annotation) or "dict" in str(annotation)
        else {annotation, *get_args(annotation)}
    )


def _distributions(key: str, dimension: Dimension) -> dict[str, BaseDistribution]:
    if dimension.quantiles:
        return {f"{key}[{place}]": FloatDistribution(0, 1) for place in range(dimension.quantiles)}
    if dimension.choices:
        return {key: CategoricalDistribution([json.dumps(choice) for choice in dimension.choices])}
    low, high = dimension.bounds
    if float in _types(key):
        return {key: FloatDistribution(low, high, dimension.log, dimension.step)}
    return {key: IntDistribution(int(low), int(high), dimension.log, int(dimension.step or 1))}


def _suggest(trial: Any, name: str, kind: Any) -> Any:
    if isinstance(kind, CategoricalDistribution):
        return trial.suggest_categorical(name, kind.choices)
    suggest = trial.suggest_int if isinstance(kind, IntDistribution) else trial.suggest_float
    return suggest(name, kind.low, kind.high, step=kind.step, log=kind.log)


def _nearest(key: str, dimension: Dimension, value: float) -> float:
    if dimension.choices:
        return min(map(float, dimension.choices), key=lambda choice: abs(choice - value))
    kind: Any = _distributions(key, dimension)[key]
    inside = min(max(value, kind.low), kind.high)
    return round(kind.low + round((inside - kind.low) / kind.step) * kind.step, 12) if kind.step else inside
