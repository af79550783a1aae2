"""Training images and masks for semantic edge detection."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.datasets import ObjectsItem, cityscapes, coco, sbd, voc
from crispflow.datasets.objects import with_coding
from crispflow.io.annotations.coco_files import CocoFile
from crispflow.io.coco import load_json
from crispflow.io.files import reading
from crispflow.io.label_colours import find_colour_table, read_colour_table
from crispflow.io.labels import mask_suffixes
from crispflow.io.pairing import FileIndex
from crispflow.ops.class_edges import class_edges, require_classes
from crispflow.ops.outlines import distance_to, nearest_known
from crispflow.ops.resizing import bounded_shape
from crispflow.training.edge_data import paired_files
from crispflow.training.examples.affine_crops import AffineCrop
from crispflow.types import Annotation, InputError, naming, require_same_size
from crispflow.types.errors import require_positive
from crispflow.types.label_coding import Void
from crispflow.types.labels import CITYSCAPES_CLASSES, VOC_CLASSES, VOID, number_labels


@dataclass(frozen=True)
class SemanticData:
    """One data set in its official layout, and its ``split``; or folders whose files are paired by name.

    Attributes:
        coco: a COCO annotation file, whose objects are the instances.
        labels: 0 for the background, 1 for the first class and so on, 255 to ignore.
        instances: optional, a value an object.
        void: the label to ignore in place of 255, or -1 for none. By default 255 is ignored, unless all masks are
            black and white or soft, and their white is the first class.
        soft: whether grey masks are soft, or hold labels. By default it is decided for the set.
        colours: ``greys`` or ``indices``: which are the labels in masks with a palette of greys.
        background: false if there is none, as in a street. The label 0 of ``labels`` is then the first class.
        every: take one image of so many, as neighbouring frames of a clip differ little.
    """

    voc: Path | None = None
    sbd: Path | None = None
    cityscapes: Path | None = None
    split: str = "train"
    images: Path | None = None
    labels: Path | None = None
    instances: Path | None = None
    void: int | None = None
    soft: bool | None = None
    colours: str | None = None
    coco: Path | None = None
    background: bool = True
    every: int = 1

    def __post_init__(self) -> None:
        sources = sum(folder is not None for folder in (self.voc, self.sbd, self.cityscapes, self.coco, self.images))
        if sources != 1 or bool(self.images) != bool(self.labels) or (self.instances and not self.images):
            raise InputError("expected data from one of: voc, sbd, cityscapes, coco, or images with labels")
        require_positive(self, "every")
        if not (self.background or self.images):
            raise InputError("the key background is for images with labels; a data set has its own")

    @property
    def classes(self) -> tuple[str, ...]:
        """Those in the masks' table of colours, or else the data set's own; none for plain folders."""
        if names := self.table_classes:
            return names
        if self.images:
            return ()
        if self.coco:
            return tuple(self.category_ids)
        return CITYSCAPES_CLASSES if self.cityscapes else VOC_CLASSES

    @property
    def category_ids(self) -> dict[str, Any]:
        """Each class's id in the COCO file, if that is the source."""
        if not self.coco:
            return {}
        with reading(self.coco, "a COCO data set") as file:
            return {name: key for key, name in CocoFile(file, load_json(file)).classes.items()}

    @property
    def table_classes(self) -> tuple[str, ...]:
        """The names of the labels 1, 2, ... in a ``labelmap.txt`` beside the masks, if there is one."""
        masks = self.voc / "SegmentationClass" if self.voc else self.labels
        table = find_colour_table(masks / "mask.png") if masks else None
        return read_colour_table(table).names[self.background :] if table else ()

    def items(self) -> list[Any]:
        """Their pixels are read on demand, so the set need not fit in memory."""
        if self.coco:
            return coco(self.coco)[:: self.every]
        void: Void = "auto" if self.void is None else self.void
        return with_coding(self._files(), void, self.soft, self.colours)[:: self.every]

    def annotation(self, item: Any, image: np.ndarray, count: int, max_size: int | None) -> Annotation:
        """An item's classes from 1, shrunk as its full-size ``image`` will be. Errors name the file."""
        found = item.annotation()
        with naming(getattr(item, "class_path", item.name)):
            require_same_size("the mask", found.classes.shape, "its image", image.shape)
            if not self.background:
                found = replace(found, classes=np.where(found.classes == VOID, VOID, found.classes + 1))
            require_classes(found.classes, count)
        shape = bounded_shape(image.shape, max_size)
        if shape == image.shape[:2]:
            return found
        at = np.ix_(
            *((np.arange(0.5, new) * old / new).astype(int) for new, old in zip(shape, image.shape, strict=False))
        )
        return Annotation(found.classes[at], None if found.instances is None else found.instances[at])

    def _files(self) -> list[ObjectsItem]:
        for root, layout in ((self.voc, voc), (self.sbd, sbd), (self.cityscapes, cityscapes)):
            if root:
                return layout(root, self.split)
        assert self.images is not None and self.labels is not None
        photographs = paired_files(self.images, self.instances)
        masks = FileIndex(self.labels, mask_suffixes(self.labels))
        paths = masks.pair([item.name for item in photographs], allow_extra=True)
        return [
            ObjectsItem(item.name, "", item.image_path, path, item.truth_paths[0] if item.truth_paths else None)
            for item, path in zip(photographs, paths, strict=True)
        ]


@dataclass(frozen=True)
class Labelling:
    """How masks become edge labels.

    Attributes:
        radius: an edge is this many pixels wide on either side of an outline.
        instances: boundaries between two objects of one class are edges too.
        fill_void: void this many pixels or less from a label takes that label, as VOC's band round each
            object needs. Other void is ignored.
    """

    radius: float = 2.0
    instances: bool = True
    fill_void: float = 6.0

    def __post_init__(self) -> None:
        require_positive(self, "radius")

    def targets(self, annotation: Annotation, view: AffineCrop, count: int) -> np.ndarray:
        """``(count + 1, S, S)`` uint8: each class's edges, and then the classes themselves."""
        # An edge map's values lie on pixel corners, half a pixel beyond a mask's.
        corners = replace(view, to_source=view.to_source @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        classes = corners.labels(annotation.classes.astype(np.uint8))
        objects = annotation.classes if annotation.instances is None else annotation.instances
        instances = corners.labels(number_labels(objects)[1].astype(np.uint16))
        nearest, is_far = nearest_known(classes == VOID), distance_to(classes != VOID) > self.fill_void
        filled = Annotation(np.where(is_far, VOID, classes[nearest]).astype(np.uint8), instances[nearest])
        edges = class_edges(filled, count, radius=self.radius, instances=self.instances)
        return np.concatenate([edges, filled.classes[None]])
