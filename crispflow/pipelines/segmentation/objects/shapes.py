"""Joining the parts of one object and parting objects that touch, by their shapes."""

import cv2
import numpy as np
from scipy.ndimage import find_objects, label
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from crispflow.ops.outlines import distance_to
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.segmentation.objects.cells import components
from crispflow.pipelines.segmentation.objects.outlines import frame_labels, mean_around

# A shape is convex if it fills this share of its hull.
_CONVEX = 0.96
# A convex clump with more parts than this is a tray of objects, if the lines between them are as strong as its outline.
_MOST_PARTS, _AS_STRONG = 6, 0.85
# So is a clump that holds this share of the frame.
_FILLS_FRAME = 0.5
# A neck parts two objects if its half width is under this share of theirs, and less by more than a digital step.
_NECK, _LEAST_DIP = 0.92, 0.55
_LEAST_RADIUS = 2.5


def solidity(mask: np.ndarray) -> float:
    """The share of its convex hull that an ``(h, w)`` bool mask fills, both measured through the outermost pixels."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    hull = cv2.convexHull(np.vstack(outlines))
    # The steps of a digital outline leave about a quarter of a pixel all along the hull.
    filled = sum(map(cv2.contourArea, outlines)) + cv2.arcLength(hull, closed=True) / 4
    return min(1.0, filled / max(cv2.contourArea(hull), 1e-6))


def joined_parts(graph: RegionGraph, strengths: np.ndarray, is_ground: np.ndarray) -> np.ndarray:
    """``(S,)`` int32: each region's object from 1, or 0 for the ground. ``strengths`` are the ``(E,)`` arcs'.

    A region that lies within another is its marking. Regions that together are convex are one object.
    """
    first, second = graph.pairs.T
    count, boxes = len(is_ground), _boxes(graph.superpixels)
    is_inner, is_outline = ~is_ground[first] & ~is_ground[second], is_ground[first] != is_ground[second]

    def is_convex(members: np.ndarray) -> bool:
        (top, left), (bottom, right) = boxes[members, :2].min(axis=0), boxes[members, 2:].max(axis=0)
        return solidity(np.isin(graph.superpixels[top:bottom, left:right], members)) >= _CONVEX

    def mean_strengths(groups: np.ndarray, arcs: np.ndarray, ends: np.ndarray) -> np.ndarray:
        own, lengths = groups[ends[arcs]], graph.lengths[arcs]
        return np.bincount(own, strengths[arcs] * lengths, count) / np.bincount(own, lengths, count).clip(1)

    clumps = components(graph.pairs[is_inner], count)
    outer = mean_strengths(clumps, is_outline, np.asarray(np.where(is_ground[first], second, first)))
    is_tray = (np.bincount(clumps, minlength=count) > _MOST_PARTS) & (
        mean_strengths(clumps, is_inner, first) > _AS_STRONG * outer
    )
    frame = clumps[frame_labels(graph.superpixels)]
    is_tray |= np.bincount(frame, minlength=count) > _FILLS_FRAME * len(frame)
    members = np.split(np.argsort(clumps, kind="stable"), np.bincount(clumps).cumsum()[:-1])
    is_one = np.array([len(own) > 1 and not is_tray[clump] and is_convex(own) for clump, own in enumerate(members)])

    joins = is_inner & (is_one[clumps[first]] | _is_enclosed(graph, boxes, is_inner))
    # In a clump of several objects, a line that is weaker than both sides' outlines may cross one of them.
    around = mean_around(graph, strengths)
    for arc in np.flatnonzero(is_inner & ~joins & (strengths < np.maximum(around[first], around[second]))):
        joins[arc] = is_convex(graph.pairs[arc])
    objects = components(graph.pairs[joins], count) + 1
    return np.where(is_ground, 0, objects).astype(np.int32)


def _boxes(labels: np.ndarray) -> np.ndarray:
    """``(S, 4)``: top, left, bottom and right of the labels from 0."""
    return np.array([(y.start, x.start, y.stop, x.stop) for y, x in find_objects(labels + 1)])


def _is_enclosed(graph: RegionGraph, boxes: np.ndarray, is_inner: np.ndarray) -> np.ndarray:
    """``(E,)`` bool: the inner arcs of which one region lies in a hole of the other."""
    one, other = boxes[graph.pairs[:, 0]], boxes[graph.pairs[:, 1]]
    steps = (one - other) * (1, 1, -1, -1)
    enclosed = is_inner & ((steps > 0).all(axis=1) | (steps < 0).all(axis=1))
    for arc in np.flatnonzero(enclosed):
        inner, outer = graph.pairs[arc] if steps[arc, 0] > 0 else graph.pairs[arc, ::-1]
        top, left, bottom, right = boxes[outer]
        window = graph.superpixels[top:bottom, left:right]
        outside = label(np.pad(window != outer, 1, constant_values=True))[0][1:-1, 1:-1] == 1
        enclosed[arc] = not outside[window == inner].any()
    return enclosed


def part_at_necks(labels: np.ndarray) -> None:
    """Give new labels, in place, to the convex objects that make up one that is not. No line need lie between them."""
    count = int(labels.max())
    for value, box in enumerate(find_objects(labels), 1):
        if box is None:
            continue
        parts = _parts(labels[box] == value)
        if parts is not None:
            labels[box][parts > 1] = parts[parts > 1] + count - 1
            count += parts.max() - 1


def _parts(mask: np.ndarray) -> np.ndarray | None:
    """Labels from 1, by a watershed on the distance transform; None if the mask is one object."""
    if (whole := solidity(mask)) >= 0.99:
        return None
    depth = cv2.GaussianBlur(distance_to(~np.pad(mask, 1)), (0, 0), 0.7)[1:-1, 1:-1]
    # A peak stands alone if lowering it to its neck's depth leaves it above all else that it could flood.
    lowered = np.minimum(_NECK * depth, depth - _LEAST_DIP)
    flooded = reconstruction(lowered, depth)
    # Peaks of one height with no neck between them are one plateau now.
    seeds, count = label(local_maxima(flooded) & (flooded >= _NECK * _LEAST_RADIUS) & mask, np.ones((3, 3)))
    if count < 2:
        return None
    parts = watershed(-depth, seeds, mask=mask)
    parts[mask & (parts == 0)] = 1
    areas = np.bincount(parts.ravel())[1:]
    gained = areas @ [solidity(parts == number) for number in range(1, count + 1)] / areas.sum()
    return parts if gained >= max(whole, _CONVEX) else None
