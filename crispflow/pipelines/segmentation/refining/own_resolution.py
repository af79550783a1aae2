"""A network's result at its own resolution, from one that was enlarged on the way.

Many networks enlarge their logits to the image's size, and the refiner would trust those as if they were fine.
Enlarging leaves a regular grid of kinks or steps, so it can be undone. Nothing else is shrunk: at a guessed stride,
thin objects are lost.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy.special import softmax

from crispflow.ops.outlines import outline_length
from crispflow.pipelines.segmentation.coarse import Coarse

# A finer grid leaves no pixel between its kinks.
_LEAST_STRIDE = 3
# Fewer steps could lie on a grid by chance, as a rectangle's do.
_LEAST_STEPS = 8
# The curvature between the kinks, over that at them. It is 1 with no grid, and rounding keeps it above 0.
_MOST_CURVATURE = 0.25
# How far the outlines may move on average, in px, when the shrunken scores are enlarged again.
_MOST_SHIFT = 0.1
# Smaller probabilities are too rounded to tell their logits.
_LEAST_PROBABILITY = 1e-5
_SAMPLED_LINES = 64


def at_own_resolution(coarse: Coarse) -> Coarse:
    """Undo a bilinear enlargement of logits or probabilities, or one of labels by the nearest neighbour.

    An input that no coarser grid reproduces is returned as it is, as are most enlarged with ``align_corners=True``.
    """
    if coarse.is_own_resolution or min(coarse.shape) < 2 * _LEAST_STRIDE or len(coarse.present) == 1:
        return coarse
    if coarse.planes.ndim == 2:
        planes = _without_repeats(coarse.planes)
    elif (planes := _before_bilinear(coarse.planes, as_logits=True)) is None:
        planes = _before_bilinear(coarse.planes, as_logits=False)
    return coarse if planes is None else replace(coarse, planes=planes)


def _cells_of_pixels(length: int, offset: float, shift: float = 0) -> Iterator[tuple[int, np.ndarray]]:
    """Each possible number of cells along an axis, with the ``(length,)`` cell of each pixel."""
    pixels = np.arange(length) + offset
    for count in range(2, length // _LEAST_STRIDE + 1):
        yield count, np.floor(pixels * count / length + shift)


def _without_repeats(labels: np.ndarray) -> np.ndarray | None:
    """The ``(h, w)`` labels that these ``(H, W)`` repeat in blocks, if they do."""
    rows = _block_starts((labels[1:] != labels[:-1]).any(axis=1))
    columns = _block_starts((labels[:, 1:] != labels[:, :-1]).any(axis=0))
    return None if rows is None or columns is None else labels[np.ix_(rows, columns)]


def _block_starts(is_step: np.ndarray) -> np.ndarray | None:
    """The first pixel of each cell of the coarsest grid that has a border at every step."""
    if is_step.sum() < _LEAST_STEPS:
        return None
    # OpenCV and torch take the cell at a pixel's corner, and Pillow the one at its centre.
    grids = [
        np.flatnonzero(np.diff(cells, prepend=-1))
        for offset in (0, 0.5)
        for _, cells in _cells_of_pixels(len(is_step) + 1, offset)
        if np.diff(cells)[is_step].all()
    ]
    return min(grids, key=len, default=None)


def _before_bilinear(planes: np.ndarray, as_logits: bool) -> np.ndarray | None:
    """The ``(k, h, w)`` probabilities that these ``(k, H, W)`` were interpolated from, if they were."""
    height, width = (_cell_count(_curvature(own, as_logits)) for own in (planes, planes.transpose(0, 2, 1)))
    if height is None or width is None:
        return None
    down, across = _inverse_resizing(height, planes.shape[1]), _inverse_resizing(width, planes.shape[2])
    tiny = np.finfo(np.float32).tiny
    small = np.stack([down @ (np.log(plane.clip(tiny)) if as_logits else plane) @ across.T for plane in planes])
    if _outline_shift(small, planes, as_logits) > _MOST_SHIFT:
        return None
    return softmax(small, axis=0) if as_logits else small.clip(0, 1)


def _outline_shift(small: np.ndarray, planes: np.ndarray, as_logits: bool) -> float:
    """How far the outlines of ``planes`` lie from those of the enlarged ``small``, on average in px."""
    again = np.stack([cv2.resize(own, planes.shape[:0:-1]) for own in small])
    again = softmax(again, axis=0) if as_logits else again
    area = sum(cv2.norm(own, plane, cv2.NORM_L1) for own, plane in zip(again, planes, strict=True))
    return area / sum(map(outline_length, planes))


def _curvature(planes: np.ndarray, as_logits: bool) -> np.ndarray:
    """``(H - 2,)``: the size of the second differences down the columns, summed along each row."""
    planes = planes[:, :, :: max(1, planes.shape[2] // _SAMPLED_LINES)]
    if as_logits:
        # Softmax keeps only the differences between logits.
        logarithms = np.log(np.where(planes > _LEAST_PROBABILITY, planes, np.nan))
        planes = logarithms - logarithms[planes.sum(axis=(1, 2)).argmax()]
    return np.nansum(np.abs(np.diff(planes, 2, axis=1)), axis=(0, 2))


def _cell_count(curvature: np.ndarray) -> int | None:
    """The number of cells whose centres are the only places that bend."""
    ratios = {}
    for count, cells in _cells_of_pixels(len(curvature) + 2, 0.5, shift=-0.5):
        is_kink = cells[:-2] != cells[2:]
        if curvature[is_kink].any() and not is_kink.all():
            ratios[count] = curvature[~is_kink].mean() / curvature[is_kink].mean()
    best = min(ratios, key=ratios.__getitem__, default=None)
    return best if best is not None and ratios[best] < _MOST_CURVATURE else None


def _inverse_resizing(count: int, length: int) -> np.ndarray:
    """``(count, length)``: the least-squares inverse of linear interpolation from so many cells."""
    resizing = cv2.resize(np.eye(count, dtype=np.float32), (count, length))
    return np.linalg.solve(resizing.T @ resizing, resizing.T)
