"""Photographs with their objects, as they are and tiled at a fraction of their size, which makes small objects."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

# An image, with ``(H, W)`` objects numbered from 0, -1 on the background and -2 on void.
Picture = tuple[np.ndarray, np.ndarray]

_MOSAIC_SHAPE = (480, 640)


def photographs_and_mosaics(
    items: Sequence[Picture], grids: Sequence[int], rng: np.random.Generator
) -> Iterator[Picture]:
    """Those that have objects.

    Each photograph appears once for each of the ``grids``: by itself for 1, and in a mosaic of n by n for n. In
    every second pass it is mirrored.
    """
    for turn, grid in enumerate(grids):
        order = np.arange(len(items)) if grid == 1 else rng.permutation(len(items))
        for start in range(0, len(items), grid**2):
            tiles = [items[order[index % len(items)]] for index in range(start, start + grid**2)]
            image, objects = tiles[0] if grid == 1 else _mosaic(tiles, grid, rng)
            if objects.max() >= 0:
                yield (image[:, ::-1].copy(), objects[:, ::-1].copy()) if turn % 2 else (image, objects)


def _mosaic(tiles: Sequence[Picture], grid: int, rng: np.random.Generator) -> Picture:
    height, width = (side // grid for side in _MOSAIC_SHAPE)
    image, objects = (
        np.empty((grid * height, grid * width, 3), np.uint8),
        np.empty((grid * height, grid * width), np.int32),
    )
    count = 0
    for number, (photograph, own) in enumerate(tiles):
        zoom = max(height / own.shape[0], width / own.shape[1])
        size = max(width, round(own.shape[1] * zoom)), max(height, round(own.shape[0] * zoom))
        top, left = rng.integers(size[1] - height + 1), rng.integers(size[0] - width + 1)
        part, (row, column) = np.s_[top : top + height, left : left + width], divmod(number, grid)
        place = np.s_[row * height : (row + 1) * height, column * width : (column + 1) * width]
        image[place] = cv2.resize(photograph, size, interpolation=cv2.INTER_AREA)[part]
        own = cv2.resize(own, size, interpolation=cv2.INTER_NEAREST_EXACT)[part]
        present = np.unique(own[own >= 0])
        objects[place] = np.where(own >= 0, count + present.searchsorted(own), own)
        count += len(present)
    return image, objects
