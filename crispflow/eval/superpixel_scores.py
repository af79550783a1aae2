"""Superpixels: boundary recall, undersegmentation error and compactness (see Stutz et al., CVIU 2018)."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.eval.files.label_images import region_files
from crispflow.eval.files.pairs import are_files
from crispflow.eval.items import Progress, annotators, score_items
from crispflow.eval.scores import Row, Score, mean
from crispflow.ops.outlines import distance_to, label_boundaries
from crispflow.types import Hierarchy, InputError, as_labels, require_same_size
from crispflow.types.label_coding import as_true_regions
from crispflow.types.labels import number_labels

_RULES = {
    "boundary_recall": "the share of thin true boundary pixels within the tolerance of a thin superpixel boundary",
    "undersegmentation_error": "for each true region and superpixel, the lesser of the parts inside and outside it, "
    "over the image's area (Neubert and Protzel 2012)",
    "achievable_accuracy": "the share of pixels that lie in their superpixel's commonest true region",
    "compactness": "4 pi area / perimeter squared, weighted by area (Schick et al. 2012); a square has 0.785",
    "pooling": "means over annotators, then images",
}


@dataclass(frozen=True, eq=False, repr=False)
class SuperpixelScore(Score):
    """Superpixel quality. Compare methods at one ``count``; ragged outlines gain recall, and lose compactness."""

    task = "superpixels"

    records: list[Row]

    @property
    def boundary_recall(self) -> float:
        """Higher is better."""
        return self.summary["boundary_recall"]

    @property
    def undersegmentation_error(self) -> float:
        """Lower is better."""
        return self.summary["undersegmentation_error"]

    @property
    def summary(self) -> Row:
        return {key: mean([record[key] for record in self.records]) for key in self.records[0]}

    @property
    def per_image(self) -> list[Row]:
        return [{"name": name, **record} for name, record in zip(self.names, self.records, strict=True)]


def superpixels(
    segmentations: Any,
    truths: Any,
    *,
    tolerance: float = 2,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> SuperpixelScore:
    """Score oversegmentations.

    Both sides may instead be paths: two files, or a folder and its ground truth, as for `boundaries`.

    Args:
        segmentations: for each image ``(H, W)`` labels.
        truths: for each image a list of ``(H, W)`` label images, one per annotator, or a single one.
        tolerance: for boundary recall, in Euclidean pixels.
        split: of a data set; by default the one that the files' names fit.
        subset: score only the images that have a file.
    """
    if are_files(segmentations, truths, split=split, subset=subset):
        names, segmentations, truths = region_files(segmentations, truths, split, subset)
    if not 0 <= tolerance < np.inf:
        raise InputError(f"expected a tolerance of 0 px or more, got {tolerance}")

    def record(segmentation: Any, truth: Any) -> Row:
        if isinstance(segmentation, Hierarchy):
            raise InputError("expected superpixels as a label image, got a hierarchy; cut it first")
        labels = number_labels(as_labels(segmentation, "superpixels"))[1]
        planes = [number_labels(as_true_regions(plane))[1] for plane in annotators(truth)]
        require_same_size("the superpixels", labels.shape, "their ground truth", planes[0].shape)
        areas, outlines = np.bincount(labels.ravel()), label_boundaries(labels)
        is_near = (distance_to(outlines) <= tolerance) & outlines.any()
        errors, accuracies = zip(*(_undersegmentation(labels, areas, plane) for plane in planes), strict=True)
        return {
            "count": len(areas),
            "boundary_recall": mean([mean(is_near[label_boundaries(plane)]) for plane in planes]),
            "undersegmentation_error": mean(errors),
            "achievable_accuracy": mean(accuracies),
            "compactness": _compactness(labels, areas),
        }

    items, records = score_items(
        record, segmentations, truths, item_ndim=2, names=names, progress=progress, executor=executor
    )
    return SuperpixelScore({"tolerance": tolerance, **_RULES}, items, records)


def _undersegmentation(labels: np.ndarray, areas: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Undersegmentation error and achievable accuracy against one annotator."""
    regions = int(truth.max()) + 1
    pairs, shared = np.unique(labels.astype(np.int64) * regions + truth, return_counts=True)
    owners, largest = pairs // regions, np.zeros(len(areas), np.int64)
    np.maximum.at(largest, owners, shared)
    return np.minimum(shared, areas[owners] - shared).sum() / labels.size, largest.sum() / labels.size


def _compactness(labels: np.ndarray, areas: np.ndarray) -> float:
    """Perimeters count the sides of pixels, those on the image's frame too."""
    same_below, same_right = labels[1:] == labels[:-1], labels[:, 1:] == labels[:, :-1]
    inner = np.concatenate([labels[1:][same_below], labels[:, 1:][same_right]])
    perimeters = 4.0 * areas - 2 * np.bincount(inner, minlength=len(areas))
    return float(np.average(4 * np.pi * areas / perimeters**2, weights=areas))
