"""A binary min-heap on two preallocated arrays, for kernels that search graphs."""

import numpy as np

from crispflow.ops.kernels import inline_kernel


@inline_kernel
def heap_push(keys: np.ndarray, values: np.ndarray, size: int, key: float, value: int) -> int:
    """Add an entry to a heap of ``size`` entries, and return the new size."""
    hole = size
    while hole > 0 and keys[(hole - 1) >> 1] > key:
        parent = (hole - 1) >> 1
        keys[hole], values[hole] = keys[parent], values[parent]
        hole = parent
    keys[hole], values[hole] = key, value
    return size + 1


@inline_kernel
def heap_pop(keys: np.ndarray, values: np.ndarray, size: int) -> int:
    """Remove the least entry, which is at index 0, and return the new size."""
    size -= 1
    key, value = keys[size], values[size]
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += (child + 1 < size) & (keys[child + 1] < keys[child])
        if keys[child] >= key:
            break
        keys[hole], values[hole] = keys[child], values[child]
        hole = child
    keys[hole], values[hole] = key, value
    return size
