"""What a study knows of its machines, models and data, from which each trial's `auto` settings follow."""

import logging
from collections.abc import Collection
from itertools import product
from typing import ClassVar

from ..cluster.layout import Capacity
from ..config.loading import Settings, corners, with_overrides
from ..config.schema import Config
from ..config.training import AUTO
from ..data.splits import TrainingData
from ..errors import InputError
from ..modeling.pretrained import fetch
from ..records import Record
from .choice import KEYS, SHARE, Choice, choose, open_keys, remedy, retry_would_fit
from .hardware import GIB, Hardware, detected, look_at_cluster, profiles, read_profile
from .memory import ParallelLayout, Training
from .shapes import Shape, read_shape
from .workload import Workload, measured

log = logging.getLogger(__name__)


class Sizing(Record):
    FILE: ClassVar[str] = "plan.json"
    hardware: Hardware
    trials: int | None
    """How many trials want the cluster. None if there are enough to fill it."""
    models: dict[str, tuple[Shape, Workload]]

    @classmethod
    def measure(cls, config: Config, data: TrainingData, hardware: Hardware, trials: int | None) -> "Sizing":
        """Refuses a study of which no trial can fit."""
        models = {}
        for name, revision in trained_models(config).items():
            files = fetch(name, revision, weights=False)
            models[name] = read_shape(str(files)), measured(config, data, files)
        sizing, refusals = cls(hardware=hardware, trials=trials, models=models), []
        for corner in model_corners(config):
            try:
                sizing.settings(corner)
                return sizing
            except InputError as error:
                refusals.append(error)
        raise refusals[0]

    def training(self, config: Config) -> Training:
        return Training(config, *self.models[config.model.name or ""], config.train.precision != "fp32")

    def choice(self, config: Config) -> Choice:
        return choose(self.training(config), self.hardware, self.trials)

    def settings(self, config: Config) -> Settings:
        """The values of the config's `auto` settings."""
        choice = self.choice(config)
        if not choice.fits and not retry_would_fit(self.training(config), self.hardware):
            raise InputError(
                f"{self.refusal(config, choice)} `gradetune plan` shows the estimate. "
                "To try all the same, give cluster.hardware a profile with a higher gpu_gib."
            )
        return {key: choice.settings[key] for key in open_keys(config)}

    def refusal(self, config: Config, choice: Choice) -> str:
        hardware, training = self.hardware, self.training(config)
        room = hardware.gpu_gib * (config.cluster.gpus_per_worker or 1)
        if choice.layout.workers > hardware.gpus:
            cause = f"a trial has {choice.layout.workers} workers"
        elif choice.gib > room:
            cause = f"a trial needs about {choice.gib:.3g} GiB on each GPU, and has {room:.3g}"
        elif 2 * training.parameters / GIB > room * 0.9:
            cause = f"its weights alone take {2 * training.parameters / GIB:.0f} GiB of a GPU's {room:.0f}"
        else:
            cause = (
                f"a node needs about {choice.host_gib:.0f} GiB of host memory, and has {hardware.host_gib:g}"
            )
        return (
            f"{config.model.name} does not fit {hardware.gpus} x {hardware.name}: {cause}. "
            f"{remedy(training, hardware)}"
        )


def trained_models(config: Config) -> dict[str, str | None]:
    """Each model that a study may fine-tune, with the revision that is asked for."""
    own = dict.fromkeys(filter(None, corners(config, "model.name")), config.model.revision)
    return dict.fromkeys(config.search.larger_models) | own


def model_corners(config: Config) -> list[Config]:
    """The config with each model, and each of full tuning and LoRA, that its search may draw."""
    space = config.search.space or {}
    names, lora = (
        dict.fromkeys(corners(config, key)[key in space :]) for key in ("model.name", "model.lora")
    )
    return [
        with_overrides(config, {"model.name": name, "model.lora": on}) for name, on in product(names, lora)
    ]


def left_to_plan(config: Config, given: Collection[str]) -> Config:
    """On GPUs, a layout setting that the user leaves out is `auto`."""
    return with_overrides(config, {key: AUTO for key in KEYS.values() if key not in given})


def chosen_settings(config: Config, sizing: Sizing | None) -> Settings:
    """Without a GPU there is nothing to plan, and `auto` is each setting's default."""
    if sizing is None or config.cluster.gpus_per_worker == 0:
        plain = {KEYS[name]: value for name, value in ParallelLayout()._asdict().items()}
        return {key: plain.get(key) for key in open_keys(config)}
    return sizing.settings(config)


def cluster_hardware(config: Config, capacity: Capacity) -> Hardware | None:
    """The GPUs that a study will train on, if there are any and their kind can be told."""
    if not capacity.on_gpus(config.cluster) or config.method != "diffcl":
        return None
    kind = read_profile(config.cluster.hardware) if config.cluster.hardware else detected(look_at_cluster())
    if kind is None:
        advice = f"Set cluster.hardware to one of {', '.join(profiles())}, or to a YAML file."
        if keys := [key for key in open_keys(config) if key != SHARE]:
            raise InputError(
                f"{keys[0]}: auto needs the GPUs' memory, and no running node reports it. {advice}"
            )
        log.warning("No running node reports its GPUs' memory, so nothing is planned. %s", advice)
        return None
    per_node = min(nodes.gpus for nodes in capacity.nodes if nodes.gpus and nodes.number)
    return kind.model_copy(update={"gpus_per_node": per_node, "nodes": capacity.gpus // per_node})
