"""The photographs and objects that the rankers and the picker learn from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crispflow.backbones.bundled_encoder import ENCODERS
from crispflow.datasets import ObjectsItem, coco, voc
from crispflow.datasets.coco_objects import CocoItem
from crispflow.eval import Lazy
from crispflow.eval.proposal_scores import true_objects
from crispflow.ops.resizing import shrink
from crispflow.pipelines.normalisation import SCALINGS
from crispflow.training.edge_data import paired_files
from crispflow.training.examples.mosaics import Picture, photographs_and_mosaics
from crispflow.training.model_labels import ModelLabeller, require_labeller
from crispflow.training.recipes import Recipe, Source
from crispflow.types import InputError, choose, naming, require_same_size
from crispflow.types.errors import require_positive

# The pipelines work at about this longer side.
_LONGER_SIDE = 800


@dataclass(frozen=True, kw_only=True)
class ObjectsRecipe(Recipe):
    """The keys that rankers and pickers share.

    Attributes:
        voc: a data set in the layout of PASCAL VOC, with instance masks; ``split`` is its part to learn from.
        coco: a COCO annotation file, beside or in place of ``voc``. Its photographs appear once, in no mosaic.
        images: or a folder of photographs, whose objects the ``labeller`` finds: ``sam2``.
        limit: take only the first so many photographs of each data set.
        detectors: names or weights files. Each picture is seen by one of them, in turn. Some should not have been
            trained on these photographs, or all edges are better than users' will be.
        encoder: the bundled detector whose encoder describes the pictures: ``ced`` or ``ced-open``. For this and
            ``detectors``, the default is ``ced-open`` with the preset ``open``, and else ``ced``.
        grids: each photograph appears once for each: by itself for 1, and in a mosaic of n by n for n.
        scaling: how the edges are scaled: by the ``height`` of the strong ones, or by ``rank``. The weights keep it.
    """

    voc: Path | None = None
    split: str = "train"
    coco: Path | None = None
    images: Path | None = None
    labeller: str | None = None
    limit: int | None = None
    preset: str = "default"
    detectors: tuple[Source, ...] | None = None
    encoder: str = ""
    grids: tuple[int, ...] = (1, 2, 3)
    scaling: str = "height"

    def __post_init__(self) -> None:
        super().__post_init__()
        usual = "ced-open" if self.preset == "open" else "ced"
        object.__setattr__(self, "encoder", self.encoder or usual)
        object.__setattr__(self, "detectors", (Source(usual),) if self.detectors is None else self.detectors)
        require_labeller(self.labeller, self.images, self.voc, self.coco)
        choose(ENCODERS, self.encoder, "encoder")
        choose(SCALINGS, self.scaling, "scaling")
        if bool(self.voc or self.coco) == bool(self.images) or (self.images and not self.labeller):
            raise InputError("expected the key voc or coco, or else images with a labeller")
        if self.limit is not None:
            require_positive(self, "limit")
        if not (self.detectors and self.grids and 1 <= min(self.grids) <= max(self.grids) <= 8):
            raise InputError("expected at least one detector, and grids from 1 to 8")

    def pictures(self, labeller: ModelLabeller, rng: np.random.Generator) -> list[Picture]:
        """The photographs and mosaics that have objects."""
        if self.images:
            images = [shrink(self.image(item), _LONGER_SIDE) for item in paired_files(self.images, None)[: self.limit]]
            photographs: Lazy | list[Picture] = list(zip(images, labeller.objects(images), strict=True))
        else:
            photographs = Lazy(self._annotated, voc(self.voc, self.split)[: self.limit]) if self.voc else []
        pictures = list(photographs_and_mosaics(photographs, self.grids, rng))
        if self.coco:
            pictures += photographs_and_mosaics(Lazy(self._annotated, coco(self.coco)[: self.limit]), [1], rng)
        if not pictures:
            raise InputError(f"{self.voc or self.coco or self.images}: no objects to learn from")
        return pictures

    def _annotated(self, item: ObjectsItem | CocoItem) -> Picture:
        with naming(item.name if isinstance(item, CocoItem) else item.class_path):
            image, objects = self.image(item), true_objects(item.annotation())[0]
            require_same_size("the ground truth", objects.shape, "its image", image.shape)
        return image, objects.astype(np.int32)
