"""From what a user asks for to a study: a new one with the defaults filled in, or the one to resume."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..cluster.layout import Capacity, described, lay_out
from ..config.loading import ConfigSource, Settings, flatten, merge_settings, parse_config, with_overrides
from ..config.presets import DEFAULT_SPACES, ON_CPUS, ON_GPUS
from ..config.schema import ClusterConfig, Config
from ..config.search import FIRST_TRIALS, TOTAL_MINUTES
from ..errors import InputError
from ..members.base import Speeds
from ..modeling.pretrained import is_local
from ..planning.sizing import Sizing, chosen_settings, cluster_hardware, left_to_plan
from ..registry.packaging import code_version
from ..storage import Folder
from .experiment import Experiment, checked_name, new_identity
from .mlflow_sync import MlflowSync
from .new_study import can_fetch, presets_for, with_defaults
from .plan import answers_to_test
from .registration import register_winner
from .resuming import change_on_resume
from .simulation import minutes_for_a_model
from .space import check_space
from .staging import model_sizes, pinned_revisions, stage_models
from .study import Command, Study, StudyDescription, data_fingerprint
from .study_data import StudyData

if TYPE_CHECKING:
    from .searcher import ExperimentSearcher, StudySearcher

log = logging.getLogger(__name__)
E = TypeVar("E", bound=Experiment[Study])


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
        changes: Settings = {"search.space": space, FIRST_TRIALS: first}
        if command == "train":
            if first:
                log.warning("`gradetune train` leaves out search.first_trials. `gradetune tune` runs them.")
            changes |= {FIRST_TRIALS: [], "search.average": 1, "search.stack": False, TOTAL_MINUTES: None}
            changes["search.larger_models"] = []
        self.config = with_overrides(self.config, changes)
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
        on_gpus, sizing = capacity.on_gpus(self.cluster), None
        lay_out(self.config.cluster, capacity, None, None)
        source = {"data.source": (ON_GPUS if on_gpus else ON_CPUS)["data.source"]}
        data = self.data or StudyData.read(with_overrides(self.config, source))
        config = self.resolved(data, capacity.gpus * on_gpus)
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
            sizes=model_sizes(config),
        )
        data.warn(config)
        speeds = Speeds.of(description.sizes, on_gpus, capacity.cpus)
        if len(test := answers_to_test(config, data.training, data.test, speeds)) < len(data.test):
            log.info(
                "To leave time for training, it is tested on %d of the %d test answers. `gradetune evaluate` "
                "scores all, and so does a study with a high search.test_answers.",
                len(test),
                len(data.test),
            )
        return Study.write(folder, description, data.training, test, sizing)

    def resolved(
        self,
        data: StudyData | None,
        gpus: int,
        fetchable: Callable[[str], bool] = can_fetch,
        quietly: bool = False,
    ) -> Config:
        """The whole config of a new study. What the user gave stands over every preset."""
        chosen = presets_for(self.command, self.config, self.given, data, gpus, cache(fetchable))
        base, facts = chosen | merge_settings(self.source, None), data.settings(self.given) if data else {}
        return StudyRequest(self.command, base, None, self.name, self.overrides | facts).with_defaults(
            gpus > 0, quietly
        )

    def find(self) -> Study:
        name = self.name or (self.data.name if self.data else self._default_name())
        return Study.latest(name, self.command, self.config.cluster.storage)

    def apply(self, study: Study) -> None:
        change_on_resume(study, self.command, self.config, self.given)

    def announce(self, study: Study, capacity: Capacity) -> None:
        config, data = study.config, study.data()
        # A search may draw LoRA or a smaller model, where these settings do not fit.
        with suppress(InputError):
            config = with_overrides(config, chosen_settings(config, study.sizing))
        cluster, at_once = lay_out(config.cluster, capacity, config.search.concurrency, config.search.trials)
        sizes = f"{len(data.train)} training and {len(data.validation)} validation answers"
        log.info("%s: %s. %d at a time, each trial has %s.", study.title, sizes, at_once, described(cluster))

    def searcher(self, study: Study, capacity: Capacity) -> "StudySearcher":
        from .searcher import StudySearcher

        searcher, config = StudySearcher(study, capacity, began=self.began), study.config
        needed = minutes_for_a_model(searcher.plan) if config.defence.enabled else None
        if needed and needed > (config.search.total_minutes or needed):
            log.warning(
                "%g minutes are likely too few for a frozen model. A grader without one is easily fooled, "
                "and the gate will then refuse it. An estimated --minutes %d would do.",
                config.search.total_minutes,
                needed,
            )
        return searcher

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
        if (space := overrides.get("search.space", from_file.get("search.space"))) is None:
            default = DEFAULT_SPACES[self.config.method]
            space = {key: default[key].model_dump() for key in default if key not in from_file}
        kept = {key: value for key, value in dict(space).items() if key not in overrides}
        edits = {key: value for key, value in overrides.items() if key.startswith("search.space.")}
        return _with_absolute_paths(merge_settings({"search.space": kept}, edits))["search.space"]

    def with_defaults(self, on_gpus: bool, quietly: bool = False) -> Config:
        return with_defaults(self.command, self.config, self.given, on_gpus, quietly)


def _with_absolute_paths(settings: Settings) -> Settings:
    """A job's folder may be temporary, and trials run in yet another."""

    def model(name: Any) -> Any:
        is_folder = isinstance(name, str) and name and is_local(name)
        return str(Path(name).expanduser().resolve()) if is_folder else name

    settings = dict(settings)
    if "model.name" in settings:
        settings["model.name"] = model(settings["model.name"])
    for key in ("stack.models", "search.larger_models"):
        if isinstance(settings.get(key), list | tuple):
            settings[key] = list(map(model, settings[key]))
    if isinstance(settings.get("cluster.storage"), str):
        settings["cluster.storage"] = Folder.at(settings["cluster.storage"]).root
    if isinstance(first := settings.get(FIRST_TRIALS), list | tuple):
        settings[FIRST_TRIALS] = [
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
