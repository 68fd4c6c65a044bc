"""All that ranks say to each other. With one process, each function does nothing."""

from typing import Any, TypeVar

import torch.distributed as distributed
from torch import Tensor

T = TypeVar("T")


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def all_reduce_sum(tensor: Tensor) -> Tensor:
    """Sum over the ranks, in place. Rows that one rank fills and the others leave 0 are thus gathered."""
    if world_size() > 1:
        distributed.all_reduce(tensor)
    return tensor


def broadcast(value: T) -> T:
    """Rank 0's value, on every rank."""
    holder: list[Any] = [value]
    if world_size() > 1:
        distributed.broadcast_object_list(holder)
    return holder[0]


def all_gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    values: list[Any] = [value] * world_size()
    if world_size() > 1:
        distributed.all_gather_object(values, value)
    return values


def barrier() -> None:
    if world_size() > 1:
        distributed.barrier()
