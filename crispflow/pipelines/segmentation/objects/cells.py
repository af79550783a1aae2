"""The regions that closed outlines make, in an image of any size."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_TILE, _MARGIN = 640, 48


def tiled_regions(strength: np.ndarray, cut: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """``(H, W)`` int32 regions from 0, by ``cut`` on overlapping tiles of the edges, so in linear time.

    A region goes on across a seam wherever both tiles have no outline there. So none is too large for the margin.
    """
    height, width = strength.shape
    labels, count = np.empty((height, width), np.int32), 0
    # For each seam, whether the pixels on its two sides are in one region.
    open_rows = {y: np.ones(width, bool) for y in range(_TILE, height, _TILE)}
    open_columns = {x: np.ones(height, bool) for x in range(_TILE, width, _TILE)}
    for top, left in product(range(0, height, _TILE), range(0, width, _TILE)):
        y0, x0 = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
        own = cut(np.ascontiguousarray(strength[y0 : top + _TILE + _MARGIN, x0 : left + _TILE + _MARGIN]))
        rows, columns = slice(top - y0, top - y0 + _TILE), slice(left - x0, left - x0 + _TILE)
        present, core = np.unique(own[rows, columns], return_inverse=True)
        labels[top : top + _TILE, left : left + _TILE] = core.reshape(own[rows, columns].shape) + count
        count += len(present)
        for y in open_rows.keys() & {top, top + _TILE}:
            open_rows[y][left : left + _TILE] &= own[y - y0 - 1, columns] == own[y - y0, columns]
        for x in open_columns.keys() & {left, left + _TILE}:
            open_columns[x][top : top + _TILE] &= own[rows, x - x0 - 1] == own[rows, x - x0]
    pairs = [labels[y - 1 : y + 1, is_open].T for y, is_open in open_rows.items()]
    pairs += [labels[is_open, x - 1 : x + 1] for x, is_open in open_columns.items()]
    return components(np.vstack(pairs), count)[labels] if pairs else labels


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """``(count,)`` int32 numbers from 0, which the two of each of the ``(E, 2)`` pairs share."""
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return connected_components(links, directed=False)[1]
