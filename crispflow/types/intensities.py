"""The intensity range of 16-bit and float images: the values that become black and white."""

from typing import Any, Literal

import numpy as np

from crispflow.types.errors import InputError

Bounds = tuple[float, float]
IntensityRange = Bounds | Literal["auto"] | None

RANGE_OPTION = "intensity_range in Python or a recipe, else --range (two values, or auto)"
_OUTLIER_SHARE = 0.001
_MAX_MEASURED = 250_000


def as_intensity_range(value: Any) -> IntensityRange:
    """None, ``"auto"``, or two finite numbers of which the first is lower."""
    if value is None or (isinstance(value, str) and value == "auto"):
        return None if value is None else "auto"
    try:
        low, high = (float(bound) for bound in (() if isinstance(value, str) else value))
    except (TypeError, ValueError):
        raise InputError(f"expected intensity_range as (low, high) or 'auto', got {value!r}") from None
    if not -np.inf < low < high < np.inf:
        raise InputError(f"expected an intensity range from a low value to a higher one, got {low:g} to {high:g}")
    return low, high


def used_range(values: np.ndarray) -> Bounds | None:
    """The lowest and highest finite value of ``(..., C)`` pixels, or None if there is none.

    If the outer 0.1 % at each end, such as hot pixels, would take three quarters of the range, they are left out.
    """
    pixels = values.reshape(-1, values.shape[-1])
    if values.dtype.kind == "f" and not np.isfinite(pixels).all():
        pixels = pixels[np.isfinite(pixels)]
    if pixels.size == 0:
        return None
    low, high = float(pixels.min()), float(pixels.max())
    # An odd step does not fall on the same few columns of every row.
    some = pixels[:: pixels.size // _MAX_MEASURED | 1].astype(np.float64)
    inner_low, inner_high = np.quantile(some, (_OUTLIER_SHARE, 1 - _OUTLIER_SHARE), method="nearest").tolist()
    return (inner_low, inner_high) if 0 < inner_high - inner_low < (high - low) / 4 else (low, high)


def stretch(values: np.ndarray, bounds: Bounds, dtype: type[np.unsignedinteger] = np.uint8) -> np.ndarray:
    """Map ``bounds`` linearly to the ends of uint8 or uint16. Values beyond them are clipped, and NaN becomes 0."""
    (low, high), white = bounds, np.iinfo(dtype).max
    if values.dtype == dtype and bounds == (0, white):
        return values
    if values.dtype.kind == "u" and values.itemsize == 2 and bounds == (0, 65535) and white == 255:
        # The high byte, as image decoders take from 16-bit colour files.
        return (values >> 8).astype(dtype)
    scaled = values.astype(np.result_type(values.dtype, np.float32)).clip(low, high)
    scaled -= low
    scaled *= white / (high - low or 1)
    return np.rint(np.nan_to_num(scaled, copy=False)).astype(dtype)
