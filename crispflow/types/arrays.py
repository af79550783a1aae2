"""Conversion of what users bring to the library's image and flow conventions."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from crispflow.types.errors import InputError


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


def require_unit_range(array: np.ndarray, what: str) -> None:
    """Raise unless every value of a non-empty float array lies in [0, 1], give or take rounding."""
    low, high = float(array.min()), float(array.max())
    if not (np.isfinite(low) and np.isfinite(high)):
        raise InputError(f"{what} holds NaN or infinite values")
    if low < -1e-3 or high > 1 + 1e-3:
        hint = "; divide by 255 or pass uint8" if low >= 0 and 2 < high <= 255 else ""
        raise InputError(f"expected {what} in [0, 1], got values from {low:.4g} to {high:.4g}{hint}")


def as_image(image: Any) -> np.ndarray:
    """Convert to ``(H, W, 3)`` uint8 RGB, C-contiguous.

    Takes grey, grey with alpha, RGB and RGBA (alpha is dropped); uint8, uint16, bool, or float in
    [0, 1]; PIL images, upright by their EXIF orientation; and tensors, channel-first or channel-last.
    """
    is_tensor = hasattr(image, "detach")
    array = _pil_pixels(image) if isinstance(image, Image.Image) else as_array(image, "an image")
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and array.shape[0] in (1, 3, 4) and (is_tensor or array.shape[2] > 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] > 4 or array.size == 0:
        raise InputError(f"expected an image of shape (H, W) or (H, W, 3), got {array.shape}")
    array = _to_uint8(array[..., :3] if array.shape[2] >= 3 else array[..., :1])
    return np.require(array if array.shape[2] == 3 else array.repeat(3, axis=2), requirements=["C", "W"])


def _pil_pixels(image: Image.Image) -> np.ndarray:
    upright = ImageOps.exif_transpose(image)
    # Pillow's conversion of the deep grey modes to RGB clips at 255 instead of scaling.
    if upright.mode.startswith("I"):
        return deep_grey(upright)
    return np.asarray(upright if upright.mode == "F" else upright.convert("RGBA"))


def deep_grey(picture: Image.Image) -> np.ndarray:
    """``(H, W)`` uint16, or int32 if the values need it. Pillow opens some 16-bit files in its 32-bit mode."""
    values = np.asarray(picture)
    return values.astype(np.uint16 if values.min() >= 0 and values.max() < 2**16 else np.int32)


def _to_uint8(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.itemsize == 2:
        # The high byte, as image decoders take from 16-bit colour files.
        return (array >> 8).astype(np.uint8)
    if array.dtype.kind in "fb":
        require_unit_range(array, "a float image")
        return np.rint(array.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    if array.min() < 0 or array.max() > 255:
        raise InputError(f"expected an {array.dtype} image in 0-255, got {array.min()} to {array.max()}")
    return array.astype(np.uint8)


def as_flow(flow: Any) -> np.ndarray:
    """Convert to ``(H, W, 2)`` float32 ``(dx, dy)`` in pixels. NaN, for unknown, passes through."""
    array = as_array(flow, "a flow field")
    if array.ndim == 3 and array.shape[0] == 2 and array.shape[2] != 2:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] != 2 or array.size == 0:
        raise InputError(f"expected a flow field of shape (H, W, 2), got {array.shape}")
    return np.require(array, np.float32, ["C", "W"])
