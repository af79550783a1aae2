"""Edges by category, by the rules of the Semantic Boundaries Dataset (Hariharan et al. 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, Task
from crispflow.comparison.tasks.boundaries import THRESHOLDS, ods
from crispflow.comparison.tasks.proposals import object_boundaries
from crispflow.eval.semantic_rules import PRESETS, without_void
from crispflow.eval.semantic_scores import class_counts
from crispflow.types import EdgeMap, InputError
from crispflow.types.labels import CITYSCAPES_CLASSES, VOC_CLASSES, VOID
from crispflow.viz import class_picture

_CLASSES = {"voc": VOC_CLASSES, "sbd": VOC_CLASSES, "cityscapes": CITYSCAPES_CLASSES}
# What VOC and CamVid call the classes of COCO and Cityscapes.
_SYNONYMS = {"aeroplane": "airplane", "diningtable": "dining table", "motorbike": "motorcycle", "sofa": "couch"}
_SYNONYMS |= {"pottedplant": "potted plant", "tvmonitor": "tv", "pedestrian": "person", "bicyclist": "rider"}
_SYNONYMS |= {"pavement": "sidewalk", "tree": "vegetation", "sign": "traffic sign"}


@dataclass(frozen=True)
class Semantic(Task):
    """The maximum F-measure (MF) of each class at its best threshold, averaged over classes."""

    name = "semantic"
    needs = ("classes",)
    needs_classes = True
    method = "the original SBD rules at a tolerance of 0.02, for the detectors that have classes"
    metrics: ClassVar = {"mf": Metric("mean MF", pool=ods)}

    cacheable = thread_safe = True

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        annotation, layout = item["classes"], getattr(item.source, "dataset", "")
        by_label = _maps_by_label(edges, getattr(item.source, "class_names", _CLASSES.get(layout, ())))
        present = [label for label in np.unique(annotation.classes).tolist() if label not in (0, VOID)]
        if not present:
            return {"mf": {}}
        if by_label:
            maps = [by_label.get(label, np.zeros(edges.shape)) for label in present]
        else:
            # A control has no classes, and stands for each one near that class's objects.
            labels, square = without_void(annotation).classes, np.ones((3, 3), np.uint8)
            maps = [cv2.dilate((labels == label).astype(np.uint8), square) * edges.strength for label in present]
        rules = PRESETS["sbd" if layout == "sbd" else "voc"]
        counts, _ = class_counts(np.stack(maps), annotation, present, rules, THRESHOLDS)
        return {"mf": dict(zip(present, counts, strict=True))}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return object_boundaries(item["classes"])

    def pictures(self, item: Item, edges: EdgeMap) -> dict[str, np.ndarray]:
        return {} if edges.classes is None else {"by class": class_picture(edges)}


def _maps_by_label(edges: EdgeMap, true_names: Sequence[str]) -> dict[int, np.ndarray]:
    """Each class's map under its label in the ground truth: by name if both have names, else by position."""
    if edges.classes is None:
        return {}
    if not (true_names and edges.class_names):
        return dict(enumerate(edges.classes, 1))
    labels = {_SYNONYMS.get(name, name): label for label, name in enumerate(true_names, 1)}
    names = [_SYNONYMS.get(name, name) for name in edges.class_names]
    if labels.keys().isdisjoint(names):
        raise InputError(f"the classes {', '.join(edges.class_names)} are not this data set's")
    return {labels[name]: plane for name, plane in zip(names, edges.classes, strict=True) if name in labels}
