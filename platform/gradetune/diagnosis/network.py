"""Whether the nodes reach each other on the interface that training will use, and how fast."""

import os
import socket
import time
from collections.abc import Sequence
from datetime import timedelta
from itertools import permutations
from typing import Any

import ray

from ..cluster.nodes import Node, answers
from ..cluster.rendezvous import choose_interface, interfaces, join_group, listen, listening_on
from ..errors import first_line
from .findings import Finding

_CONNECT_SECONDS, _COLLECTIVE_SECONDS = 5, 60
_NUMBERS, _ROUNDS = 8 << 20, 3


class Peer:
    """One on each node."""

    def __init__(self, on_gpus: bool) -> None:
        choose_interface()
        self._device = "cuda" if on_gpus else "cpu"
        self._variable = "NCCL_SOCKET_IFNAME" if on_gpus else "GLOO_SOCKET_IFNAME"

    def open(self) -> tuple[str, str, int]:
        """The interface, and the address and port on which it now listens."""
        named = os.environ.get(self._variable, "")
        wanted = tuple(named.lstrip("=^").split(","))
        matches = {
            name: own[0]
            for name, own in interfaces().items()
            if own and (name.startswith(wanted) != named.startswith("^")) and (name != "lo" or "lo" in wanted)
        }
        if not matches:
            raise OSError(f"{self._variable}={named} names no interface that has an address")
        name = wanted[0] if wanted[0] in matches else min(matches)
        self._listener = listening_on(matches[name])
        return name, matches[name], self._listener.getsockname()[1]

    def reach(self, host: str, port: int) -> None:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()

    def listen(self, workers: int) -> tuple[str, int]:
        return listen(workers)

    def all_reduce(self, host: str, port: int, rank: int, workers: int) -> float:
        """The GB/s that a node sends, and also receives, as NCCL's own tests count it."""
        import torch

        backend = "nccl" if self._device == "cuda" else "gloo"
        join_group(host, port, backend, rank, workers, timedelta(seconds=_COLLECTIVE_SECONDS))
        seconds = []
        for _ in range(_ROUNDS):
            numbers = torch.ones(_NUMBERS, device=self._device)
            began = time.monotonic()
            torch.distributed.all_reduce(numbers)
            if (total := numbers[-1].item()) != workers:
                raise ArithmeticError(f"{workers} ones added up to {total}")
            seconds.append(time.monotonic() - began)
        return 2 * (workers - 1) / workers * numbers.nbytes / min(seconds) / 1e9


def check_network(nodes: Sequence[Node], on_gpus: bool) -> list[Finding]:
    if len(nodes) < 2:
        return [Finding("network", "skipped", "There is one node.")]
    peers: dict[Node, Any] = {
        node: ray.remote(Peer).options(**node.placement).remote(on_gpus) for node in nodes
    }
    remedy = (
        "Open all TCP ports between the nodes, or set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME on each, "
        "before `ray start`, to an interface that they share."
    )

    def failed(node: Node, what: str, error: Exception) -> Finding:
        return Finding("network", "failed", f"{what} ({first_line(error)}). {remedy}", node=node.name)

    try:
        places = answers({node: peer.open.remote() for node, peer in peers.items()})
        if closed := [
            failed(n, "It cannot listen", e) for n, e in places.items() if isinstance(e, Exception)
        ]:
            return closed
        reached = answers({(a, b): peers[a].reach.remote(*places[b][1:]) for a, b in permutations(nodes, 2)})
        if cut_off := [
            failed(a, f"It has no route to {b.name} at {places[b][1]}, on that node's {places[b][0]}", error)
            for (a, b), error in reached.items()
            if error
        ]:
            return cut_off
        store = ray.get(peers[nodes[0]].listen.remote(len(nodes)))
        rates = answers(
            {n: peers[n].all_reduce.remote(*store, rank, len(nodes)) for rank, n in enumerate(nodes)}
        )
    finally:
        for peer in peers.values():
            ray.kill(peer)
    return [
        failed(node, "The all-reduce failed", rate)
        if isinstance(rate, Exception)
        else Finding(
            "network",
            "passed",
            f"An all-reduce among {len(nodes)} nodes ran at {rate:.2g} GB/s, on {places[node][0]}.",
            {"gb_per_second": rate, "interface": places[node][0]},
            node.name,
        )
        for node, rate in rates.items()
    ]
