"""Checking every node. A study runs the quick ones of these checks before it reserves anything."""

import logging
from collections.abc import Mapping, Sequence

from ..cluster.layout import Capacity
from ..cluster.nodes import Node, on_each, training_nodes
from ..config.schema import ClusterConfig
from ..environment import home
from ..errors import GradetuneError, InputError, first_line
from ..storage import Folder, partial_name
from . import on_node
from .findings import Finding, per_node

log = logging.getLogger(__name__)


def check_versions(nodes: Sequence[Node]) -> list[Finding]:
    own = on_node.versions()

    def judge(theirs: dict[str, str]) -> Finding:
        others = [
            f"{name} {theirs[name]} (the driver has {own[name]})" for name in own if theirs[name] != own[name]
        ]
        if others:
            remedy = "Install the same versions everywhere, with `pip install --constraint constraints.txt`."
            return Finding("versions", "failed", f"It has {', '.join(others)}. {remedy}", theirs)
        return Finding("versions", "passed", "It has the driver's versions.", theirs)

    return per_node("versions", on_each(nodes, on_node.versions), judge)


def check_gpus(nodes: Sequence[Node], timed: bool, needs_bf16: bool = True) -> list[Finding]:
    return per_node("gpus", on_each(nodes, on_node.gpus, timed, needs_bf16))


def check_storage(nodes: Sequence[Node], config: ClusterConfig, timed: bool) -> list[Finding]:
    folder = Folder.at(config.storage or home()) / partial_name()

    def judge(found: Finding) -> Finding:
        if found.failed or found.figures["mark"] in folder.names():
            return found
        detail = f"What it writes to {Folder(folder.root)} does not reach the driver. Mount that for writing."
        return Finding("storage", "failed", detail)

    try:
        folder.write(on_node.MARK, True)
        try:
            return per_node("storage", on_each(nodes, on_node.storage, folder, timed), judge)
        finally:
            folder.remove()
    except (OSError, InputError) as error:
        detail = f"Cannot write to {Folder(folder.root)} ({first_line(error)}). Check cluster.storage."
        return [Finding("storage", "failed", detail)]


def require_ready(config: ClusterConfig, capacity: Capacity) -> None:
    """Refuses what would fail every trial on some node, or leave its GPUs idle."""
    if not (nodes := _other_than_here(config, capacity)):
        return
    for found in check_versions(nodes):
        if found.failed:
            log.warning("Node %s: %s", found.node, found.detail)
    on_gpus = nodes if capacity.on_gpus(config) else ()
    findings = [*check_gpus(on_gpus, timed=False), *check_storage(nodes, config, timed=False)]
    if failures := [f"Node {found.node}: {found.detail}" for found in findings if found.failed]:
        raise InputError("\n".join([*failures, "`gradetune doctor` checks more."]))


def download_first(models: Mapping[str, str | None], config: ClusterConfig, capacity: Capacity) -> None:
    """So that no GPU is held while weights download."""
    if models and capacity.on_gpus(config) and (nodes := training_nodes(on_gpus=True)):
        log.info("Fetching %s on each node that lacks it.", ", ".join(models))
        for node, error in on_each(nodes, on_node.download, models, seconds=None, retries=2).items():
            if error:
                raise GradetuneError(f"Node {node.name} could not fetch the model ({first_line(error)}).")


def _other_than_here(config: ClusterConfig, capacity: Capacity) -> list[Node]:
    """A study that runs on the driver's own CPUs has nothing to check."""
    import ray

    nodes = training_nodes(capacity.on_gpus(config))
    is_here = len(nodes) == 1 and not nodes[0].gpus and nodes[0].id == ray.get_runtime_context().get_node_id()
    return [] if is_here else nodes
