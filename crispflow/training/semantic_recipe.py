"""The settings of a training run for edges by category."""

from dataclasses import dataclass
from typing import Any

from crispflow.training.augmentation import Augmentation
from crispflow.training.optimisation import Optimiser
from crispflow.training.recipes import NetworkRecipe, Source
from crispflow.training.semantic_data import Labelling, SemanticData
from crispflow.training.semantic_losses import SemanticLoss
from crispflow.types import InputError
from crispflow.types.labels import VOID


@dataclass(frozen=True)
class SemanticArchitecture:
    """The architecture, and where its first weights come from.

    Attributes:
        kind: ``guided-casenet``, or the paper's ``casenet`` with a ``head``: casenet, dsn, basic or softmax.
        pretrained: the backbone's ImageNet weights, as a hub name or a file.
        start: a detector's name or a weights file, whose layers are taken where they fit.
        lines: the ``ced-tiny`` that a ``guided-casenet`` keeps, frozen, for its sides.
        token_stride: as in `GuidedCASENet`, as are ``max_size``, ``least_area`` and ``region_layers``. A ``max_size``
            of 0 is none.
    """

    kind: str = "guided-casenet"
    backbone: str = "dinov2"
    head: str | None = None
    pretrained: Source = Source("none")
    start: Source = Source("none")
    lines: Source = Source("ced-tiny")
    token_stride: int | None = None
    max_size: int | None = None
    least_area: float | None = None
    region_layers: int | None = None


@dataclass(frozen=True, kw_only=True)
class SemanticRecipe(NetworkRecipe):
    """Everything that `crispflow train` needs to make a detector of edges by category.

    Attributes:
        classes: the names of the labels 1, 2, ...; by default the data set's own.
        validation: if given, mean MF is measured as the run goes, and the best weights are the result.
        region_steps: a ``guided-casenet`` first learns the classes' areas alone for so many steps, with rare classes
            drawn more often. They then stay as they are.
        region_balance: in those steps a class is drawn in proportion to this power of its tokens, from 0 to 1.
        region_decay: their weight decay. Many classes with few examples need more.
    """

    data: SemanticData
    classes: tuple[str, ...] = ()
    validation: SemanticData | None = None
    region_steps: int = 0
    region_balance: float = 0.5
    region_decay: float = 0.3
    network: SemanticArchitecture = SemanticArchitecture()
    labels: Labelling = Labelling()
    augmentation: Augmentation = Augmentation(zoom=1.3, rotation=0)
    loss: SemanticLoss = SemanticLoss()
    optimiser: Optimiser = Optimiser(steps=500, batch=4, learning_rate=2e-3, warm_up=30)

    def __post_init__(self) -> None:
        super().__post_init__()
        # A COCO file has its own names, and is not read until the run starts.
        if (self.classes or not self.data.coco) and not 0 < len(self.class_names) < VOID:
            raise InputError(f"expected the key 'classes' with 1 to {VOID - 1} names, for the labels 1, 2, ...")
        if self.region_steps < 0 or (self.region_steps and self.network.kind != "guided-casenet"):
            raise InputError("region_steps must not be negative, and are for the kind 'guided-casenet'")
        if not (0 <= self.region_balance <= 1 and self.region_decay >= 0):
            raise InputError("region_balance must lie in [0, 1], and region_decay must not be negative")
        table = self.data.table_classes
        if self.classes and self.classes != table and set(self.classes) == set(table):
            raise InputError(f"expected the key 'classes' in the order of labelmap.txt: {', '.join(table)}")

    @property
    def class_names(self) -> tuple[str, ...]:
        """The recipe's, or else the data set's."""
        return self.classes or self.data.classes

    @property
    def architecture(self) -> dict[str, Any]:
        """What a weights file needs in order to rebuild the network."""
        keys = ("head", "token_stride", "max_size", "least_area", "region_layers")
        given = {key: getattr(self.network, key) for key in keys}
        options = {key: value for key, value in given.items() if value}
        options |= {"background": False} if not self.data.background and self.network.kind == "guided-casenet" else {}
        return {"kind": self.network.kind, "backbone": self.network.backbone, "classes": self.class_names, **options}
