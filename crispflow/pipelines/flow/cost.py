"""From any detector's edges to the cost of crossing each pixel."""

import math

import numpy as np

from crispflow.ops.filters import corners_to_pixels
from crispflow.pipelines.normalisation import line_density
from crispflow.types import EdgeMap, InputError

FLAT_COST = 0.002
_MEAN_COST = 0.12
# A nearly empty map is noise, and must not be stretched into strong edges.
_MIN_MEAN_STRENGTH = 1e-4

# Ordinary photographs, thumbnails too, have a lower `line_density`.
_CROWDED = 0.05


def automatic_edge_scale(edges: EdgeMap, scaling: str = "height") -> float:
    """The scale that gives every map the same mean cost, whatever its strength and line width.

    With the ``scaling`` by ``height``, a crowded map gets a higher mean, so that no line is weakened by the others.
    """
    crowding = max(1.0, line_density(edges) / _CROWDED) if scaling == "height" else 1.0
    return crowding * _MEAN_COST / max(float(edges.strength.mean()), _MIN_MEAN_STRENGTH)


def require_cost_scale(scale: float | None) -> None:
    """Raise unless the edge scale is None, or finite and not negative."""
    if scale is not None and not (math.isfinite(scale) and scale >= 0):
        raise InputError(f"expected an edge scale of 0 or more, got {scale}")


def edge_cost(edges: EdgeMap, scale: float) -> np.ndarray:
    """``(H, W)`` float32: ``scale`` times the edges, plus a small cost for plain distance."""
    require_cost_scale(scale)
    return corners_to_pixels(edges.strength) * np.float32(scale) + np.float32(FLAT_COST)
