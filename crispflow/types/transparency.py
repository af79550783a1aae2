"""Alpha compositing over a background that keeps the picture's outline visible."""

import numpy as np

from crispflow.types.arrays import RESIZING_OVERSHOOT
from crispflow.types.errors import InputError
from crispflow.types.intensities import stretch

_BACKGROUNDS = (255, 0, 128)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_MIN_CONTRAST = 64


def as_alpha(values: np.ndarray, bits: int | None = None) -> np.ndarray:
    """uint8 opacity from an alpha channel, whose type says what is opaque unless its depth in ``bits`` is given."""
    if values.dtype == np.uint8 and bits is None:
        return values
    is_deep = values.dtype.kind == "u" and values.itemsize == 2
    opaque = 1 if values.dtype.kind in "bf" else 2 ** (bits or (16 if is_deep else 8)) - 1
    low, high = float(values.min()), float(values.max())
    if low != high and not -RESIZING_OVERSHOOT <= low <= high <= opaque + RESIZING_OVERSHOOT:
        found = f"expected {values.dtype} alpha from 0 to {opaque}, got {low:g} to {high:g}"
        raise InputError(f"{found}; if the last channel is something else, leave it out")
    return stretch(values, (0, opaque))


def contrasting_background(colours: np.ndarray, alpha: np.ndarray) -> int:
    """Choose the background level: white, or black or grey if much more of the colours' outline shows against it."""
    if alpha.min() == alpha.max():
        return _BACKGROUNDS[0]
    inside = alpha > (int(alpha.min()) + int(alpha.max())) // 2
    padded = np.pad(inside, 1, "edge")
    interior = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    outline = colours[inside & ~interior]
    brightness = outline @ _LUMA if outline.shape[1] == 3 else outline[:, 0].astype(np.float32)
    shown = {level: (np.abs(brightness - level) >= _MIN_CONTRAST).mean() for level in _BACKGROUNDS}
    return next(level for level in _BACKGROUNDS if shown[level] >= 0.98 * max(shown.values()))


def composite(colours: np.ndarray, alpha: np.ndarray, background: int) -> np.ndarray:
    """Alpha-composite ``(H, W, C)`` uint8 ``colours`` with straight ``(H, W)`` uint8 ``alpha`` over a grey level."""
    weight = alpha[..., None].astype(np.uint16)
    return ((colours * weight + background * (255 - weight) + 127) // 255).astype(np.uint8)
