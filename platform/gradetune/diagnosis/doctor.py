"""All the checks, in the order in which one failure makes the next pointless."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..cluster.layout import Capacity, lay_out
from ..cluster.nodes import Node, on_each, training_nodes
from ..config.loading import parse_config, settings_of, with_overrides
from ..config.schema import Config
from ..environment import home
from ..errors import GradetuneError, InputError
from ..modeling.pretrained import fetch, is_hub_id
from ..planning.choice import KEYS, SHARE
from ..planning.hardware import GIB, Hardware
from ..planning.sizing import chosen_settings
from ..planning.timing import LINK_UTILISATION
from ..registry.store import require_mlflow, shown, tracking_uri
from ..storage import Folder
from . import on_node
from .findings import Finding, per_node
from .network import check_network
from .nodes import check_gpus, check_storage, check_versions
from .step import check_step

log = logging.getLogger(__name__)
Row = Mapping[str, Any]
_MATMUL_OF_PEAK, _HEALTHY = 0.8, 0.85
"""A large product is assumed to reach this share of the peak. A known GPU keeps its own unless it is slow."""
_OF_THE_STEP = (
    "train.precision",
    "train.activation_checkpointing",
    "model.lora",
    "model.fast_path",
)


def check_mlflow() -> Finding:
    try:
        require_mlflow()
    except GradetuneError as error:
        return Finding("mlflow", "failed", str(error))
    return Finding("mlflow", "passed", f"MLflow answers at {shown(tracking_uri())}.")


def check_cluster(
    config: Config, models: Mapping[str, str | None], plan: Sequence[Row], capacity: Capacity
) -> list[Finding]:
    """`plan` has the plan's rows, and is empty on CPUs."""
    on_gpus = capacity.on_gpus(config.cluster)
    if not (nodes := training_nodes(on_gpus)):
        return [Finding("nodes", "failed", "No node that can train is running. Start one, and try again.")]
    log.info("Checking %d node%s.", len(nodes), "s" * (len(nodes) > 1))
    gpus = check_gpus(nodes if on_gpus else (), timed=True, needs_bf16=config.train.precision != "fp32")
    needed = [
        *(found._replace(status="failed") if found.status == "skipped" else found for found in gpus),
        *check_storage(nodes, config.cluster, timed=True),
    ]
    findings = [
        *check_versions(nodes),
        *needed,
        *_check_room(nodes, config, plan),
        *_check_models(nodes, models, plan),
    ]
    findings += (network := check_network(nodes, on_gpus and not any(found.failed for found in gpus)))
    if any(found.failed for found in (*needed, *network)):
        return [*findings, Finding("step", "skipped", "It needs what has failed.")]
    log.info("Training a tiny model.")
    try:
        return [*findings, check_step(_for_the_step(config, plan, capacity))]
    except InputError as error:
        return [*findings, Finding("step", "failed", str(error))]


def _check_room(nodes: Sequence[Node], config: Config, plan: Sequence[Row]) -> list[Finding]:
    storage = Folder.at(config.cluster.storage or home())
    findings = [Finding("plan", "failed", row["remedy"]) for row in plan if not row["fits"]]
    written = max((row["checkpoint_gib"] * row["trials_at_once"] for row in plan), default=0)
    # A new checkpoint is whole before an old one goes.
    needed = written * (config.train.keep_checkpoints + 1)
    if storage.is_local and (free := on_node.free_gib(Path(storage.root))) < needed:
        detail = f"{storage} has {free:.0f} GiB free, and checkpoints need {needed:.0f}."
        findings.append(Finding("room", "failed", f"{detail} Free some, or lower search.concurrency."))
    host = max((row["host_gib_per_node"] for row in plan), default=0)
    # On its way to an object store, a checkpoint passes through the node's temporary folder.
    scratch = 0 if storage.is_local else written / len(nodes)
    return [*findings, *per_node("room", on_each(nodes, on_node.room, host, scratch))]


def _check_models(
    nodes: Sequence[Node], models: Mapping[str, str | None], plan: Sequence[Row]
) -> list[Finding]:
    """A model in a folder reaches the nodes through the storage, so only the driver needs it."""
    findings, on_hub = [], {name: revision for name, revision in models.items() if is_hub_id(name)}
    for name in models.keys() - on_hub.keys():
        try:
            findings.append(Finding("model", "passed", f"{fetch(name)} holds a whole model."))
        except InputError as error:
            findings.append(Finding("model", "failed", str(error)))
    gib = {row["name"]: 2 * row["parameters"] / GIB for row in plan}
    return [*findings, *per_node("model", on_each(nodes if on_hub else (), on_node.models, on_hub, gib))]


def _for_the_step(config: Config, plan: Sequence[Row], capacity: Capacity) -> Config:
    """The widest of the planned layouts, with none of the settings that suit only the real model."""
    layout = chosen_settings(config, None)
    if row := max((row for row in plan if row["fits"]), key=lambda row: row["gpus_per_trial"], default=None):
        layout = {key: row[name] for name, key in KEYS.items()} | {"model.lora": row["lora"], SHARE: 1}
        layout["cluster.zero_stage"] = row["zero_stage"] if row["deepspeed"] else None
    own = {
        k: v
        for k, v in settings_of(with_overrides(config, layout)).items()
        if k.startswith("cluster.") or k in _OF_THE_STEP
    }
    tiny = parse_config(own | {"train.learning_rate": 1e-2})
    return tiny.model_copy(update={"cluster": lay_out(tiny.cluster, capacity, 1, 1)[0]})


def as_measured(hardware: Hardware, findings: Sequence[Finding]) -> Hardware:
    """The slowest node counts. The nodes wrote to the storage at once, so those rates add up."""

    def figures(check: str, key: str) -> list[float]:
        return [one.figures[key] for one in findings if one.name == check and key in one.figures]

    peak = min(figures("gpus", "bf16_tflops"), default=0) / _MATMUL_OF_PEAK
    measured = {
        "bf16_tflops": peak if peak < _HEALTHY * (hardware.bf16_tflops or math.inf) else 0,
        "memory_gb_per_second": min(figures("gpus", "memory_gb_per_second"), default=0),
        # A profile has the nominal rate of both directions, of which the plan counts on a share.
        "network_gb_per_second": min(figures("network", "gb_per_second"), default=0) * 2 / LINK_UTILISATION,
        "storage_gb_per_second": sum(figures("storage", "gb_per_second")),
        "host_gib": min(figures("room", "host_gib"), default=0),
    }
    return hardware.model_copy(
        update={key: float(f"{value:.3g}") for key, value in measured.items() if value}
    )
