"""The oriented watershed transform (Arbeláez et al., TPAMI 2011)."""

import cv2
import numpy as np

from crispflow.ops.filters import blur, corners_to_pixels
from crispflow.ops.kernels import filled, kernel
from crispflow.ops.partitions import find_root
from crispflow.pipelines.hierarchy.graph import RegionGraph

# (sigma, weight) of blurred copies that are added to the map, so that basins close across gaps in thin lines.
_BLURS = ((1.0, 0.25), (4.0, 0.02))


def oriented_watershed(strength: np.ndarray) -> tuple[RegionGraph, np.ndarray]:
    """The basins of an ``(H, W)`` float32 map, and the ``(E,)`` mean strength of the arcs between them.

    An arc that runs into a strong edge does not share its strength: that counts by the cosine between the two.
    Departure: an arc's direction is its chord's, and counts less the more the arc is bent.
    """
    pixels = corners_to_pixels(strength)
    relief = pixels + sum(weight * blur(pixels, sigma) for sigma, weight in _BLURS)
    graph = RegionGraph.of(_basins(relief))
    normal_x, normal_y = graph.normals().T
    straightness = np.abs(normal_x) + np.abs(normal_y)

    # The edge map's structure tensor gives the squared cosine between its normal and the arc's.
    dx, dy = (cv2.Sobel(strength, -1, x, 1 - x, borderType=cv2.BORDER_REPLICATE) for x in (1, 0))
    xx, xy, yy = (blur(product, 1.5).ravel()[graph.here] for product in (dx * dx, dx * dy, dy * dy))
    x, y = (part[graph.arc] for part in (normal_x, normal_y))
    across = (x * x * xx + 2 * x * y * xy + y * y * yy) / ((x * x + y * y) * (xx + yy) + 1e-30)
    cosine = 1 + straightness[graph.arc] * (np.sqrt(across.clip(0, 1)) - 1)
    return graph, graph.arc_means(graph.on_cracks(strength) * cosine)


@kernel
def _basins(relief: np.ndarray) -> np.ndarray:
    """Watershed by steepest descent: ``(H, W)`` int32 basins from 0. A plateau is one basin."""
    width, heights = relief.shape[1], relief.ravel()
    parents, is_plateau = np.empty(len(heights), np.int64), filled(len(heights), 0, np.bool_)
    for row in range(0, len(heights), width):
        for pixel in range(row, row + width):
            left, above = max(pixel - 1, row), pixel - width if row else pixel
            lowest = pixel
            for other in (left, above, min(pixel + 1, row + width - 1), pixel + width):
                if other < len(heights) and heights[other] < heights[lowest]:
                    lowest = other
            parents[pixel] = lowest
            if lowest == pixel:
                is_plateau[pixel] = True
                for other in (left, above):
                    if is_plateau[other]:
                        parents[find_root(parents, pixel)] = find_root(parents, other)
    labels, count = filled(len(heights), -1, np.int32), 0
    for pixel in range(len(heights)):
        root = find_root(parents, pixel)
        if labels[root] < 0:
            labels[root] = count
            count += 1
        labels[pixel] = labels[root]
    return labels.reshape(relief.shape)
