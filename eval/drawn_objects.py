"""Pictures of discs and ellipses whose number and areas are known."""

import math

import cv2
import numpy as np

_CELL, _FINER = 52, 4


def drawn_objects(count, seed=0, touching=0.2):
    """A noisy picture of so many objects of one colour, and their labels. Some touch the next, with no line between."""
    rng = np.random.default_rng(seed)
    columns = math.ceil(count**0.5) + 1
    side = _CELL * columns
    labels, covers = np.zeros((side, side), np.int32), np.zeros((side, side), np.float32)
    y, x = (np.indices((_CELL * _FINER,) * 2) + 0.5) / _FINER - _CELL / 2
    cells, number = iter(rng.permutation(columns**2)), 0
    while number < count:
        row, column = divmod(next(cells), columns)
        window = np.s_[row * _CELL : (row + 1) * _CELL, column * _CELL : (column + 1) * _CELL]
        angle, radius = rng.uniform(0, np.pi), rng.uniform(9, 12)
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        if count - number > 1 and rng.random() < touching:
            shapes = [(np.hypot(along - 0.95 * radius * way, across) < radius) & (along * way > 0) for way in (-1, 1)]
        else:
            shapes = [np.hypot(along / rng.uniform(1, 1.8), across) < radius]
        for shape in shapes:
            cover, number = (
                cv2.resize(shape.astype(np.float32), (_CELL, _CELL), interpolation=cv2.INTER_AREA),
                number + 1,
            )
            covers[window] += cover
            labels[window][cover >= 0.5] = number
    image = np.float32([60, 70, 65]) + covers[..., None] * np.float32([150, 110, 30])
    image += 3 * rng.standard_normal(image.shape, np.float32)
    return image.clip(0, 255).astype(np.uint8), labels
