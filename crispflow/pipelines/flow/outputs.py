"""The checks and conversions of what the flow pipeline's stages return."""

import warnings
from typing import Any

import numpy as np

from crispflow.pipelines.flow.interpolate.geodesics import as_cost
from crispflow.pipelines.flow.interpolate.interpolation import as_matches
from crispflow.types import InputError, Matches, as_array, as_flow, require_same_size, size_text

# Fewer matches, or those of a smaller frame, may lie in one corner by chance.
_MIN_MATCHES, _MIN_SIDE = 30, 16
# Matches from frames of two thirds the size, or less, stay within this share of each side.
_CORNER = 0.67


def as_found_matches(output: Any, shape: tuple[int, ...]) -> Matches:
    """As `as_matches`, except that a stage may find none."""
    if not isinstance(output, Matches):
        rows = as_array(output, "Matches, or rows of x1 y1 x2 y2,")
        output = Matches.from_rows(rows if rows.size else np.empty((0, 4)))
    return as_matches(output, shape) if len(output) else output


def check_grid(matches: Matches, shape: tuple[int, ...]) -> None:
    """Refuse normalised coordinates, and warn of matches that seem to come from smaller copies of the frames."""
    if len(matches) < _MIN_MATCHES or min(shape[:2]) < _MIN_SIDE:
        return
    if np.abs(matches.source).max() <= 1:
        raise InputError(f"all matches start between -1 and 1; expected pixels of the {size_text(shape)} frame")
    size, low, high = np.array(shape[1::-1]), matches.source.min(axis=0), matches.source.max(axis=0)
    if (high < _CORNER * size).all() and (low < high / 8).all():
        warnings.warn(
            f"all matches start in the top left {high[0] + 1:.0f}x{high[1] + 1:.0f} of the {size_text(shape)} frame; "
            "if they were found on smaller frames, scale them to this one",
            stacklevel=3,
        )


def as_dense_flow(output: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W, 2)`` finite float32 for a frame of this shape."""
    flow = as_flow(output)
    require_same_size("the flow", flow.shape, "the frame", shape)
    if not np.isfinite(flow).all():
        raise InputError("the flow holds NaN or infinite values")
    return flow


def as_frame_cost(output: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W)`` float32 costs for a frame of this shape."""
    cost = as_cost(output)
    require_same_size("the cost map", cost.shape, "the frame", shape)
    return cost
