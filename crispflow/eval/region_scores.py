"""The BSDS region benchmark: covering, probabilistic Rand index and variation of information."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from crispflow.eval.curves import threshold_grid
from crispflow.eval.files.label_images import region_files
from crispflow.eval.files.pairs import are_files
from crispflow.eval.items import Progress, annotators, score_items
from crispflow.eval.scores import Row, Score, ratio
from crispflow.ops.partitions import ucm_partitions
from crispflow.types import Hierarchy, InputError, as_edges, as_labels, require_same_size
from crispflow.types.label_coding import LabelCoding, as_true_regions
from crispflow.types.labels import number_labels

_RULES = {
    "covering": "each true region's best IoU, weighted by area, pooled over annotators and images",
    "covering_best": "each true region chooses its own level",
    "pri_vi": "means over annotators, then images; VI in bits, and lower is better",
    "ods_ois": "the best level for the set, and for each image; no interpolation",
}


@dataclass(frozen=True)
class RegionRecord:
    """One image: ``(T, 3)`` covering, PRI and VI at each level, the best covering, and its weight in pooling."""

    figures: np.ndarray
    best_covering: float
    pixels: int


@dataclass(frozen=True, eq=False, repr=False)
class RegionScore(Score):
    """Region quality; `summary` has each figure at ODS and OIS. ``levels`` are thresholds, or else indices."""

    task = "regions"

    levels: np.ndarray
    records: list[RegionRecord]

    @property
    def covering(self) -> float:
        """Covering at ODS."""
        return self.summary["covering_ods"]

    @property
    def pri(self) -> float:
        """The probabilistic Rand index at ODS."""
        return self.summary["pri_ods"]

    @property
    def vi(self) -> float:
        """Variation of information at ODS, in bits."""
        return self.summary["vi_ods"]

    @property
    def summary(self) -> Row:
        figures = {}
        for name, best, values, weights in self._columns():
            pooled = weights @ values
            figures[f"{name}_ods"] = float(pooled[best(pooled)])
            figures[f"{name}_ois"] = float(weights @ values[np.arange(len(values)), best(values, axis=1)])
            figures[f"{name}_level"] = self.levels[best(pooled)].item()
        pixels = [record.pixels for record in self.records]
        best_covering = np.average([record.best_covering for record in self.records], weights=pixels)
        return {**figures, "covering_best": float(best_covering)}

    @property
    def per_image(self) -> list[Row]:
        bests = {
            name: values[np.arange(len(values)), best(values, axis=1)] for name, best, values, _ in self._columns()
        }
        return [{"name": name} | {key: bests[key][i] for key in bests} for i, name in enumerate(self.names)]

    @property
    def tables(self) -> dict[str, list[Row]]:
        pooled = {name: weights @ values for name, _, values, weights in self._columns()}
        rows = [{"level": level} | {key: pooled[key][i] for key in pooled} for i, level in enumerate(self.levels)]
        return {"per_image": self.per_image, "per_level": rows}

    def _columns(self) -> list[tuple[str, Any, np.ndarray, np.ndarray]]:
        """Each figure's name, how its best is found, its ``(N, T)`` values and the images' weights."""
        covering, pri, vi = np.stack([record.figures for record in self.records]).transpose(2, 0, 1)
        pixels, equal = np.array([record.pixels for record in self.records]), np.full(len(vi), 1 / len(vi))
        return [
            ("covering", np.argmax, covering, pixels / pixels.sum()),
            ("pri", np.argmax, pri, equal),
            ("vi", np.argmin, vi, equal),
        ]


def regions(
    segmentations: Any,
    truths: Any,
    *,
    thresholds: int = 99,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> RegionScore:
    """Score hierarchies or segmentations as the BSDS benchmark does (Arbeláez et al. 2011).

    Both sides may instead be paths: two files, or a folder and its ground truth, as for `boundaries`.

    Args:
        segmentations: for each image a `Hierarchy`, a ``(2H + 1, 2W + 1)`` ``ucm2``, an ``(H, W)`` label
            image, or a list of label images, one per level.
        truths: for each image a list of ``(H, W)`` label images, one per annotator, or a single one.
        thresholds: how many levels a hierarchy is cut at, evenly spaced between 0 and 1.
        split: of a data set; by default the one that the files' names fit.
        subset: score only the images that have a file.
    """
    if are_files(segmentations, truths, split=split, subset=subset):
        names, segmentations, truths = region_files(segmentations, truths, split, subset)
    grid = threshold_grid(thresholds)

    def record(segmentation: Any, truth: Any) -> tuple[RegionRecord, bool]:
        labels = [number_labels(as_true_regions(plane))[1] for plane in annotators(truth)]
        tables, is_hierarchy = _overlap_tables(segmentation, labels, grid.astype(np.float32))
        return _record(tables, labels), is_hierarchy

    items, results = score_items(
        record, segmentations, truths, item_ndim=2, names=names, progress=progress, executor=executor
    )
    records, is_hierarchy = [result[0] for result in results], results[0][1]
    for name, (other, kind) in zip(items, results, strict=True):
        if kind != is_hierarchy or len(other.figures) != len(records[0].figures):
            raise InputError(f"{name} has {len(other.figures)} levels, but {items[0]} has {len(records[0].figures)}")
    levels = grid if is_hierarchy else np.arange(len(records[0].figures))
    source = "8-connected components of ucm2 <= t" if is_hierarchy else "label images as given"
    return RegionScore({"levels": len(levels), "regions": source, **_RULES}, items, levels, records)


def _overlap_tables(segmentation: Any, truths: list[np.ndarray], grid: np.ndarray) -> tuple[list[csr_array], bool]:
    """Each level's contingency table against all annotators' regions side by side, and whether it is a hierarchy."""
    shape = truths[0].shape
    if isinstance(segmentation, Hierarchy):
        require_same_size("the hierarchy", segmentation.superpixels.shape, "its ground truth", shape)
        segmentation = segmentation.ucm2()
    planes = annotators(segmentation)
    if len(planes) > 1 or planes[0].shape != (2 * shape[0] + 1, 2 * shape[1] + 1):
        require_same_size("the segmentation (or half a ucm2)", planes[0].shape, "its ground truth", shape)
        levels = [as_labels(plane) for plane in planes]
        if LabelCoding.of(planes[:1], None).kind == "soft":
            raise InputError("expected regions, got a soft mask or an edge map; cut it at a threshold, or give a ucm2")
        return [_overlaps(number_labels(level)[1], truths) for level in levels], False
    finest, groups = ucm_partitions(as_edges(planes[0], warn=False).strength, grid)
    base, tables = _overlaps(finest, truths), []
    for group in groups:
        rows = np.unique(group, return_inverse=True)[1]
        tables.append(csr_array((np.ones(len(rows)), (rows, np.arange(len(rows))))) @ base)
    return tables, True


def _overlaps(labels: np.ndarray, truths: list[np.ndarray]) -> csr_array:
    offsets = np.cumsum([0, *(truth.max() + 1 for truth in truths)])
    keys = np.stack(
        [labels.ravel() * offsets[-1] + truth.ravel() + start for truth, start in zip(truths, offsets, strict=False)]
    )
    pairs, counts = np.unique(keys, return_counts=True)
    return csr_array((counts.astype(np.float64), np.divmod(pairs, offsets[-1])))


def _record(tables: list[csr_array], truths: list[np.ndarray]) -> RegionRecord:
    pixels, count = truths[0].size, len(truths)
    true_areas = tables[0].sum(axis=0)
    best_iou, figures = np.zeros((len(tables), len(true_areas))), np.empty((len(tables), 3))

    def entropy(areas: np.ndarray) -> float:
        return float(-(areas * np.log2(areas / pixels)).sum() / pixels)

    for level, table in enumerate(tables):
        areas, cells = table.sum(axis=1) / count, table.tocoo()
        shared = cells.data
        iou = shared / (areas[cells.row] + true_areas[cells.col] - shared)
        np.maximum.at(best_iou[level], cells.col, iou)
        disagreements = (areas**2).sum() + ((true_areas**2).sum() - 2 * (shared**2).sum()) / count
        rand_index = 1 - ratio(disagreements, pixels * (pixels - 1), 0)
        variation_of_information = (2 * entropy(shared) - entropy(true_areas)) / count - entropy(areas)
        figures[level, 1:] = rand_index, max(0, variation_of_information)
    weights = true_areas / (pixels * count)
    figures[:, 0] = best_iou @ weights
    return RegionRecord(figures, float(best_iou.max(axis=0) @ weights), pixels * count)
