"""Refining coarse masks along the edges: a network's own, or else the ground truth at a low resolution."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crispflow.comparison.items import Item
from crispflow.comparison.partners import Partners
from crispflow.comparison.task import Metric, PipelineTask
from crispflow.comparison.tasks.proposals import class_key, object_boundaries
from crispflow.eval.mask_scores import mask_record
from crispflow.eval.semantic_rules import without_void
from crispflow.io.cache import file_digest
from crispflow.io.files import PathLike
from crispflow.io.label_files import LabelFiles, LabelReader
from crispflow.io.labels import mask_suffixes
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.types import Annotation, EdgeMap, InputError
from crispflow.types.label_coding import LabelCoding
from crispflow.types.labels import VOID
from crispflow.viz import label_picture

_STRIDE = 16


@dataclass(frozen=True)
class Refinement(PipelineTask):
    """Mean Jaccard index and boundary IoU over classes.

    Attributes:
        coarse: a folder of a network's outputs, named as the items: label images, soft masks or ``(K, h, w)``
            ``.npy`` scores. Without it the input is the ground truth shrunk 16 times, whose only errors are at the
            outlines, so the figures are far above any network's.
        soft: whether the greys of those files are soft masks, or labels; by default decided for each data set.
        colours: what their colours mean, as in `read_labels`.
        masks: by data set and item, its file and how that is read. `for_items` finds them.
    """

    pipeline: SegmentationPipeline = SegmentationPipeline(None)
    coarse: PathLike | None = None
    soft: bool | None = None
    colours: PathLike | None = None
    masks: Mapping[tuple[str, str], tuple[Path, LabelReader, LabelCoding]] = field(default_factory=dict, repr=False)

    name = "refinement"
    # The refiner ranks its edges, which no scale changes.
    scale_factors = ()

    cacheable = thread_safe = True

    def for_items(self, items: Sequence[Item]) -> "Refinement":
        if self.coarse is None:
            return self
        folder, masks = Path(self.coarse), dict(self.masks)
        paths = Partners.of(folder, mask_suffixes(folder), {item: [item.name] for item in items}).files
        for dataset in dict.fromkeys(item.dataset for item in paths):
            own = {item: path for item, (path,) in paths.items() if item.dataset == dataset}
            files = LabelFiles.of(own.values(), "classes", self.colours, [item.photograph for item in own])
            coding = files.coding(None, self.soft)
            masks |= {(dataset, item.name): (path, files.read, coding) for item, path in own.items()}
        return replace(self, masks=masks)

    @property
    def title(self) -> str:
        return "refinement of shrunken ground truth" if self.coarse is None else "refinement of coarse masks"

    @property
    def method(self) -> str:
        if self.coarse is None:
            return f"the ground truth, shrunk {_STRIDE} times and refined along the edges. No network scores so high"
        return f"the masks in {Path(self.coarse).resolve().name}, refined along the edges"

    @cached_property
    def metrics(self) -> dict[str, Metric]:  # type: ignore[override]
        origin = f", from ground truth shrunk {_STRIDE}x" if self.coarse is None else ""
        return {"jaccard": Metric(f"Jaccard{origin}"), "boundary_iou": Metric(f"boundary IoU{origin}")}

    def applies_to(self, item: Item) -> bool:
        return "classes" in item or "objects" in item

    def cache_key(self, item: Item) -> Any:
        if self.coarse is None:
            return self.pipeline
        path, read, coding = self._mask(item)
        return [self.pipeline, file_digest(path), read, coding.kind, coding.white]

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        record = mask_record(self._refined(item, edges), _annotation(item).classes, VOID)
        # Each class has the intersection and the union of the masks, then those of the bands along their outlines.
        return {
            "jaccard": {class_key(item, label): sums[:2] for label, sums in record.by_label.items()},
            "boundary_iou": {class_key(item, label): sums[2:] for label, sums in record.by_label.items()},
        }

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return object_boundaries(_annotation(item))

    def pictures(self, item: Item, edges: EdgeMap) -> dict[str, np.ndarray]:
        return {"refined": label_picture(item.image, self._refined(item, edges), tinted=True)}

    def _refined(self, item: Item, edges: EdgeMap) -> np.ndarray:
        coarse = item.once(("coarse", str(self.coarse)), lambda: self._coarse_input(item))
        return self.pipeline(item.image, edges=edges, coarse=coarse).labels

    def _coarse_input(self, item: Item) -> np.ndarray:
        if self.coarse is not None:
            path, read, coding = self._mask(item)
            values = read.load(path, item.photograph)[0]
            if coding.kind != "classes" and LabelCoding.of([_annotation(item)]).has_more_classes:
                raise InputError(f"{path}: this is a mask of one object, but the ground truth has other labels than 1")
            return coding.labels(values) if coding.kind == "binary" and values.ndim == 2 else coding.decoded(values)
        labels = without_void(_annotation(item)).classes.astype(np.int32)
        size = [math.ceil(side / _STRIDE) for side in labels.shape[::-1]]
        return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)

    def _mask(self, item: Item) -> tuple[Path, LabelReader, LabelCoding]:
        if (item.dataset, item.name) not in self.masks:
            raise InputError(f"{self.coarse}: no file for {item.name}")
        return self.masks[item.dataset, item.name]


def _annotation(item: Item) -> Annotation:
    return item["classes" if "classes" in item else "objects"]
