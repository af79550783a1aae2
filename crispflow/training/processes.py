"""Several processes that share each step, as ``torchrun`` starts them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta

import torch
from torch import distributed

from crispflow.backbones.devices import Placement


@dataclass(frozen=True)
class Team:
    """This process's place among those of a run. The one of rank 0 validates and writes."""

    placement: Placement
    rank: int = 0
    size: int = 1

    def average(self, tensors: Sequence[torch.Tensor]) -> None:
        """Replace float32 tensors by their means over the processes, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape) / self.size)


@contextmanager
def join(placement: Placement) -> Iterator[Team]:
    """Join the other processes, if there are any, each on a GPU of its own."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team(placement)
        return
    on_gpus = placement.device.type == "cuda"
    if on_gpus:
        placement = replace(placement, target=torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        torch.cuda.set_device(placement.device)
    # The others wait while the first validates.
    distributed.init_process_group("nccl" if on_gpus else "gloo", timeout=timedelta(hours=2))
    try:
        yield Team(placement, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
