"""Squeezing the batch and channel axes of length one that networks leave on their results."""

import numpy as np


def drop_unit_axes(array: np.ndarray, ndim: int) -> np.ndarray:
    """Squeeze axes of length one until ``ndim`` are left. If that cannot be done, return the array as it is.

    The outermost go first, so that a map of one row or column keeps its shape.
    """
    result = array
    while result.ndim > ndim and 1 in result.shape:
        axis = -1 if result.shape[0] != 1 and result.shape[-1] == 1 else result.shape.index(1)
        result = result.squeeze(axis)
    return result if result.ndim == ndim else array
