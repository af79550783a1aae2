"""Working at a bounded size."""

from numbers import Integral

import cv2
import numpy as np

from crispflow.types import InputError

SMALLEST_MAX_SIZE = 32


def require_max_size(max_size: int) -> int:
    """``max_size`` as an int, if it is a usable bound on an image's longer side."""
    if not isinstance(max_size, Integral) or max_size < SMALLEST_MAX_SIZE:
        raise InputError(f"expected a max_size of {SMALLEST_MAX_SIZE} or more whole pixels, got {max_size!r}")
    return int(max_size)


def bounded_shape(shape: tuple[int, ...], max_size: int | None) -> tuple[int, int]:
    """``(H, W)`` in the proportions of ``shape``, with no side above ``max_size``."""
    scale = 1 if max_size is None else min(1, max_size / max(shape[:2]))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def shrink(image: np.ndarray, max_size: int | None) -> np.ndarray:
    """Downsample an image by area averaging to its `bounded_shape`."""
    shape = bounded_shape(image.shape, max_size)
    return image if shape == image.shape[:2] else cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)
