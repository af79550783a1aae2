"""From any detector's edges to the cost of crossing each pixel."""

import math

import cv2
import numpy as np

from crispflow.types import EdgeMap, InputError

_FLAT_COST = 0.002
_MEAN_COST = 0.12
# A nearly empty map is noise, and must not be stretched into walls.
_FAINTEST_MEAN = 1e-4


def automatic_edge_scale(edges: EdgeMap) -> float:
    """The scale that gives every map the same mean cost, whatever its strength and line width."""
    return _MEAN_COST / max(float(edges.strength.mean()), _FAINTEST_MEAN)


def edge_cost(edges: EdgeMap, scale: float) -> np.ndarray:
    """``(H, W)`` float32: ``scale`` times the edges, plus a small cost for plain distance.

    Edges lie on pixel corners, so each pixel takes the mean of its four.
    """
    if not (math.isfinite(scale) and scale >= 0):
        raise InputError(f"expected an edge scale of 0 or more, got {scale}")
    centred = cv2.blur(edges.strength, (2, 2), anchor=(1, 1), borderType=cv2.BORDER_REPLICATE)
    return centred * np.float32(scale) + np.float32(_FLAT_COST)
