"""Flow and its error in colour."""

from typing import Any

import numpy as np

from crispflow.types import InputError, as_flow, require_same_size

# Baker et al. 2011: red, yellow, green, cyan, blue and magenta, spaced by how well the eye tells them apart.
_WHEEL_STOPS = np.cumsum([0, 15, 6, 4, 11, 13, 6])
_WHEEL = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])

_ERROR_STOPS = np.log([0.1, 1, 3, 10, 30])
_ERROR_COLOURS = np.array([(40, 50, 140), (130, 190, 225), (255, 245, 180), (245, 120, 60), (160, 0, 35)])


def flow_colours(flow: Any, max_flow: float | None = None) -> np.ndarray:
    """The Middlebury colour wheel: hue is direction (red to the right), saturation is length.

    ``max_flow`` px, by default the flow's own maximum, is fully saturated, and longer vectors are dimmed.
    Unknown flow is black.
    """
    if max_flow is not None and not max_flow > 0:
        raise InputError(f"expected a positive length for full saturation, got {max_flow}")
    field = as_flow(flow)
    known = np.isfinite(field).all(axis=2, keepdims=True)
    u, v = np.where(known, field, 0).transpose(2, 0, 1)
    length = np.hypot(u, v)[..., None]
    length /= max_flow or max(length.max(), np.float32(1e-6))
    turns = np.arctan2(v, u) % (2 * np.pi) / (2 * np.pi)
    hue = _ramp(turns * (_WHEEL_STOPS[-1] - 1), _WHEEL_STOPS, _WHEEL)
    colours = np.where(length <= 1, 1 - length * (1 - hue), 0.75 * hue)
    return np.rint(255 * known * colours).astype(np.uint8)


def flow_error_picture(flow: Any, truth: Any) -> np.ndarray:
    """End-point error: dark blue up to 0.1 px, pale yellow at 3 px, dark red from 30 px; unknown is black."""
    flow, truth = as_flow(flow), as_flow(truth)
    require_same_size("the flow", flow.shape, "its ground truth", truth.shape)
    error = np.linalg.norm(flow - truth, axis=2)
    return np.nan_to_num(_ramp(np.log(error + 1e-9), _ERROR_STOPS, _ERROR_COLOURS)).astype(np.uint8)


def _ramp(values: np.ndarray, stops: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return np.dstack([np.interp(values, stops, channel) for channel in colours.T])
