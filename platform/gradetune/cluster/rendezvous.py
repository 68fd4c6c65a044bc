"""Joining Ray Train's workers into torch's process group.

Ray's own backend lets torch listen on every interface. This one listens on the node's address alone,
which on a local Ray is loopback. Only the workers import torch, which saves the controller seconds.
"""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
from ray.exceptions import GetTimeoutError
from ray.train.backend import Backend, BackendConfig

from ..environment import set_defaults
from .worker import importing

_TIMEOUT = timedelta(minutes=30)
_SECONDS_TO_LEAVE = 30
_stores: list[Any] = []


def _uses_cuda(wanted: bool) -> bool:
    with importing():
        import torch

    return wanted and torch.cuda.is_available()


def interfaces() -> dict[str, list[str]]:
    """This node's network interfaces, each with its addresses."""
    families = (socket.AF_INET, socket.AF_INET6)
    return {
        name: [one.address for one in own if one.family in families]
        for name, own in psutil.net_if_addrs().items()
    }


def choose_interface() -> None:
    """Train over the interface that holds the node's Ray address, unless the user has named one.

    Left alone, gloo takes the address that the host's name resolves to, which is often loopback.
    """
    address = ray.util.get_node_ip_address()
    for name in [name for name, own in interfaces().items() if address in own][:1]:
        # Without `=`, NCCL takes the name for a prefix.
        set_defaults({"GLOO_SOCKET_IFNAME": name, "NCCL_SOCKET_IFNAME": f"={name}"})


def listen(workers: int) -> tuple[str, int]:
    """Call it on the first rank, and give its result to `join_group` on all."""
    from torch import distributed

    host = ray.util.get_node_ip_address()
    listener = listening_on(host)
    port = listener.getsockname()[1]
    _stores.append(
        distributed.TCPStore(
            host, port, workers, True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
    )
    return host, port


def listening_on(host: str) -> socket.socket:
    return socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def join_group(host: str, port: int, backend: str, rank: int, workers: int, timeout: timedelta) -> None:
    from torch import distributed

    choose_interface()
    os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")
    store = distributed.TCPStore(host, port, workers, False, timeout)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=workers, timeout=timeout)


def _join(host: str, port: int, backend: str) -> None:
    from ray.train.torch import get_device

    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    # DeepSpeed reads its place from these, and takes LOCAL_RANK for the number of its GPU.
    place = {
        "MASTER_ADDR": host,
        "MASTER_PORT": port,
        "RANK": rank,
        "WORLD_SIZE": workers,
        "LOCAL_RANK": get_device().index if backend == "nccl" else context.get_local_rank(),
        "LOCAL_WORLD_SIZE": context.get_local_world_size(),
    }
    os.environ.update({name: str(value) for name, value in place.items()})
    join_group(host, port, backend, rank, workers, _TIMEOUT)


def _leave() -> None:
    from torch import distributed

    if distributed.is_initialized():
        distributed.destroy_process_group()


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL must see the node's other GPUs

    def on_start(self, worker_group: Any, backend_config: "GroupConfig") -> None:
        # A node can declare GPUs that torch cannot use. Its workers then warn, and train on CPUs.
        backend = "nccl" if all(worker_group.execute(_uses_cuda, backend_config.use_gpu)) else "gloo"
        host, port = worker_group.execute_single(0, listen, len(worker_group))
        worker_group.execute(_join, host, port, backend)

    def on_shutdown(self, worker_group: Any, backend_config: "GroupConfig") -> None:
        with suppress(GetTimeoutError):  # after a failure, a rank can be stuck in a collective
            ray.get(worker_group.execute_async(_leave), timeout=_SECONDS_TO_LEAVE)


@dataclass
class GroupConfig(BackendConfig):
    use_gpu: bool

    @property
    def backend_cls(self) -> type:
        return _Backend
