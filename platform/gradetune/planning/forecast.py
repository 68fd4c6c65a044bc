"""What `gradetune plan` tells: for each model its layout, memory and cost, before anything is launched."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..config.loading import with_overrides
from ..config.schema import Config, DataConfig
from ..data.sources import local_path, read_corpus
from ..data.splits import TrainingData, separate
from ..errors import InputError
from ..modeling.pretrained import cached, fetch, has_vocabulary, is_local
from ..signals.questions import QuestionIndex
from ..training.checkpoint_cost import BYTES_PER_WEIGHT
from . import choice as choosing
from . import timing
from .hardware import DEFAULT_PROFILE, GIB, Hardware, detected, look_at_node, read_profile
from .shapes import is_shipped, read_shape
from .sizing import Sizing, trained_models
from .workload import Workload, guessed, measured, recorded, stated

_STAGES = ("start", "training", "resume")
Read = Callable[[str], TrainingData]
"""Takes the data's settings as JSON, so that it can remember."""


class Item(NamedTuple):
    """Some trials with one config."""

    label: str
    config: Config
    searched: float
    """The share of the search's trials that have this config."""
    trained: int
    """Further trials: seeds, or the refit."""
    part: str = ""


def forecast(
    items: Sequence[Item],
    fills_cluster: bool,
    gpu_hours: float | None = None,
    hardware: Hardware | None = None,
) -> dict[str, Any]:
    """Items of one label make one row of `models`, which shows the most demanding of them."""
    hardware, origin = (hardware, "as its nodes report") if hardware else hardware_for(items[0].config)
    read, sizings, rows = cache(_read), dict[str, Sizing](), []
    for item in items:
        config, name = item.config, item.config.model.name or ""
        key = config.model_dump_json(
            include={"data": True, "prompt": True, "model": True, "train": {"workload"}}
        )
        if key not in sizings:
            known = read_shape(name, config.model.revision), _workload(config, read)
            trials = None if fills_cluster else config.search.trials
            sizings[key] = Sizing(hardware=hardware, trials=trials, models={name: known})
        rows.append(_row(item, sizings[key]))
    models = []
    for label in dict.fromkeys(item.label for item in items):
        own = [row for row in rows if row["label"] == label]
        heaviest = max(own, key=lambda row: (not row["fits"], row["gpus_per_trial"], row["gib_per_gpu"]))
        totals = {"trials": sum(row["trials"] for row in own), "gpu_hours": _total(own)}
        totals["checkpoint_gpu_hours"] = _total(own, "checkpoint_gpu_hours")
        models.append({key: value for key, value in heaviest.items() if key != "part"} | totals)
    counts = dict.fromkeys(row["tokens"]["origin"] for row in rows)
    total = _total(rows)
    return {
        "hardware": hardware.model_dump(exclude={"format"}) | {"gpus": hardware.gpus, "origin": origin},
        "fits": all(row["fits"] for row in rows),
        "models": models,
        "parts": rows,
        "gpu_hours": total,
        "checkpoint_gpu_hours": _total(rows, "checkpoint_gpu_hours"),
        "budget_gpu_hours": gpu_hours,
        "within_budget": None if total is None or gpu_hours is None else total <= gpu_hours,
        "times_are_estimates": True,
        "assumptions": [
            f"The cluster is {hardware.nodes} x {hardware.gpus_per_node} x {hardware.name} ({origin}).",
            f"Token counts are {'; '.join(counts)}.",
            *choosing.ASSUMPTIONS,
            *(timing.ASSUMPTIONS if hardware.bf16_tflops else timing.NO_TIMES),
        ],
    }


def sizing_for(config: Config, hardware: Hardware) -> Sizing:
    """As a study's own, but with no download."""
    read, models = cache(_read), {}
    for name, revision in trained_models(config).items():
        own = with_overrides(config, {"model.name": name, "model.revision": revision})
        models[name] = read_shape(name, revision), _workload(own, read)
    return Sizing(hardware=hardware, trials=config.search.trials, models=models)


def _total(rows: Sequence[dict[str, Any]], key: str = "gpu_hours") -> float | None:
    hours = [row[key] for row in rows]
    return None if None in hours else sum(hours)


def _row(item: Item, sizing: Sizing) -> dict[str, Any]:
    config, hardware = item.config, sizing.hardware
    if config.method != "diffcl":
        config = with_overrides(config, {"train.epochs": 1})
    training, choice = sizing.training(config), sizing.choice(config)
    layout, memory = choice.layout, choice.memory
    gpus, at_once = choice.gpus, choice.at_once if choice.fits else 0
    hours = choice.seconds / 3600 if choice.fits and hardware.bf16_tflops else None
    trials = math.ceil(item.searched * timing.trials_within(config.search, choice.seconds)) + item.trained
    parts = memory.states._asdict() | {"activations": memory.activations, "buffers": memory.buffers}
    return {
        "label": item.label,
        "part": item.part,
        "name": config.model.name,
        "lora": config.model.lora,
        "parameters": training.shape.parameters,
        "trained_parameters": training.trained if config.method == "diffcl" else 0,
        "fits": choice.fits,
        "remedy": None if choice.fits else sizing.refusal(config, choice),
        "gpus_per_trial": gpus,
        **layout._asdict(),
        "zero_stage": layout.zero_stage or 0,
        "deepspeed": layout.zero_stage is not None,
        "gib_per_gpu": round(choice.gib, 2),
        "tensor_gib": {name: round(size / GIB, 3) for name, size in (parts | {"peak": memory.peak}).items()},
        "host_gib_per_worker": round(choice.host.peak / GIB, 1),
        "host_gib_per_node": round(choice.host_gib, 1),
        "host_gib": {stage: round(getattr(choice.host, stage) / GIB, 1) for stage in _STAGES},
        "checkpoint_gib": round(BYTES_PER_WEIGHT * training.trained / GIB, 3),
        "tokens": training.workload.model_dump() | {"per_step": round(training.batch.tokens)},
        "trials": trials,
        "trials_at_once": at_once,
        "hours_per_trial": hours,
        "gpu_hours": hours and hours * gpus * trials,
        "checkpoint_gpu_hours": hours and choice.times.checkpoints / 3600 * gpus * trials,
        "hours": hours and hours * math.ceil(trials / at_once),
    }


def hardware_for(config: Config) -> tuple[Hardware, str]:
    if config.cluster.hardware:
        hardware, origin = read_profile(config.cluster.hardware), "from cluster.hardware"
    elif found := detected([look_at_node()]):
        hardware, origin = found, "detected on this machine"
    else:
        hardware = read_profile(DEFAULT_PROFILE)
        origin = "assumed, as this machine has no GPU: see cluster.hardware"
    return hardware.model_copy(update={"nodes": config.cluster.nodes or hardware.nodes}), origin


def _read(settings: str) -> TrainingData:
    config = DataConfig.model_validate_json(settings)
    answers = read_corpus(config.source or "", config).graded().answers
    return separate(QuestionIndex().unified(answers), config)[0]


def _workload(config: Config, read: Read) -> Workload:
    """Measure what is at hand. Go to the network only when no counts are stated or recorded."""
    name, source = config.model.name or "", config.data.source or ""
    at_hand = source == "sample" or local_path(source).exists()
    files = Path(name).expanduser() if is_local(name) else cached(name, config.model.revision)
    if files and not has_vocabulary(files):
        files = None
    if not (at_hand and files) and (known := stated(config) or (None if at_hand else recorded(source))):
        return known
    try:
        data = read(config.data.model_dump_json())
    except InputError as error:
        raise InputError(
            f"{error}\nTo plan without the data, state train.workload.answers, "
            "train.workload.prefix_tokens and train.workload.answer_tokens."
        ) from error
    if files is None and not is_shipped(name):
        with suppress(InputError):
            files = fetch(name, config.model.revision, weights=False)
    return measured(config, data, files) if files else guessed(config, data)
