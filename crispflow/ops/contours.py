"""Vector contours from an edge map."""

from typing import Any

import numpy as np

from crispflow.ops.linking import link
from crispflow.ops.polylines import simplify
from crispflow.ops.snapping import snap_to_gradient
from crispflow.types import Contours, EdgesLike, InputError, as_edges, as_image

LOW, HIGH, TOLERANCE = 0.15, 0.3, 0.5


def contours(
    edges: EdgesLike,
    image: Any = None,
    low: float | None = None,
    high: float | None = None,
    tolerance: float = TOLERANCE,
) -> Contours:
    """Trace an edge map's ridges as sub-pixel polylines, split at junctions. Loops are closed.

    Args:
        edges: an edge map from any detector.
        image: if given, points snap to the maximum of its gradient wherever that is sharp.
        low: a line goes on as long as the map reaches this. By default 0.15, or ``high`` if that is less.
        high: it is kept if it is connected to a point that reaches this (Canny's hysteresis). By default 0.3, or
            ``low`` if that is more.
        tolerance: how many pixels a simplified line may depart from the points. 0 keeps them all.
    """
    low, high = checked_settings(low, high, tolerance)
    pixels = None if image is None else as_image(image)
    edge_map = as_edges(edges, None if pixels is None else pixels.shape)
    chains = link(edge_map.strength, low, high)
    points, starts = chains.points, chains.starts
    if pixels is not None:
        points = snap_to_gradient(points, starts, np.asarray(pixels))
    points = points.clip(-0.5, np.array(edge_map.shape[::-1], np.float32) - 0.5)
    sums = np.append(0, edge_map.strength.ravel()[chains.pixels].cumsum(dtype=np.float64))
    strengths = (np.diff(sums[starts]) / np.diff(starts)).astype(np.float32)
    if tolerance:
        kept = simplify(points, starts, float(tolerance))
        points, starts = points[kept], np.append(0, kept.cumsum())[starts]
    return Contours(points, starts, strengths, edge_map.shape)


def checked_settings(low: float | None, high: float | None, tolerance: float) -> tuple[float, float]:
    """The two thresholds of `contours`, with their defaults filled in."""
    if low is None:
        low = LOW if high is None else min(LOW, high)
    if high is None:
        high = max(HIGH, low)
    if not 0 < low <= high <= 1:
        raise InputError(f"expected thresholds with 0 < low <= high <= 1, got low {low} and high {high}")
    if not 0 <= tolerance < np.inf:
        raise InputError(f"expected a tolerance of 0 or more pixels, got {tolerance}")
    return float(low), float(high)
