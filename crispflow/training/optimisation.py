"""The optimiser of a run, and its schedule."""

import math
from dataclasses import dataclass

import torch

from crispflow.training.engine.muon import Muon
from crispflow.types import InputError, choose
from crispflow.types.errors import require_positive


@dataclass(frozen=True)
class Optimiser:
    """How weights are updated. Biases and norms have no weight decay.

    Attributes:
        kind: ``adamw``, ``muon``, or ``sgd`` with ``momentum``.
        batch: crops in a step, over all processes.
        accumulate: a step's crops pass through the network in this many parts, which saves memory.
        warm_up: steps over which the rate rises linearly.
        drop_every: the rate is multiplied by ``drop`` after this many steps; with 0 it follows a cosine.
        head_rate: multiplies the rate outside the backbone.
        bias_rate: multiplies the rate of biases.
        clip: the largest gradient norm; ``inf`` for no limit.
        average: keep an exponential average of the weights, with this decay, as the result; 0 for none.
        freeze_norms: leave the backbone's batch norms as they are, as batches of one need.
    """

    kind: str = "adamw"
    steps: int = 4000
    batch: int = 6
    accumulate: int = 1
    learning_rate: float = 1e-3
    momentum: float = 0.9
    weight_decay: float = 0.05
    warm_up: int = 100
    drop_every: int = 0
    drop: float = 0.1
    head_rate: float = 1.0
    bias_rate: float = 1.0
    clip: float = 1.0
    average: float = 0.0
    freeze_norms: bool = False

    def __post_init__(self) -> None:
        choose(dict.fromkeys(("adamw", "muon", "sgd")), self.kind, "optimiser")
        require_positive(self, "steps", "batch", "accumulate", "learning_rate", "warm_up", "clip", "drop")
        require_positive(self, "head_rate", "bias_rate")
        if not (self.weight_decay >= 0 and self.drop_every >= 0):
            raise InputError("weight_decay and drop_every must not be negative")
        if not (0 <= self.average < 1 and 0 <= self.momentum < 1):
            raise InputError(f"average and momentum must lie in [0, 1), got {self.average} and {self.momentum}")

    def rate(self, step: int) -> float:
        """The learning rate of a step counted from 0."""
        cosine = (1 + math.cos(math.pi * step / self.steps)) / 2
        decay = self.drop ** (step // self.drop_every) if self.drop_every else cosine
        return self.learning_rate * min(1.0, (step + 1) / self.warm_up) * decay

    def build(self, network: torch.nn.Module) -> torch.optim.Optimizer:
        """An optimiser whose groups each have a ``factor`` on the rate."""
        groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                factor = 1 if name.startswith("backbone.") else self.head_rate
                factor *= self.bias_rate if name.endswith("bias") else 1
                groups.setdefault((factor, self.weight_decay * (parameter.ndim > 1)), []).append(parameter)
        settings = [{"params": members, "factor": key[0], "weight_decay": key[1]} for key, members in groups.items()]
        if self.kind == "sgd":
            return torch.optim.SGD(settings, momentum=self.momentum)
        if self.kind == "muon":
            return Muon(settings)
        return torch.optim.AdamW(settings, fused=True)
