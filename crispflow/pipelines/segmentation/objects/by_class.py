"""Objects by class: each class's area, parted along that class's own edges."""

import cv2
import numpy as np
from scipy.ndimage import find_objects
from skimage.measure import label
from skimage.segmentation import watershed

from crispflow.ops.filters import blur, corners_to_pixels
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.merging import merge_regions
from crispflow.types import EdgeMap

# Two parts of a class are two objects if the class's edge between them is this strong on average. It counts for less
# beside a part that has less than this share of the class's area.
_LEVEL, _SMALL = 0.55, 0.1
# A class's edges are bands, whose ridges this blur in px finds.
_RIDGE_BLUR = 1.0
# An object of this share of the image has half the score that its class's probability would give it.
_DOUBTFUL_SHARE, _LEAST_AREA = 0.002, 20
# A part far smaller than its class's largest is often a piece of it. Its score falls by this power of their ratio.
_PIECE_POWER = 0.15


def class_objects(classes: np.ndarray, edges: EdgeMap) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From ``(H, W)`` classes, with 0 for none: int32 objects from 1, and by object its class from 0 and its score."""
    assert edges.classes is not None and edges.class_scores is not None
    objects, kinds, scores = np.zeros(classes.shape, np.int32), [0], [0.0]
    for kind, window in enumerate(find_objects(classes)):
        if window is None:
            continue
        parts = _parted(classes[window] == kind + 1, edges.classes[kind][window])
        areas = np.bincount(parts.ravel())
        is_kept = (areas >= _LEAST_AREA) & (np.arange(len(areas)) > 0)
        objects[window] += (is_kept * (len(kinds) - 1 + np.cumsum(is_kept))).astype(np.int32)[parts]
        sums = np.bincount(parts.ravel(), edges.class_scores[kind + 1][window].ravel())[is_kept]
        kinds += [kind] * len(sums)
        scores += object_scores(sums, areas[is_kept], classes.size).tolist()
    return objects, np.array(kinds), np.array(scores)


def object_scores(probability_sums: np.ndarray, areas: np.ndarray, image_area: int) -> np.ndarray:
    """For the objects of one class: its mean probability in each, lowered for tiny ones and likely pieces."""
    return probability_sums / (areas + _DOUBTFUL_SHARE * image_area) * (areas / areas.max(initial=1)) ** _PIECE_POWER


def _parted(mask: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """``(h, w)`` numbers of the mask's connected objects, with 0 outside it."""
    relief = blur(corners_to_pixels(np.ascontiguousarray(strength)), _RIDGE_BLUR)
    # Rounding joins the many basins of a quiet interior.
    basins = watershed(np.rint(relief * 32), connectivity=1) * mask
    basins = label(basins, connectivity=1).astype(np.int32)
    if basins.max() < 2:
        return basins
    graph = RegionGraph.of(cv2.copyMakeBorder(basins, 1, 1, 1, 1, cv2.BORDER_CONSTANT))
    # The blur would halve a thin line.
    ridges = np.pad(np.maximum(relief, strength), 1).ravel()
    arcs = graph.arc_means(np.maximum(ridges[graph.here], ridges[graph.there]))
    # Nothing merges with the outside, however small it is.
    tree = merge_regions(graph, np.where(graph.pairs[:, 0] == 0, 1e6, arcs), _SMALL * mask.sum() / graph.areas.sum())
    return label((tree.cut(level=_LEVEL)[1:-1, 1:-1] + 1) * mask, connectivity=1)
