"""What a check found."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from ..cluster.nodes import Node
from ..errors import first_line

DRIVER = "this machine"


class Finding(NamedTuple):
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    """For a failure, the cause and then the remedy."""
    figures: Mapping[str, Any] = {}
    node: str = DRIVER

    @property
    def failed(self) -> bool:
        return self.status == "failed"


def per_node(
    name: str, answers: Mapping[Node, Any], judge: Callable[[Any], Finding] = lambda own: own
) -> list[Finding]:
    remedy = "See that it has gradetune's dependencies, and that it can reach the head."
    return [
        Finding(name, "failed", f"It could not be checked ({first_line(answer)}). {remedy}", node=node.name)
        if isinstance(answer, Exception)
        else judge(answer)._replace(node=node.name)
        for node, answer in answers.items()
    ]
