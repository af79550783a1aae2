"""The non-maximum suppression that boundary benchmarks expect (Dollár and Zitnick, TPAMI 2015)."""

from dataclasses import replace
from typing import Any, overload

import cv2
import numpy as np

from crispflow.ops.kernels import inline_kernel, kernel
from crispflow.types import EdgeMap, InputError, as_edges


@overload
def nms(edges: EdgeMap, *, radius: int = ..., border: int = ..., margin: float = ...) -> EdgeMap: ...
@overload
def nms(edges: np.ndarray, *, radius: int = ..., border: int = ..., margin: float = ...) -> np.ndarray: ...
def nms(edges: Any, *, radius: int = 1, border: int = 5, margin: float = 1.01) -> EdgeMap | np.ndarray:
    """Non-maximum suppression along the normal, after a triangle filter of radius 1. An array gives float32.

    An `EdgeMap` gives an `EdgeMap`, whose class maps are suppressed too.

    Args:
        radius: a pixel is compared with samples up to this many pixels away along its normal.
        border: this many rows and columns fade linearly towards each side of the frame.
        margin: a pixel goes if a sample exceeds ``margin`` times its own value.
    """
    if radius < 1 or border < 0 or not margin > 0:
        raise InputError(f"expected radius >= 1, border >= 0 and margin > 0, got {radius}, {border}, {margin}")

    def suppress(strength: np.ndarray) -> np.ndarray:
        smooth = _triangle(strength, 1)
        ridges = _ridges(smooth, normal_angles(smooth), int(radius), float(margin))
        fade = min(border, *(side // 2 for side in strength.shape))
        for step in range(fade):
            ridges[[step, -1 - step]] *= step / fade
            ridges[:, [step, -1 - step]] *= step / fade
        return ridges

    if not isinstance(edges, EdgeMap):
        return suppress(as_edges(edges).strength)
    classes = None if edges.classes is None else np.stack([suppress(plane) for plane in edges.classes])
    return replace(edges, strength=suppress(edges.strength), classes=classes)


def normal_angles(strength: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32 radians in [0, pi) across each ridge, from the x axis towards y (downwards)."""
    smooth = _triangle(strength, 4)
    along_x, along_y = _derivative(smooth, 1), _derivative(smooth, 0)
    xx, xy, yy = _derivative(along_x, 1), _derivative(along_y, 1), _derivative(along_y, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        angles = np.nan_to_num(np.arctan(yy * np.sign(-xy) / (xx + np.float32(1e-5))))
    return np.where(angles < 0, angles + np.float32(np.pi), angles)


def _triangle(values: np.ndarray, radius: int) -> np.ndarray:
    taps = (radius + 1 - np.abs(np.arange(-radius, radius + 1, dtype=np.float32))) / (radius + 1) ** 2
    return cv2.sepFilter2D(values, -1, taps, taps, borderType=cv2.BORDER_REFLECT)


def _derivative(values: np.ndarray, axis: int) -> np.ndarray:
    return np.gradient(values, axis=axis) if values.shape[axis] > 1 else np.zeros_like(values)


@inline_kernel
def _sample(values: np.ndarray, x: float, y: float) -> float:
    height, width = values.shape
    x, y = max(min(x, width - 1.001), 0.0), max(min(y, height - 1.001), 0.0)
    left, top = int(x), int(y)
    right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
    upper = values[top, left] + (x - left) * (values[top, right] - values[top, left])
    lower = values[bottom, left] + (x - left) * (values[bottom, right] - values[bottom, left])
    return upper + (y - top) * (lower - upper)


@kernel
def _ridges(values: np.ndarray, angles: np.ndarray, radius: int, margin: float) -> np.ndarray:
    kept = values.copy()
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            if values[y, x] == 0:
                continue
            dx, dy = np.cos(angles[y, x]), np.sin(angles[y, x])
            for step in range(-radius, radius + 1):
                if step and _sample(values, x + step * dx, y + step * dy) > margin * values[y, x]:
                    kept[y, x] = 0
                    break
    return kept
