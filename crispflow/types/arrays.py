"""Conversion of what users bring to arrays, and to the library's flow convention."""

from typing import Any

import numpy as np
from PIL import Image

from crispflow.types.errors import InputError

# Bicubic resizing takes values in [0, 1] up to 0.445 beyond that range.
RESIZING_OVERSHOOT = 0.45


def size_text(shape: tuple[int, ...]) -> str:
    """``WIDTHxHEIGHT`` of an array shape that starts with ``(H, W)``."""
    return f"{shape[1]}x{shape[0]}"


def require_same_size(first_name: str, first: tuple[int, ...], second_name: str, second: tuple[int, ...]) -> None:
    """Raise unless two shapes agree in height and width."""
    if first[:2] != second[:2]:
        raise InputError(f"sizes differ: {first_name} is {size_text(first)} but {second_name} is {size_text(second)}")


def as_array(values: Any, what: str) -> np.ndarray:
    """A real-valued numpy array from an array, nested lists or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() else values).numpy()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"expected {what} as a rectangular array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"expected {what} as an array of numbers, got {type(values).__name__}")
    return array


def require_unit_range(array: np.ndarray, what: str, slack: float = 1e-3) -> None:
    """Raise unless every value of a non-empty float array lies in [0, 1], or within ``slack`` of it, to be clipped."""
    low, high = float(array.min()), float(array.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise InputError(f"{what} holds NaN or infinite values")
    if low < -slack or high > 1 + slack:
        hint = "; divide by 255 or pass uint8" if low >= 0 and 2 < high <= 255 else ""
        raise InputError(f"expected {what} in [0, 1], got values from {low:.4g} to {high:.4g}{hint}")


def deep_grey(picture: Image.Image) -> np.ndarray:
    """``(H, W)`` uint16, or int32 if the values need it. Pillow opens some 16-bit files in its 32-bit mode."""
    values = np.asarray(picture)
    return values.astype(np.uint16 if values.min() >= 0 and values.max() < 2**16 else np.int32)


def as_flow(flow: Any) -> np.ndarray:
    """Convert to ``(H, W, 2)`` float32 ``(dx, dy)`` in pixels. NaN, for unknown, passes through.

    Channels may come first, and batch axes of length one are dropped.
    """
    array = drop_unit_axes(as_array(flow, "a flow field"), 3)
    if array.ndim == 3 and array.shape[0] == 2 and array.shape[2] != 2:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] != 2 or array.size == 0:
        raise InputError(f"expected a flow field of shape (H, W, 2), got {array.shape}")
    return np.require(array, np.float32, ["C", "W"])


def drop_unit_axes(array: np.ndarray, ndim: int) -> np.ndarray:
    """Squeeze axes of length one until ``ndim`` are left. If that cannot be done, return the array as it is.

    The outermost go first, so that a map of one row or column keeps its shape.
    """
    result = array
    while result.ndim > ndim and 1 in result.shape:
        axis = -1 if result.shape[0] != 1 and result.shape[-1] == 1 else result.shape.index(1)
        result = result.squeeze(axis)
    return result if result.ndim == ndim else array
