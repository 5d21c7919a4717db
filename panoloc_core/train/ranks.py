"""Training in several processes, as torchrun starts them. In one process, none of this does anything."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from panoloc_core.progress import track_parallel

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE = timedelta(hours=12)  # the others wait while the first mines examples


@contextmanager
def joined() -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=_PATIENCE
    )
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def wait_for_all() -> None:
    if size() > 1:
        distributed.all_reduce(torch.zeros(1))


def from_first(make: Callable[[], T]) -> T:
    """Only the first process works it out."""
    made: list[Any] = [None if rank() else make()]
    if size() > 1:
        distributed.broadcast_object_list(made, device=torch.device("cpu"))
    return made[0]  # type: ignore[no-any-return]


def shared_parallel(work: Callable[[T], R], items: Sequence[T], label: str, threads: int) -> list[R]:
    """For work that keeps its result on disk: each process does its share, and then finds the rest done."""
    if size() > 1:
        track_parallel(work, items[rank() :: size()], label, threads)
        wait_for_all()
    return track_parallel(work, items, label, threads)


def copy_first(model: nn.Module) -> None:
    for tensor in model.state_dict().values() if size() > 1 else ():
        distributed.broadcast(dense := tensor.contiguous(), 0)
        tensor.copy_(dense)


def average_gradients(model: nn.Module) -> None:
    if size() == 1:
        return
    trained = [value for value in model.parameters() if value.requires_grad]
    flat = torch.cat([(torch.zeros_like(one) if one.grad is None else one.grad).flatten() for one in trained])
    distributed.all_reduce(flat)
    for value, part in zip(
        trained, torch.split(flat / size(), [one.numel() for one in trained]), strict=True
    ):
        value.grad = part.view_as(value)
