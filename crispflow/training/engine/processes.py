"""Data-parallel training: the processes that ``torchrun`` starts."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from crispflow.backbones.devices import Placement, place
from crispflow.types import InputError


@dataclass(frozen=True)
class World:
    """This process's device and rank, and the world size, as in `torch.distributed`. Rank 0 validates and writes."""

    placement: Placement
    rank: int = 0
    size: int = 1

    def all_reduce_mean(self, tensors: Sequence[torch.Tensor]) -> None:
        """Replace float32 tensors by their means over all ranks, in one all-reduce.

        `DistributedDataParallel` hooks into ``forward``, and our losses call other methods of a network.
        """
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape) / self.size)


@contextmanager
def join(placement: Placement) -> Iterator[World]:
    """Initialise the process group, if there is more than one rank. Each rank takes a GPU of its own."""
    size = _number("WORLD_SIZE", 1)
    if size <= 1:
        yield World(placement)
        return
    if missing := [name for name in ("RANK", "MASTER_ADDR", "MASTER_PORT") if not os.environ.get(name)]:
        raise InputError(
            f"WORLD_SIZE is {size}, but {missing[0]} is not set; start the run with torchrun, or unset WORLD_SIZE"
        )
    if placement.device.type == "mps":
        raise InputError(f"WORLD_SIZE is {size}, but torch cannot train on mps in several processes")
    on_gpus = placement.device.type == "cuda"
    if on_gpus:
        placement = place(f"cuda:{_local_rank()}", placement.precision)
        torch.cuda.set_device(placement.device)
    # The other ranks wait while rank 0 validates.
    distributed.init_process_group("nccl" if on_gpus else "gloo", timeout=timedelta(hours=2))
    try:
        yield World(placement, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _local_rank() -> int:
    """Launchers other than ``torchrun`` may not set it. They number the ranks machine by machine."""
    return _number("LOCAL_RANK", _number("RANK", 0) % torch.cuda.device_count())


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable) or default
    try:
        return int(text)
    except ValueError:
        raise InputError(f"expected the environment variable {variable} to be a whole number, got {text!r}") from None
