"""A given number of even superpixels that follow an edge map and the colours."""

import math
from numbers import Integral
from typing import Any

import cv2
import numpy as np
from skimage.measure import label

from crispflow.ops.filters import blur
from crispflow.ops.kernels import inline_kernel, kernel
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.watershed import oriented_watershed
from crispflow.types import EdgesLike, InputError, as_edges, as_image

# Costs are squared distances, on a scale where one superpixel's width is 1. Chosen on BSDS500 val.
_COLOUR_UNIT = 25.0
_EDGE_COST = 30.0
_OUTLINE_COST = 2.0
# The weight of the Lab gradient in the watershed's relief, so that basins also divide where there is no edge.
_COLOUR_RELIEF = 0.002
_SWEEPS = 8
_MERGE_SHARE_PER_ROUND = 0.15


def superpixels(image: Any, strength: EdgesLike, count: int) -> np.ndarray:
    """``(H, W)`` int32 labels from 0: ``count`` 4-connected regions, or every pixel if there are fewer.

    The watershed's basins are merged by Ward's criterion on Lab colour and position, plus the strength of the border.
    Outlines then move pixel by pixel as in ETPS (Yao et al., CVPR 2015), but their length costs less on an edge.

    Args:
        image: ``(H, W, 3)`` uint8 RGB.
        strength: ``(H, W)`` in [0, 1], where a clear contour is above one half.
        count: how many regions.
    """
    require_count(count)
    image = as_image(image)
    edges = as_edges(strength, image.shape, warn=False).strength
    if count >= edges.size:
        return np.arange(edges.size, dtype=np.int32).reshape(edges.shape)
    width = math.sqrt(edges.size / count)
    lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    rows, columns = np.indices(edges.shape, np.float32)
    features = np.dstack([lab / _COLOUR_UNIT, columns / width, rows / width])
    graph = RegionGraph.of(_oversegment(lab, edges, width))
    labels = np.pad(_merge(graph, features, edges, count)[graph.superpixels], 1, constant_values=-1)
    _refine_boundaries(labels, features, np.pad(_OUTLINE_COST * (1 - edges) ** 4, 1, "edge"), count, _SWEEPS)
    return np.ascontiguousarray(labels[1:-1, 1:-1])


def require_count(count: Any) -> None:
    """Raise unless this is a number of superpixels."""
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InputError(f"expected a whole number of superpixels from 1, got {count!r}")


def reconnected(labels: np.ndarray) -> np.ndarray:
    """Enforce connectivity: each label keeps its largest 4-connected piece, and neighbours grow over the others."""
    pieces = label(labels, background=-1, connectivity=1)
    areas = np.bincount(pieces.ravel())
    owners = np.zeros(len(areas), np.int64)
    owners[pieces] = labels
    by_size = np.argsort(-areas, kind="stable")
    is_kept = np.zeros(len(areas), bool)
    _, largest_of_each_label = np.unique(owners[by_size], return_index=True)
    is_kept[by_size[largest_of_each_label]] = True
    is_disconnected = ~is_kept[pieces]
    grown = np.pad(np.where(is_disconnected, -1, labels), 1, constant_values=-1)
    y, x = (index + 1 for index in np.nonzero(is_disconnected))
    while len(y):
        grown[y, x] = np.max([grown[y - 1, x], grown[y + 1, x], grown[y, x - 1], grown[y, x + 1]], axis=0)
        is_open = grown[y, x] < 0
        y, x = y[is_open], x[is_open]
    return np.ascontiguousarray(grown[1:-1, 1:-1])


def _oversegment(lab: np.ndarray, edges: np.ndarray, width: float) -> np.ndarray:
    """The initial oversegmentation, ``(H, W)`` int32: watershed basins, cut by a fine grid to divide flat areas."""
    smooth = blur(lab, 0.8)
    diagonals = smooth[1:, 1:] - smooth[:-1, :-1], smooth[1:, :-1] - smooth[:-1, 1:]
    relief = edges.copy()
    relief[:-1, :-1] += _COLOUR_RELIEF * np.sqrt(sum((each**2).sum(axis=2) for each in diagonals))
    basins = oriented_watershed(relief)[0].superpixels.astype(np.int64)
    # Cells that touch differ in the parity of their row or column.
    rows, columns = (np.arange(side) // max(1, int(width / 3)) % 2 for side in edges.shape)
    cells = 2 * rows[:, None] + columns
    return (label(4 * basins + cells, background=-1, connectivity=1) - 1).astype(np.int32)


def _merge(graph: RegionGraph, features: np.ndarray, edges: np.ndarray, count: int) -> np.ndarray:
    """Merge pieces down to ``count`` regions: ``(S,)`` int32. Each round joins some disjoint pairs, cheapest first."""
    means = np.column_stack([graph.region_means(plane) for plane in np.moveaxis(features, 2, 0)])
    areas, pairs, lengths = graph.areas.astype(np.float64), graph.pairs.astype(np.int64), graph.lengths
    strengths, regions = graph.arc_means(graph.on_cracks(edges)), np.arange(len(areas))
    while len(areas) > count:
        first, second = pairs.T
        distances = ((means[first] - means[second]) ** 2).sum(axis=1) + _EDGE_COST * strengths
        joint = areas[first] + areas[second]
        # The last factor is not Ward's. It keeps sizes even.
        costs = distances * areas[first] * areas[second] / joint * (1 + joint * count / edges.size)
        most = min(len(areas) - count, math.ceil(_MERGE_SHARE_PER_ROUND * len(areas)))
        # Pairs far down the list wait, since their neighbours' merges change their costs.
        merged = _match(pairs[np.argsort(costs, kind="stable")[: 2 * most]], len(areas), most)

        regions, totals = merged[regions], np.bincount(merged, areas)
        means = np.column_stack([np.bincount(merged, areas * column) / totals for column in means.T])
        areas, first, second = totals.astype(np.float64), merged[first], merged[second]
        remains = first != second
        keys = (np.minimum(first, second) * len(areas) + np.maximum(first, second))[remains]
        keys, arcs = np.unique(keys, return_inverse=True)
        sums, lengths = np.bincount(arcs, (strengths * lengths)[remains]), np.bincount(arcs, lengths[remains])
        pairs, strengths = np.column_stack(np.divmod(keys, len(areas))), sums / lengths
    return regions.astype(np.int32)


@kernel
def _match(pairs: np.ndarray, count: int, most: int) -> np.ndarray:
    """Greedy matching: join up to ``most`` disjoint pairs in order, and return the ``count`` regions' new labels."""
    numbers, used = np.full(count, -1), 0
    for first, second in pairs:
        if used < most and numbers[first] < 0 and numbers[second] < 0:
            numbers[first] = numbers[second] = used
            used += 1
    for region in range(count):
        if numbers[region] < 0:
            numbers[region] = used
            used += 1
    return numbers


@kernel
def _refine_boundaries(labels: np.ndarray, features: np.ndarray, lengths: np.ndarray, count: int, sweeps: int) -> None:
    """Boundary refinement: move each boundary pixel to its cheapest neighbouring region, never splitting one.

    ``labels`` have a frame of -1. ``lengths``, framed too, is what an outline costs at each pixel's lower right corner.
    """
    height, width, depth = features.shape
    for sweep in range(sweeps):
        means, areas = np.zeros((count, depth)), np.zeros((count, 1))
        for y in range(height):
            for x in range(width):
                areas[labels[y + 1, x + 1], 0] += 1
                for channel in range(depth):
                    means[labels[y + 1, x + 1], channel] += features[y, x, channel]
        for region in range(count):
            for channel in range(depth):
                means[region, channel] /= areas[region, 0]
        # Sweeps alternate in direction, so that outlines do not drift.
        for row in range(height):
            for column in range(width):
                y, x = (height - row, width - column) if sweep % 2 else (row + 1, column + 1)
                own = labels[y, x]
                sides = (labels[y - 1, x], labels[y, x + 1], labels[y + 1, x], labels[y, x - 1])
                if sides == (own, own, own, own) or not _is_simple_point(labels, y, x):
                    continue
                least = _cost(labels, features, lengths, means, y, x, own)
                for other in sides:
                    if other >= 0 and other != own:
                        cost = _cost(labels, features, lengths, means, y, x, other)
                        if cost < least:
                            least, labels[y, x] = cost, other


@inline_kernel
def _is_simple_point(labels: np.ndarray, y: int, x: int) -> bool:
    """Whether the pixel is a simple point: its region stays 4-connected, and not empty, without it."""
    own = labels[y, x]
    up, down = labels[y - 1, x] == own, labels[y + 1, x] == own
    left, right = labels[y, x - 1] == own, labels[y, x + 1] == own
    joins = int(up and left and labels[y - 1, x - 1] == own) + int(up and right and labels[y - 1, x + 1] == own)
    joins += int(down and left and labels[y + 1, x - 1] == own) + int(down and right and labels[y + 1, x + 1] == own)
    return int(up) + int(down) + int(left) + int(right) - joins == 1


@inline_kernel
def _cost(
    labels: np.ndarray, features: np.ndarray, lengths: np.ndarray, means: np.ndarray, y: int, x: int, region: int
) -> float:
    """The pixel's squared distance from the region's mean, plus the outline towards its 8 neighbours."""
    cost = 0.0
    for channel in range(features.shape[2]):
        cost += (features[y - 1, x - 1, channel] - means[region, channel]) ** 2
    for dy in (-1, 1):
        for dx in (-1, 1):
            # A corner bears the diagonal through it, and half of each of the two cracks that end in it.
            differing = 0.0
            for other, share in ((labels[y + dy, x + dx], 0.7), (labels[y + dy, x], 0.5), (labels[y, x + dx], 0.5)):
                differing += share * (other != region)
            cost += differing * lengths[y + min(dy, 0), x + min(dx, 0)]
    return cost
