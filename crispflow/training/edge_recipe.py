"""The settings of an edge detector's training run."""

from dataclasses import dataclass
from typing import Any

from crispflow.training.augmentation import Augmentation
from crispflow.training.edge_data import Data
from crispflow.training.losses import EdgeLoss
from crispflow.training.optimisation import Optimiser
from crispflow.training.recipes import NetworkRecipe, Source
from crispflow.training.teachers import Teacher


@dataclass(frozen=True)
class Network:
    """The architecture, and where its first weights come from.

    Attributes:
        kind: ``ced``, ``original-ced`` or ``hed``. ``widths``, ``upsampling``, ``crisp`` and ``mixed`` are its
            options.
        pretrained: the backbone's ImageNet weights, as a hub name or a file; ``none`` for random ones.
        start: a detector's name or a weights file, whose layers take the place of those.
    """

    kind: str = "ced"
    backbone: str = "compact"
    widths: tuple[int, ...] | None = None
    upsampling: str | None = None
    crisp: bool | None = None
    mixed: bool | None = None
    pretrained: Source = Source("timm/resnet18.a1_in1k")
    start: Source = Source("none")

    @property
    def architecture(self) -> dict[str, Any]:
        """What a weights file needs in order to rebuild the network."""
        names = ("kind", "backbone", "widths", "upsampling", "crisp", "mixed")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True, kw_only=True)
class EdgeRecipe(NetworkRecipe):
    """Everything that `crispflow train` needs to make an edge detector.

    With ``validation`` data, ODS is measured as the run goes, and the best weights are the result.
    """

    data: Data
    validation: Data | None = None
    network: Network = Network()
    teacher: Teacher = Teacher()
    augmentation: Augmentation = Augmentation()
    loss: EdgeLoss = EdgeLoss()
    optimiser: Optimiser = Optimiser()
