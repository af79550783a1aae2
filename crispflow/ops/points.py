"""Edge points between the pixels, with their orientation (after Devernay 1995)."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from crispflow.ops.filters import blur
from crispflow.types import EdgesLike, InputError, as_edges


@dataclass(frozen=True, eq=False)
class EdgePoints:
    """About one point for each pixel of a line's length.

    Attributes:
        positions: ``(N, 2)`` float32 ``(x, y)`` in the image, whose pixel centres are at integers.
        normals: ``(N,)`` float32 radians in [0, pi) across the edge, from the x axis towards y (downwards).
        strengths: ``(N,)`` float32, the map at each point's pixel.
    """

    positions: np.ndarray
    normals: np.ndarray
    strengths: np.ndarray

    def __len__(self) -> int:
        return len(self.strengths)


def edge_points(edges: EdgesLike, threshold: float = 0.25) -> EdgePoints:
    """The crests of a map's ridges that reach ``threshold``, each from a parabola through three pixels."""
    if not 0 < threshold <= 1:
        raise InputError(f"expected a threshold above 0 and up to 1, got {threshold}")
    strength = as_edges(edges).strength
    smooth = blur(strength, 0.8)
    y, x = np.nonzero(strength >= threshold)
    dx, dy = (cv2.Scharr(smooth, -1, order, 1 - order, borderType=cv2.BORDER_REPLICATE) for order in (1, 0))
    xx, xy, yy = (blur(product, 2)[y, x] for product in (dx * dx, dx * dy, dy * dy))
    normals = np.arctan2(2 * xy, xx - yy) / 2 % np.pi
    # Samples along the nearer axis are the pixels themselves, so no interpolation biases the crest.
    step_x = (xx >= yy).astype(int)
    less, own, more = (
        map_coordinates(smooth, [y + side * (1 - step_x), x + side * step_x], order=0, mode="nearest")
        for side in (-1, 0, 1)
    )
    crest = (own > less) & (own >= more)
    shift = (more - less)[crest] / (2 * (2 * own - less - more)[crest])
    positions = np.column_stack([x, y])[crest] + 0.5 + shift[:, None] * np.column_stack([step_x, 1 - step_x])[crest]
    return EdgePoints(positions.astype(np.float32), normals[crest] % np.float32(np.pi), strength[y, x][crest])
