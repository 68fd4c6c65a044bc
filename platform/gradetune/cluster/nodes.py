"""Asking each node of the cluster something, without taking any of its CPUs or GPUs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
ANSWER_SECONDS = 120


class Node(NamedTuple):
    id: str
    name: str
    gpus: int

    @property
    def placement(self) -> dict[str, Any]:
        """Ray's options for a task or an actor on this node."""
        return {"num_cpus": 0, "label_selector": {"ray.io/node-id": self.id}}


def training_nodes(on_gpus: bool) -> list[Node]:
    """The running nodes that can take a trial."""
    import ray

    nodes = []
    for node in ray.nodes() if ray.is_initialized() else ():
        if node["Alive"] and node["Resources"].get("GPU" if on_gpus else "CPU"):
            name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
            nodes.append(Node(node["NodeID"], name, int(node["Resources"].get("GPU", 0))))
    return sorted(nodes, key=lambda node: node.name)


def on_each(
    nodes: Sequence[Node],
    function: Callable[..., T],
    *arguments: Any,
    seconds: float | None = ANSWER_SECONDS,
    retries: int = 0,
) -> dict[Node, T | Exception]:
    """All at once. The process ends afterwards, and frees what it holds of a GPU."""
    import ray

    task = ray.remote(max_calls=1, max_retries=retries, retry_exceptions=True)(function)
    return answers({node: task.options(**node.placement).remote(*arguments) for node in nodes}, seconds)


def answers(asked: Mapping[T, Any], seconds: float | None = ANSWER_SECONDS) -> dict[T, Any]:
    """The result of each of Ray's futures, or the exception that stands in its place."""
    import ray

    done, _ = ray.wait(list(asked.values()), num_returns=len(asked), timeout=seconds) if asked else ((), ())

    def result(future: Any) -> Any:
        try:
            return ray.get(future) if future in done else TimeoutError(f"no answer in {seconds} seconds")
        except ray.exceptions.RayError as error:
            return error

    return {key: result(future) for key, future in asked.items()}
