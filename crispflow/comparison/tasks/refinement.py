"""Refining coarse masks along the edges: a network's own, or else the ground truth at a low resolution."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, PipelineTask
from crispflow.comparison.tasks.proposals import class_key, object_boundaries
from crispflow.eval.mask_labels import MaskLabels
from crispflow.eval.mask_scores import mask_record
from crispflow.eval.semantic_rules import without_void
from crispflow.io.cache import file_digest
from crispflow.io.files import reading
from crispflow.io.labels import LABEL_SUFFIXES, load_labels, require_flat_colours
from crispflow.io.pairing import FileIndex
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.types import Annotation, EdgeMap
from crispflow.viz import label_picture

_STRIDE = 16


@dataclass(frozen=True)
class Refinement(PipelineTask):
    """Mean Jaccard index and boundary IoU over classes.

    Attributes:
        coarse: a folder of a network's outputs, named as the items: label images, soft masks or ``(K, h, w)``
            ``.npy`` scores. Without it the input is the ground truth shrunk 16 times, whose only errors are at the
            outlines, so the figures are far above any network's.
    """

    pipeline: SegmentationPipeline = SegmentationPipeline(None)
    coarse: Any = None

    name = "refinement"

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        # Listed once, and not again for each item and scale.
        if self.coarse is not None and not isinstance(self.coarse, FileIndex):
            object.__setattr__(self, "coarse", FileIndex(self.coarse, LABEL_SUFFIXES))

    @property
    def title(self) -> str:
        return "refinement of shrunken ground truth" if self.coarse is None else "refinement of coarse masks"

    @property
    def method(self) -> str:
        if self.coarse is None:
            return f"the ground truth, shrunk {_STRIDE} times and refined along the edges. No network scores so high"
        return f"the masks in {self.coarse.folder.resolve().name}, refined along the edges"

    @cached_property
    def metrics(self) -> dict[str, Metric]:  # type: ignore[override]
        origin = f", from ground truth shrunk {_STRIDE}x" if self.coarse is None else ""
        return {"jaccard": Metric(f"Jaccard{origin}"), "boundary_iou": Metric(f"boundary IoU{origin}")}

    def applies_to(self, item: Item) -> bool:
        return "classes" in item or "objects" in item

    def cache_key(self, item: Item) -> Any:
        return [self.pipeline, self.coarse and file_digest(self.coarse.find(item.name))]

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        refined, annotation = self._refined(item, edges), _annotation(item)
        # Not ``eval.masks``, which would take one image's wrong class for a wrong numbering, and warn of it.
        coding = MaskLabels.of([item.name], [refined], [annotation], "auto", None, train_ids=False)
        record = mask_record(*coding.pair(refined, annotation), coding.void)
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
        coarse = item.once(("coarse", id(self.coarse)), lambda: self._coarse_input(item))
        return self.pipeline(item.image, edges=edges, coarse=coarse).labels

    def _coarse_input(self, item: Item) -> np.ndarray:
        if self.coarse is not None:
            return _read_coarse(self.coarse.find(item.name))
        labels = without_void(_annotation(item)).classes.astype(np.int32)
        size = [math.ceil(side / _STRIDE) for side in labels.shape[::-1]]
        return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _annotation(item: Item) -> Annotation:
    return item["classes" if "classes" in item else "objects"]


def _read_coarse(path: Path) -> np.ndarray:
    with reading(path, "a coarse segmentation") as file:
        values, palette = load_labels(file)
        require_flat_colours(values, palette)
    return values
