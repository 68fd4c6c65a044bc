"""From what a user asks for to a study: a new one with the defaults filled in, or the one to resume."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..cluster.layout import Capacity, described, lay_out
from ..config.loading import (
    ConfigSource,
    Settings,
    corners,
    flatten,
    merge_settings,
    parse_config,
    settings_of,
    with_overrides,
)
from ..config.schema import ClusterConfig, Config
from ..errors import InputError
from ..grader.pretrained import fetch, is_local
from ..planning.sizing import Sizing, chosen_settings, cluster_hardware, left_to_plan
from ..registry.packaging import code_version
from ..storage import Folder
from .defaults import (
    DEFAULT_SPACES,
    MADE_UP_SHARE,
    NSSC_TRIALS,
    ON_CPUS,
    ON_GPUS,
    SAFEGUARDS,
    backbones,
    default_minutes,
    for_model,
    for_scale,
    for_stack,
    own_search,
)
from .experiment import Experiment, checked_name, new_identity
from .mlflow_sync import MlflowSync
from .registration import register_winner
from .space import COEFFICIENTS, check_space
from .staging import pinned_revisions, stack_sizes, stage_models
from .study import CLOSING_SECONDS, Command, Study, StudyDescription, data_fingerprint
from .study_data import StudyData

if TYPE_CHECKING:
    from .searcher import ExperimentSearcher, StudySearcher

log = logging.getLogger(__name__)
E = TypeVar("E", bound=Experiment)
_FIRST_TRIALS = "search.first_trials"
_TOTAL = "search.total_minutes"
_BUDGETS = ("search.trials", "search.minutes", _TOTAL)
FREE_ON_RESUME = (
    *_BUDGETS,
    "search.concurrency",
    "search.average",
    "cluster.cpus_per_worker",
    "cluster.gpus_per_worker",
    "cluster.max_failures",
)


class Request(ABC, Generic[E]):
    """A command's arguments, and the steps that the driver takes with them."""

    def __init__(
        self,
        config: ConfigSource,
        data: str | Path | None,
        name: str | None,
        settings: Mapping[str, Any] | None,
    ) -> None:
        self.began = time.time()
        self.source, self.name = config, None if name is None else checked_name(name)
        self.overrides = flatten(settings or {}) | ({} if data is None else {"data.source": str(data)})

    @property
    @abstractmethod
    def cluster(self) -> ClusterConfig:
        """Of a new one. All of its studies have the same storage."""

    @abstractmethod
    def check_data(self) -> None:
        """Refuse bad data before a cluster is started for it."""

    @abstractmethod
    def begin(self, capacity: Capacity, identity: str | None = None) -> E:
        """Write a new one. Whatever cannot fit the cluster is refused first."""

    @abstractmethod
    def find(self) -> E:
        """The newest of this name. It has its own copy of the config and the data."""

    @abstractmethod
    def apply(self, experiment: E, /) -> None:
        """Make the changes that a resume may make, in memory alone, and refuse any other."""

    @abstractmethod
    def announce(self, experiment: E, capacity: Capacity, /) -> None:
        """Say how its trials will use the cluster, or refuse if they cannot."""

    @abstractmethod
    def searcher(self, experiment: E, capacity: Capacity, /) -> "ExperimentSearcher": ...

    @abstractmethod
    def register(self, experiment: E, mlflow: MlflowSync, /) -> dict[str, Any]:
        """Register its winners, and return the command's result."""

    @staticmethod
    def differences(asked: Config, stored: Config, keys: Collection[str], is_staged: bool) -> list[str]:
        # A job's folder is new each time, and with it the paths of what it holds.
        paths = {"data.source", "cluster.storage", *["model.name", "stack.models"] * is_staged}
        now, before = settings_of(asked), settings_of(stored)
        return [
            f"{key} was {before[key]!r}"
            for key in now
            if key in keys and key not in paths and now[key] != before[key]
        ]

    @staticmethod
    def refuse_changes(experiment: Experiment, differences: Sequence[str], free: Sequence[str]) -> None:
        if differences:
            raise InputError(
                f"{experiment.title} began with other settings: {'; '.join(differences[:8])}. "
                f"A resume can change only {', '.join(free)}. "
                f"Leave out the rest, or leave out --resume to begin a new {experiment.KIND}."
            )


class StudyRequest(Request[Study]):
    """All that can be checked without a cluster is checked on construction."""

    def __init__(
        self,
        command: Command,
        config: ConfigSource,
        data: str | Path | None,
        name: str | None,
        settings: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(config, data, name, settings)
        self.command, overrides = command, self.overrides
        self.given = _with_absolute_paths(merge_settings(config, overrides))
        self.config = parse_config(self.given)
        space = self._space(merge_settings(config, None), overrides)
        # As in the space, a key that is set on the command line is the same in every trial.
        first = [
            {k: v for k, v in own.items() if k not in overrides} for own in self.config.search.first_trials
        ]
        self.config = with_overrides(self.config, {"search.space": space, _FIRST_TRIALS: first})
        if command == "train":
            if first:
                log.warning("`gradetune train` leaves out search.first_trials. `gradetune tune` runs them.")
            self.config = with_overrides(
                self.config, {_FIRST_TRIALS: [], "search.average": 1, "search.stack": False, _TOTAL: None}
            )
        check_space(self.config)

    @cached_property
    def data(self) -> StudyData | None:
        """None if the hardware must choose it."""
        return StudyData.read(self.config) if self.config.data.source is not None else None

    @property
    def cluster(self) -> ClusterConfig:
        return self.config.cluster

    def check_data(self) -> None:
        _ = self.data

    def begin(self, capacity: Capacity, identity: str | None = None) -> Study:
        on_gpus, sizing = capacity.gpus > 0 and self.config.cluster.gpus_per_worker != 0, None
        lay_out(self.config.cluster, capacity, None, None)
        source = {"data.source": (ON_GPUS if on_gpus else ON_CPUS)["data.source"]}
        data = self.data or StudyData.read(with_overrides(self.config, source))
        config = self.for_data(data, on_gpus).with_defaults(on_gpus)
        if hardware := cluster_hardware(config, capacity):
            config = left_to_plan(config, self.given)
            sizing = Sizing.measure(config, data.training, hardware, config.search.trials)
        name, identity = self.name or data.name, identity or new_identity()
        folder = Study.folders(config.cluster.storage) / name / identity
        description = StudyDescription(
            id=identity,
            name=name,
            command=self.command,
            config=config,
            data_fingerprint=data_fingerprint(data.training, data.test),
            code_version=code_version(),
            revisions=pinned_revisions(config),
            staged_models=stage_models([config], folder / "models"),
            sizes=stack_sizes(config),
        )
        data.warn(config)
        return Study.write(folder, description, data.training, data.test, sizing)

    def for_data(self, data: StudyData, on_gpus: bool) -> "StudyRequest":
        """The same request, over the defaults that follow from its data and from whether it stacks."""
        defaults = for_scale(self.config, data.training)
        if "search.metric" in self.given and self.config.search.metric not in ("qwk", "mae", "rmse"):
            defaults = {}
        facts = data.settings(self.given)
        if (stacks := self._stacks()) or not own_search(self.given):
            defaults["defence.made_up_share"] = MADE_UP_SHARE
        if stacks:
            defaults |= for_stack(with_overrides(self.config, facts), self.given, on_gpus, cache(_can_fetch))
            if not on_gpus and all(self.given.get(key) is None for key in _BUDGETS):
                answers = [*data.training.merged().train, *data.test]
                minutes = default_minutes([len(a.student_answer + a.references[0]) for a in answers])
                log.info("No budget was given, so this takes up to %d minutes. --minutes N sets it.", minutes)
                defaults[_TOTAL] = minutes
        if not (defaults or facts):
            return self
        base = defaults | merge_settings(self.source, None)
        return StudyRequest(self.command, base, None, self.name, self.overrides | facts)

    def _stacks(self) -> bool:
        config, own = self.config, own_search(self.given)
        if self.command == "train" or (config.method == "nssc" and not config.search.stack):
            return False
        if "search.stack" in self.given:
            if config.method != "diffcl" and config.search.stack != (config.method == "stack"):
                raise InputError(f"search.stack: it follows from method={config.method}. Leave it out.")
            return config.search.stack
        if own and config.method == "diffcl" and not config.search.total_minutes:
            log.info(
                "Since %s is set, this study trains networks alone. With --minutes N or search.stack=true, "
                "they join a stack, which usually grades better.",
                own[0],
            )
            return False
        return True

    def find(self) -> Study:
        name = self.name or (self.data.name if self.data else self._default_name())
        return Study.latest(name, self.command, self.config.cluster.storage)

    def apply(self, study: Study) -> None:
        asked, stored = settings_of(self.config), settings_of(study.config)
        sections = ("cluster.", "search.") if self.command == "tune" else "cluster."
        free = {key: asked[key] for key in FREE_ON_RESUME if key in self.given and key.startswith(sections)}
        ignored = {*FREE_ON_RESUME}
        pairs = list(zip_longest(asked[_FIRST_TRIALS], stored[_FIRST_TRIALS]))
        if all(None not in (own, whole) and own.items() <= whole.items() for own, whole in pairs):
            ignored.add(_FIRST_TRIALS)  # the stored ones hold their models' defaults too
        written = self.given.get("search.space") or {}
        if study.stacks and all(
            asked["search.space"].get(k) == stored["search.space"].get(k) for k in written
        ):
            ignored.add("search.space")  # the stored one holds the stack's own dimensions too
        is_staged = bool(study.description.staged_models)
        differing = self.differences(self.config, study.config, self.given.keys() - ignored, is_staged)
        if self.config.data.source is not None:
            data = StudyData.read(with_overrides(study.config, {"data.source": self.config.data.source}))
            if data_fingerprint(data.training, data.test) != study.description.data_fingerprint:
                differing.append("the data had other answers")
        self.refuse_changes(study, differing, FREE_ON_RESUME)
        changed = {key for key in free if free[key] != stored[key]}
        if changed.intersection(_BUDGETS) and _TOTAL not in free:
            free[_TOTAL] = None  # or the time that is spent would keep the new trials from starting
        if study.stacks and study.is_closed() and changed:
            free |= _to_reopen(study, free[_TOTAL] if _TOTAL in changed else None, changed)
        config = with_overrides(study.config, free)
        if study.stacks:
            if changed.intersection((*_BUDGETS, "search.average")):
                generation = study.description.generation + study.is_closed()
                study.change(generation=generation, searched=len(study.trials()))
        elif config.search.average != study.config.search.average:
            check_space(config)
            if config.search.average > 1 and not study.can_average():
                raise InputError(
                    f"search.average: the trials of study {study.description.name} did not keep what "
                    "averaging needs. Leave out --resume, to begin a new study with this setting."
                )
            if (study.folder / "winners").names():
                study.change(generation=study.description.generation + 1)
        study.change(config=config)

    def announce(self, study: Study, capacity: Capacity) -> None:
        config, data = study.config, study.data()
        with suppress(
            InputError
        ):  # a search may draw LoRA or a smaller model, where these settings do not fit
            config = with_overrides(config, chosen_settings(config, study.sizing))
        cluster, at_once = lay_out(config.cluster, capacity, config.search.concurrency, config.search.trials)
        sizes = f"{len(data.train)} training and {len(data.validation)} validation answers"
        log.info("%s: %s. %d at a time, each trial has %s.", study.title, sizes, at_once, described(cluster))

    def searcher(self, study: Study, capacity: Capacity) -> "StudySearcher":
        from .searcher import StudySearcher
        from .stack_searcher import StackSearcher

        return (StackSearcher if study.stacks else StudySearcher)(study, capacity, began=self.began)

    def register(self, study: Study, mlflow: MlflowSync) -> dict[str, Any]:
        return register_winner(study, mlflow)

    def _default_name(self) -> str:
        """Of the newest study that began with neither data nor a name, on whichever hardware."""
        found = {"": ON_CPUS["data.source"]}
        for name in (ON_CPUS["data.source"], ON_GPUS["data.source"]):
            with suppress(InputError):
                found[Study.latest(name, self.command, self.config.cluster.storage).description.id] = name
        return str(found[max(found)])

    def _space(self, from_file: Settings, overrides: Settings) -> dict[str, Any]:
        """A key set on the command line is not searched, nor one of the default space that a file sets."""
        if self.command == "train":
            return {}
        default = {
            key: dimension.model_dump() for key, dimension in DEFAULT_SPACES[self.config.method].items()
        }
        written = overrides.get("search.space", from_file.get("search.space"))
        space = (
            {key: value for key, value in default.items() if key not in from_file}
            if written is None
            else written
        )
        kept = {key: value for key, value in dict(space).items() if key not in overrides}
        edits = {key: value for key, value in overrides.items() if key.startswith("search.space.")}
        return _with_absolute_paths(merge_settings({"search.space": kept}, edits))["search.space"]

    def with_defaults(self, on_gpus: bool, quietly: bool = False) -> Config:
        config, search = self.config, self.config.search
        small = {"model.name": backbones(config).small}
        defaults = dict(ON_GPUS if on_gpus else ON_CPUS | small)
        if config.method == "nssc":
            config = config if "model.name" in self.given else with_overrides(config, small)
            defaults["search.trials"] = NSSC_TRIALS
        if config.method == "stack":
            defaults["model.name"] = next(iter(config.stack.models), "")
        set_trials = len(search.first_trials) + search.baseline
        if search.first_trials and (search.trials or set_trials) < set_trials:
            log.warning(
                "search.trials=%d leaves some of search.first_trials unrun: they need %d%s.",
                search.trials,
                set_trials,
                ", with the paper's setting" * search.baseline,
            )
        defaults["search.trials"] = max(defaults["search.trials"], set_trials)
        if searched_models := (search.space or {}).get("model.name"):
            defaults["model.name"] = corners(config, "model.name")[1]
        if search.minutes or search.total_minutes or self.command == "train":
            del defaults["search.trials"]
        chosen = {key: value for key, value in defaults.items() if settings_of(config)[key] is None}
        model, measured = chosen.get("model.name") or config.model.name or "", {}
        if config.method == "diffcl" and not searched_models:
            measured = for_model(model, self.given, search.space or ())
        chosen |= measured
        told = {key: value for key, value in chosen.items() if not (key == "model.name" and searched_models)}
        if told and not quietly:
            listed = " ".join(f"{key}={value}" for key, value in told.items())
            log.info("Defaults for %s: %s", "GPUs" if on_gpus else "CPUs", listed)
        chosen |= {key: value for key, value in SAFEGUARDS.items() if key not in self.given}
        if config.method == "nssc":
            chosen.pop("grade.guarantee", None)  # it has no probabilities to set a threshold on
        if config.method == "diffcl":
            chosen[_FIRST_TRIALS] = [self._first_trial(own, model, measured) for own in search.first_trials]
        varies = set(search.space or ()) - (set(COEFFICIENTS) if config.method != "nssc" else set())
        if self.command == "train":
            chosen |= {"search.trials": 1, "search.minutes": None}
        elif not varies and not (config.method == "stack" and search.stack):
            # All trials after the baseline would be alike.
            most = 1 if config.method == "stack" else set_trials + (not search.first_trials)
            chosen["search.trials"] = min(search.trials or most, most)
            if not search.first_trials:
                log.info(
                    "The space varies nothing between trials, so the study has %d.", chosen["search.trials"]
                )
        return with_overrides(config, chosen)

    def _first_trial(self, own: Settings, model: str, measured: Settings) -> Settings:
        """With the defaults that it would get on its own, in place of the study's `measured` ones."""
        plain = settings_of(self.config)
        wanted = {key: plain[key] for key in measured} | for_model(
            own.get("model.name", model), [*self.given, *own], self.config.search.space or ()
        )
        return own | {k: v for k, v in wanted.items() if k not in own and v != (plain | measured)[k]}


def _to_reopen(study: Study, minutes: float | None, changed: set[str]) -> Settings:
    """A stack that is made again needs time for the test, or it would leave out the networks that it has."""
    winner = study.winner()
    record = study.recorded_grades(winner) if winner else None
    least = math.ceil((study.seconds() + 1.5 * (record.seconds if record else 0) + 2 * CLOSING_SECONDS) / 60)
    if minutes is not None and minutes < least:
        raise InputError(
            f"--minutes counts all resumes together, and {study.title} has used {study.seconds() / 60:.1f}. "
            f"Give {least} or more, to leave time to test a new grader."
        )
    if "search.average" in changed and changed.isdisjoint(_BUDGETS):
        return {_TOTAL: None, "search.trials": max(sum(not trial.is_stack for trial in study.trials()), 1)}
    return {}


def _can_fetch(model: str) -> bool:
    try:
        fetch(model, weights=False)
    except InputError as error:
        log.warning("The search goes on without %s. %s", model, str(error).removeprefix("model.name: "))
        return False
    return True


def _with_absolute_paths(settings: Settings) -> Settings:
    """A job's folder may be temporary, and trials run in yet another."""

    def model(name: Any) -> Any:
        return (
            str(Path(name).expanduser().resolve())
            if isinstance(name, str) and name and is_local(name)
            else name
        )

    settings = dict(settings)
    if "model.name" in settings:
        settings["model.name"] = model(settings["model.name"])
    if isinstance(settings.get("stack.models"), list | tuple):
        settings["stack.models"] = list(map(model, settings["stack.models"]))
    if isinstance(settings.get("cluster.storage"), str):
        settings["cluster.storage"] = Folder.at(settings["cluster.storage"]).root
    if isinstance(first := settings.get(_FIRST_TRIALS), list | tuple):
        settings[_FIRST_TRIALS] = [
            _with_absolute_paths(flatten(own)) if isinstance(own, Mapping) else own for own in first
        ]
    space = settings.get("search.space")
    if isinstance(space, dict) and isinstance(models := space.get("model.name"), list | dict):
        dimension = {"choices": models} if isinstance(models, list) else models
        if isinstance(dimension.get("choices"), list):
            settings["search.space"] = space | {
                "model.name": dimension | {"choices": list(map(model, dimension["choices"]))}
            }
    return settings
