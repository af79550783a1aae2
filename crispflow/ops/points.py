"""Edge points between the pixels, with their orientation (after Devernay 1995)."""

from dataclasses import dataclass

import cv2
import numpy as np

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


@dataclass(frozen=True, eq=False)
class Crests:
    """Ridge pixels: those of a map that are higher than their two neighbours across the ridge.

    Attributes:
        rows: ``(N,)`` integers.
        columns: ``(N,)`` integers.
        shifts: ``(N, 2)`` ``(dx, dy)`` from each pixel to the top of the parabola through it and those neighbours.
        normals: ``(N,)`` float32 radians in [0, pi).
    """

    rows: np.ndarray
    columns: np.ndarray
    shifts: np.ndarray
    normals: np.ndarray


def crests(strength: np.ndarray, threshold: float, sigma: float = 0.8) -> Crests:
    """Find the ridge pixels of an ``(H, W)`` float32 map that reach ``threshold``, after a blur of ``sigma`` px."""
    smooth = blur(strength, sigma)
    y, x = np.nonzero(strength >= threshold)
    dx, dy = (cv2.Scharr(smooth, -1, order, 1 - order, borderType=cv2.BORDER_REPLICATE) for order in (1, 0))
    xx, xy, yy = (blur(first * second, 2)[y, x] for first, second in ((dx, dx), (dx, dy), (dy, dy)))
    # Samples along the nearer axis are the pixels themselves, so no interpolation biases the crest.
    step_x = (xx >= yy).astype(int)
    step_y, (height, width) = 1 - step_x, smooth.shape
    less, own, more = (
        smooth[(y + side * step_y).clip(0, height - 1), (x + side * step_x).clip(0, width - 1)] for side in (-1, 0, 1)
    )
    crest = (own > less) & (own >= more)
    shift = (more - less)[crest] / (2 * (2 * own - less - more)[crest])
    normals = np.arctan2(2 * xy[crest], (xx - yy)[crest]) / 2 % np.pi % np.float32(np.pi)
    return Crests(y[crest], x[crest], shift[:, None] * np.column_stack([step_x, step_y])[crest], normals)


def edge_points(edges: EdgesLike, threshold: float = 0.25) -> EdgePoints:
    """Sub-pixel edge points: the ridge pixels that reach ``threshold``, each located by a parabola through three."""
    if not 0 < threshold <= 1:
        raise InputError(f"expected a threshold above 0 and up to 1, got {threshold}")
    strength = as_edges(edges).strength
    found = crests(strength, threshold)
    positions = np.column_stack([found.columns, found.rows]) + 0.5 + found.shifts
    return EdgePoints(positions.astype(np.float32), found.normals, strength[found.rows, found.columns])
