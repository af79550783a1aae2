"""The settings of an edge detector's training run."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from crispflow.training.augmentation import Augmentation
from crispflow.training.losses import EdgeLoss
from crispflow.training.recipes import Card
from crispflow.types import InputError
from crispflow.types.errors import require_positive


@dataclass(frozen=True)
class Network:
    """The architecture, and ``pretrained``: the backbone's ImageNet weights as a hub name or a file.

    With ``pretrained = "none"`` the backbone starts from random values.
    """

    kind: str = "ced"
    backbone: str = "compact"
    widths: tuple[int, ...] = (96, 64, 48, 32, 16, 16)
    pretrained: str = "timm/resnet18.a1_in1k"

    @property
    def architecture(self) -> dict[str, Any]:
        """What a weights file needs in order to rebuild the network."""
        return {"kind": self.kind, "backbone": self.backbone, "widths": self.widths}


@dataclass(frozen=True)
class Data:
    """A data set in the layout of BSDS500, and the splits to train on."""

    bsds: Path
    splits: tuple[str, ...] = ("train",)

    def __post_init__(self) -> None:
        if not self.splits:
            raise InputError("data.splits is empty")


@dataclass(frozen=True)
class Optimiser:
    """AdamW with a linear warm-up, a cosine decay and a clipped gradient norm."""

    steps: int = 4000
    batch: int = 6
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    warm_up: int = 100
    clip: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "steps", "batch", "learning_rate", "warm_up", "clip")
        if not self.weight_decay >= 0:
            raise InputError(f"weight_decay must not be negative, got {self.weight_decay}")

    def rate(self, step: int) -> float:
        """The learning rate of a step counted from 0."""
        cosine = (1 + math.cos(math.pi * step / self.steps)) / 2
        return self.learning_rate * min(1.0, (step + 1) / self.warm_up) * cosine


@dataclass(frozen=True)
class EdgeRecipe:
    """Everything that `crispflow train` needs to make an edge detector."""

    data: Data
    card: Card = Card()
    network: Network = Network()
    augmentation: Augmentation = Augmentation()
    loss: EdgeLoss = EdgeLoss()
    optimiser: Optimiser = Optimiser()
    seed: int = 0
    checkpoint_every: int = 100

    def __post_init__(self) -> None:
        require_positive(self, "checkpoint_every")
        if self.seed < 0:
            raise InputError(f"seed must not be negative, got {self.seed}")

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the weights. Paths are left out, so that a run may move to another machine."""
        return {
            "network": {**self.network.architecture, "pretrained": Path(self.network.pretrained).name},
            "splits": self.data.splits,
            "augmentation": asdict(self.augmentation),
            "loss": asdict(self.loss),
            "optimiser": asdict(self.optimiser),
            "seed": self.seed,
        }
