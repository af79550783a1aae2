"""Edges by category, by the rules of the Semantic Boundaries Dataset (Hariharan et al. 2011)."""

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
from crispflow.types.labels import VOC_CLASSES, VOID
from crispflow.viz import class_picture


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
        by_label = _maps_by_label(edges, has_voc_classes=bool(layout))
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


def _maps_by_label(edges: EdgeMap, has_voc_classes: bool) -> dict[int, np.ndarray]:
    """Each class's map under its label in the ground truth: by name for VOC's classes, else by position."""
    if edges.classes is None:
        return {}
    names = edges.class_names
    if not (has_voc_classes and names):
        return dict(enumerate(edges.classes, 1))
    if not set(names) <= set(VOC_CLASSES):
        raise InputError(f"the classes {', '.join(names)} are not this data set's")
    return {VOC_CLASSES.index(name) + 1: plane for name, plane in zip(names, edges.classes, strict=True)}
