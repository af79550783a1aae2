"""Edge maps at another size, with lines that stay thin and strong."""

import math

import cv2
import numpy as np

from crispflow.ops.linking import link
from crispflow.ops.polylines import draw, smooth_along, subdivide
from crispflow.ops.snapping import snap_to_steps
from crispflow.types import EdgeMap

# Weaker ridges are not drawn.
_MIN_STRENGTH = 0.02
# How far a line may move, in pixels of the small map.
_REACH = 1.25


def enlarge_edges(edges: EdgeMap, image: np.ndarray) -> EdgeMap:
    """Upsample the edges of a downscaled ``image``: link them, snap them to its gradient, and redraw them thin."""
    height, width = image.shape[:2]
    factors = np.array([width / edges.shape[1], height / edges.shape[0]], np.float32)
    chains = link(edges.strength, _MIN_STRENGTH, _MIN_STRENGTH)
    planes = [edges.strength, *(() if edges.classes is None else edges.classes)]
    smooth = smooth_along(chains.points, chains.points, chains.starts, 1)
    table = np.column_stack([(smooth + 0.5) * factors - 0.5, *(plane.ravel()[chains.pixels] for plane in planes)])
    table, starts = subdivide(table, chains.starts, math.ceil(factors.max() / 2.5))
    points = snap_to_steps(np.ascontiguousarray(table[:, :2]), starts, image, _REACH * float(factors.max()))

    maps = np.zeros((len(planes), height, width), np.float32)
    for plane, values in zip(maps, table[:, 2:].T, strict=True):
        draw(plane, points, starts, np.ascontiguousarray(values))
    scores = edges.class_scores
    if scores is not None:
        scores = np.stack([cv2.resize(plane, (width, height)) for plane in scores])
    return EdgeMap(maps[0], None if edges.classes is None else maps[1:], edges.class_names, scores)


def shrink_edges(edges: EdgeMap, shape: tuple[int, ...]) -> EdgeMap:
    """Downsample an edge map to ``(h, w)`` by max pooling, so that no line fades."""

    def shrunken(plane: np.ndarray) -> np.ndarray:
        for axis in (1, 0):
            factor = plane.shape[axis] / shape[axis]
            firsts = np.ceil((np.arange(shape[axis]) + 0.5) * factor - 1).astype(int)
            plane = np.maximum.reduceat(plane, firsts, axis=axis)
        return plane

    classes, scores = edges.classes, edges.class_scores
    if classes is not None:
        classes = np.stack([shrunken(plane) for plane in classes])
    if scores is not None:
        scores = np.stack([cv2.resize(plane, shape[1::-1], interpolation=cv2.INTER_AREA) for plane in scores])
    return EdgeMap(shrunken(edges.strength), classes, edges.class_names, scores)
