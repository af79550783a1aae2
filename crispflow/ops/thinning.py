"""Morphological thinning, equal to MATLAB's ``bwmorph(..., 'thin', Inf)``."""

import numpy as np

from crispflow.ops.kernels import kernel
from crispflow.types import InputError


def _deletion_tables() -> np.ndarray:
    """``(2, 256)`` bool: whether each sub-iteration deletes a pixel, by its neighbours' bits.

    Guo and Hall 1989, as given by Lam, Lee and Suen 1992. Bit 0 is east; bits run anticlockwise.
    """
    tables = np.zeros((2, 256), np.bool_)
    for code in range(256):
        x = [bool(code >> (bit % 8) & 1) for bit in range(9)]
        crossings = sum(not x[i] and (x[i + 1] or x[i + 2]) for i in (0, 2, 4, 6))
        pairs = min(sum(x[i] or x[i + 1] for i in range(start, 8, 2)) for start in (0, 1))
        if crossings == 1 and 2 <= pairs <= 3:
            tables[0, code] = not ((x[1] or x[2] or not x[7]) and x[0])
            tables[1, code] = not ((x[5] or x[6] or not x[3]) and x[4])
    return tables


DELETION_TABLES = _deletion_tables()


def thin(mask: np.ndarray) -> np.ndarray:
    """Thin an ``(H, W)`` mask to lines one pixel wide; returns ``(H, W)`` bool."""
    if mask.ndim != 2:
        raise InputError(f"expected a mask of shape (H, W), got {mask.shape}")
    padded = np.ascontiguousarray(np.pad(mask != 0, 1)).view(np.uint8)
    _thin(padded.ravel(), padded.shape[1], np.flatnonzero(padded), DELETION_TABLES)
    return padded[1:-1, 1:-1] != 0


@kernel
def _thin(on: np.ndarray, width: int, pixels: np.ndarray, tables: np.ndarray) -> None:
    offsets = (1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1)
    doomed = np.empty_like(pixels)
    alive, side, idle = len(pixels), 0, 0
    while idle < 2:
        kept = deleted = 0
        for pixel in pixels[:alive]:
            code = 0
            for bit in range(8):
                code |= on[pixel + offsets[bit]] << bit
            if tables[side, code]:
                doomed[deleted] = pixel
                deleted += 1
            else:
                pixels[kept] = pixel
                kept += 1
        for pixel in doomed[:deleted]:
            on[pixel] = 0
        alive, side, idle = kept, 1 - side, 0 if deleted else idle + 1
