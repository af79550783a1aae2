"""Edge maps at another size, with lines that stay thin and strong."""

import math

import cv2
import numpy as np

from crispflow.ops.linking import link
from crispflow.ops.polylines import draw, smooth_along, subdivide
from crispflow.ops.snapping import snap_to_steps
from crispflow.types import EdgeMap

# Weaker ridges are not drawn, nor are lower scores.
_MIN_STRENGTH, _MIN_SCORE = 0.02, 0.02
# How far a line may move, in pixels of the small map.
_REACH = 1.25


def enlarge_edges(edges: EdgeMap, image: np.ndarray) -> EdgeMap:
    """Upsample the edges of a downscaled ``image``: link them, snap them to its gradient, and redraw them thin."""
    height, width = image.shape[:2]
    factors = np.array([width / edges.shape[1], height / edges.shape[0]], np.float32)
    chains = link(edges.strength, _MIN_STRENGTH, _MIN_STRENGTH)
    planes = [edges.strength, *(() if edges.classes is None else edges.classes[list(edges.present)])]
    smooth = smooth_along(chains.points, chains.points, chains.starts, 1)
    table = np.column_stack([(smooth + 0.5) * factors - 0.5, *(plane.ravel()[chains.pixels] for plane in planes)])
    table, starts = subdivide(table, chains.starts, math.ceil(factors.max() / 2.5))
    points = snap_to_steps(np.ascontiguousarray(table[:, :2]), starts, image, _REACH * float(factors.max()))

    found = _blank_like(edges, (height, width))
    draw(found.strength, points, starts, np.ascontiguousarray(table[:, 2]))
    for index, values in zip(edges.present, table[:, 3:].T, strict=True):
        assert found.classes is not None
        # Only the chains that a class has a part in are drawn, so that the rest of its plane stays unwritten.
        is_own = np.maximum.reduceat(values, starts[:-1]) >= _MIN_STRENGTH if len(values) else np.zeros(0, bool)
        lengths = np.diff(starts)
        rows, own_starts = np.repeat(is_own, lengths), np.append(0, np.cumsum(lengths[is_own])).astype(starts.dtype)
        draw(found.classes[index], points[rows], own_starts, values[rows])
    for small, plane in _score_planes(edges, found):
        # Rows lie together in memory, so those that the class does not reach are left out.
        reached = np.flatnonzero(small.max(axis=1) >= _MIN_SCORE)
        if len(reached):
            top, bottom = (max(0, round(row * float(factors[1]))) for row in (reached[0] - 1, reached[-1] + 2))
            plane[top:bottom] = cv2.resize(small, (width, height))[top:bottom]
    return found


def shrink_edges(edges: EdgeMap, shape: tuple[int, ...]) -> EdgeMap:
    """Downsample an edge map to ``(h, w)`` by max pooling, so that no line fades."""

    def shrunken(plane: np.ndarray) -> np.ndarray:
        for axis in (1, 0):
            factor = plane.shape[axis] / shape[axis]
            firsts = np.ceil((np.arange(shape[axis]) + 0.5) * factor - 1).astype(int)
            plane = np.maximum.reduceat(plane, firsts, axis=axis)
        return plane

    found = _blank_like(edges, shape[:2])
    found.strength[:] = shrunken(edges.strength)
    if edges.classes is not None and found.classes is not None:
        for index in edges.present:
            found.classes[index] = shrunken(edges.classes[index])
    for plane, small in _score_planes(edges, found):
        small[:] = cv2.resize(plane, shape[1::-1], interpolation=cv2.INTER_AREA)
    return found


def _blank_like(edges: EdgeMap, shape: tuple[int, ...]) -> EdgeMap:
    """Zeros of another size, with the same classes."""
    scores = edges.class_scores
    if edges.classes is not None and edges.class_names and (scores is None or len(scores) == 1 + len(edges.classes)):
        return EdgeMap.of_few_classes(shape, edges.class_names, edges.present, scores is not None)
    classes, scores = (
        None if own is None else np.zeros((len(own), *shape), np.float32) for own in (edges.classes, scores)
    )
    return EdgeMap(np.zeros(shape, np.float32), classes, edges.class_names, scores)


def _score_planes(edges: EdgeMap, other: EdgeMap) -> list[tuple[np.ndarray, np.ndarray]]:
    """The planes of ``class_scores`` that may not be zero, each with its place in another map."""
    if edges.class_scores is None or other.class_scores is None:
        return []
    count = 0 if edges.classes is None else len(edges.classes)
    is_matched = len(edges.class_scores) == 1 + count
    numbers = [0, *(index + 1 for index in edges.present)] if is_matched else range(len(edges.class_scores))
    return [(edges.class_scores[number], other.class_scores[number]) for number in numbers]
