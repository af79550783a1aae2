"""Conversion between masks and the polygons of annotation files, which cannot hold holes."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from crispflow.types import InputError
from crispflow.types.instances import Cutout

# Simplifying moves about a quarter of tolerance x perimeter pixels, so this keeps the Jaccard index near 0.98.
_THICKNESS_PER_TOLERANCE = 12
_DEFAULT_TOLERANCE = 1.0

# For each contour that is linked to another: the index of its linked point, the other contour, and its point's index.
_Links = dict[int, tuple[int, int, int]]


def trace(cutout: Cutout, tolerance: float | None, *, corners: bool, single: bool = False) -> list[np.ndarray]:
    """Trace a mask as ``(N, 2)`` integer ``(x, y)`` polygons, one per 8-connected part. Zero-width cuts reach holes.

    Args:
        cutout: the mask.
        tolerance: in pixels, for Douglas-Peucker simplification; 0 loses nothing. None is 1, or less on a thin mask.
        corners: follow the pixels' outer sides, for readers that fill the pixels whose centres are inside.
            Otherwise the vertices are the outermost pixels, for readers that also draw the outline.
        single: join the parts by lines, leaving out those with fewer pixels than their line would add.
    """
    mask = np.ascontiguousarray(cutout.mask).view(np.uint8)
    # At twice the size, each pixel of a contour is next to one corner of a true pixel.
    grid = cv2.resize(mask, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) if corners else mask
    contours, tree = cv2.findContours(grid, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    rings, is_hole = [contour[:, 0] for contour in contours], tree[0, :, 3] >= 0
    links = _hole_cuts(grid, rings, is_hole)
    roots = np.flatnonzero(~is_hole).tolist()
    if single:
        roots = [_join_parts(rings, tree[0, :, 3], links)]
    if corners:
        rings = [(ring + 1) // 2 for ring in rings]
    if tolerance is None:
        perimeter = sum(cv2.arcLength(ring, True) for ring in rings)
        tolerance = min(_DEFAULT_TOLERANCE, cv2.countNonZero(mask) / max(perimeter, 1) / _THICKNESS_PER_TOLERANCE)
    children = defaultdict(list)
    for child, (start, parent, index) in links.items():
        children[parent].append((index, child, start))
    return [_walk(rings, root, children, tolerance) + np.array([cutout.x, cutout.y]) for root in roots]


def fill_mask_holes(cutout: Cutout) -> Cutout:
    """Fill the mask's holes."""
    filled = cutout.mask.astype(np.uint8, order="C")
    cv2.drawContours(filled, cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, 1, cv2.FILLED)
    return cutout._replace(mask=filled.view(bool))


def as_points(outline: Any) -> np.ndarray:
    """``(N, 2)`` float64 from a file's list of x, y, x, y, ... or of pairs."""
    points = np.array(outline, float)
    if points.size % 2 or not (np.abs(points) < 2**24).all():
        raise InputError(f"expected a polygon as pairs of x and y in pixels, got {str(outline)[:60]}")
    return points.reshape(-1, 2)


def fill_polygon(mask: np.ndarray, points: np.ndarray) -> None:
    """Set the pixels of ``(H, W)`` bool whose centres, at integers, lie in ``(N, 2)`` points by the even-odd rule."""
    (x, y), (next_x, next_y) = points.T, np.roll(points, -1, axis=0).T
    first, last = (np.ceil(end(y, next_y)).clip(0, len(mask)).astype(np.int64) for end in (np.minimum, np.maximum))
    spans = last - first
    sides = np.repeat(np.arange(len(points)), spans)
    if len(sides) == 0:
        return
    rows = np.arange(len(sides)) - (spans.cumsum() - spans - first)[sides]
    crossings = x[sides] + (rows - y[sides]) * (next_x - x)[sides] / (next_y - y)[sides]
    columns = np.ceil(crossings).clip(0, mask.shape[1]).astype(np.int64)
    top, left, bottom, right = rows.min(), columns.min(), rows.max() + 1, columns.max()
    flips = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(flips, (rows - top, columns - left), True)
    mask[top:bottom, left:right] |= np.logical_xor.accumulate(flips, axis=1)[:, :-1]


def _hole_cuts(grid: np.ndarray, rings: list[np.ndarray], is_hole: np.ndarray) -> _Links:
    """Link each hole's top point straight up to the next contour, so that the cut stays inside the mask."""
    if not is_hole.any():
        return {}
    tops = [int(ring[:, 1].argmin()) for ring in rings]
    # A pixel may lie on several rings. It counts for an outer one or else the highest, so that cuts form no cycle.
    order = sorted(range(len(rings)), key=lambda ring: (is_hole[ring], rings[ring][tops[ring], 1]))
    starts = np.cumsum([0, *(len(rings[ring]) for ring in order)])
    pixels, places = np.unique(np.vstack([rings[ring] for ring in order]) @ [1, grid.shape[1]], return_index=True)
    links = {}
    for hole in np.flatnonzero(is_hole).tolist():
        x, y = rings[hole][tops[hole]].tolist()
        gaps = np.flatnonzero(grid[:y, x] == 0)
        end = gaps[-1] + 1 if len(gaps) else 0
        place = places[pixels.searchsorted(end * grid.shape[1] + x)]
        rank = starts.searchsorted(place, "right") - 1
        links[hole] = tops[hole], order[rank], int(place - starts[rank])
    return links


def _join_parts(rings: list[np.ndarray], outer_rings: np.ndarray, links: _Links) -> int:
    """Link the parts along a minimum spanning tree (Prim's), from the largest, which is returned.

    ``outer_rings`` has each hole's outer ring, and -1 for those themselves, which stand for the parts.
    """
    parts = np.flatnonzero(outer_rings < 0)
    if len(parts) == 1:
        return int(parts[0])
    from scipy.spatial import KDTree

    lengths = np.array([len(ring) for ring in rings])
    points, starts, ring_of = np.vstack(rings), lengths.cumsum() - lengths, np.repeat(np.arange(len(rings)), lengths)
    part_of = np.where(outer_rings < 0, np.arange(len(rings)), outer_rings)[ring_of]
    # Pick's theorem gives the pixels on and in a ring. A line across a gap of that length would add as many.
    areas = np.array([cv2.contourArea(ring) for ring in rings]) + lengths / 2 + 1
    largest = newest = int(parts[areas[parts].argmax()])
    max_gap, is_open = areas[ring_of] + 1, outer_rings[ring_of] < 0
    gaps, targets, (x, y) = np.full(len(points), np.inf), np.zeros(len(points), int), points.T.copy()
    while True:
        joined = np.flatnonzero(part_of == newest)
        gaps[joined], is_open[joined] = np.inf, False
        # Most points are too far from the newest part's box to need a search.
        (left, top), (right, bottom) = rings[newest].min(axis=0), rings[newest].max(axis=0)
        outside = np.maximum(np.maximum(left - x, x - right), np.maximum(top - y, y - bottom))
        near = np.flatnonzero(is_open & (outside < gaps) & (outside < max_gap))
        distances, nearest = KDTree(points[joined]).query(points[near])
        is_better = distances < np.minimum(gaps[near], max_gap[near])
        gaps[near[is_better]], targets[near[is_better]] = distances[is_better], joined[nearest[is_better]]
        point = gaps.argmin()
        if gaps[point] == np.inf:
            return largest
        newest, parent = int(ring_of[point]), int(ring_of[targets[point]])
        links[newest] = int(point - starts[newest]), parent, int(targets[point] - starts[parent])


def _walk(
    rings: list[np.ndarray], root: int, children: dict[int, list[tuple[int, int, int]]], tolerance: float
) -> np.ndarray:
    """Join the ``root`` contour and all that are linked to it into one simplified polygon of three or more vertices."""
    stretches: list[np.ndarray] = []
    waiting: list[np.ndarray | tuple[int, int]] = [(root, 0)]
    while waiting:
        step = waiting.pop()
        if isinstance(step, np.ndarray):
            stretches.append(step)
            continue
        ring, start = step
        points, detours = np.roll(rings[ring], -start, axis=0), defaultdict(list)
        for index, child, entry in children.get(ring, ()):
            detours[(index - start) % len(points)].append((child, entry))
        points = np.vstack([points, points[:1]])
        # With the extremes kept the bounding box stays true, and within a third of its width no ring collapses.
        allowed = min(tolerance, np.ptp(points, axis=0).min() / 3)
        kept = {0, len(points) - 1, *detours, *points.argmin(axis=0).tolist(), *points.argmax(axis=0).tolist()}
        steps: list[np.ndarray | tuple[int, int]] = []
        for begin, end in pairwise(sorted(kept)):
            for detour in detours[begin]:
                steps += [points[begin : begin + 1], detour]
            steps.append(_simplified(points[begin : end + 1], allowed))
        waiting += reversed(steps)
    polygon = _distinct(np.vstack(stretches))
    polygon = polygon[:-1] if len(polygon) > 1 else polygon
    return polygon if len(polygon) >= 3 else polygon[[0, -1, -1]]


def _simplified(line: np.ndarray, tolerance: float) -> np.ndarray:
    """Douglas-Peucker simplification of an open polyline."""
    line = _distinct(line)
    if len(line) < 3:
        return line
    steps = np.diff(line, axis=0)
    turns = line[np.concatenate([[True], (steps[1:] != steps[:-1]).any(axis=1), [True]])]
    # OpenCV takes a line with equal ends for a ring, and starts it elsewhere.
    if tolerance == 0 or (line[0] == line[-1]).all():
        return turns
    return cv2.approxPolyDP(turns, tolerance, False)[:, 0]


def _distinct(line: np.ndarray) -> np.ndarray:
    return line[np.append(True, np.diff(line, axis=0).any(axis=1))]
