"""What the refiner's network sees of one class in one window of an image.

Hand-made filters do the long, edge-aware propagation that a small network learns slowly. It weighs their results.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.filters import blur, corners_to_pixels
from crispflow.ops.kernels import vector_kernel
from crispflow.ops.outlines import outline_length
from crispflow.pipelines.segmentation.refining.domain_transform import DomainTransform, edge_proximity, score_weights
from crispflow.pipelines.segmentation.score_patches import Window

# The first channels are estimates of the class's mask, from -1 to 1. The last are constants that describe its cells.
ESTIMATES, STATISTICS, CHANNELS = 7, 3, 15
LARGEST_STRIDE = 32
_LARGEST_LOGIT = 7.0
_SHARE_ROUNDS = 5
# The colour model is fitted on a grid of so many pixels.
_REGRESSION_STEP = 4


@dataclass(frozen=True)
class CellAxis:
    """How the coarse cells along one axis meet a window's n pixels, which may overhang the image.

    Attributes:
        cells: the m cells that the window touches.
        bilinear: ``(n, m)`` float32, enlarges cells to pixels.
        spread: the same, leaving out the cells that are not wholly in the window.
        average: ``(m, n)`` float32, each cell's mean of its pixels.
    """

    cells: slice
    bilinear: np.ndarray
    spread: np.ndarray
    average: np.ndarray

    @classmethod
    def of(cls, span: slice, side: int, count: int) -> "CellAxis":
        """For ``count`` cells that span ``side`` pixels."""
        stride, positions = side / count, np.arange(span.start, span.stop, dtype=np.float32)
        centres = ((positions + 0.5) / stride - 0.5).clip(0, count - 1)
        cells = slice(math.floor(centres[0]), math.ceil(centres[-1]) + 1)
        numbers = np.arange(cells.start, cells.stop, dtype=np.float32)
        bilinear = (1 - np.abs(centres[:, None] - numbers)).clip(0)
        starts = numbers[:, None] * stride
        average = (np.minimum(positions + 1, starts + stride) - np.maximum(positions, starts)).clip(0) / stride
        is_whole = average.sum(axis=1) > 0.999
        return cls(cells, bilinear, bilinear * is_whole, average)

    @property
    def projection(self) -> np.ndarray:
        """``(n, n)``: averages pixels over the cells, and enlarges the result."""
        return _banded_product(self.spread, self.average)


@dataclass(frozen=True)
class RefinerInput:
    """The network's float32 arguments for a window of ``(H, W)`` pixels.

    Attributes:
        channels: ``(H, W, 15)``.
        shares: ``(H, W)``, the enlarged cells. ``rows @ mask @ columns.T`` is this if each cell keeps its share.
        rows: ``(H, H)``.
        columns: ``(W, W)``.
    """

    channels: np.ndarray
    shares: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


def refiner_input(
    image: np.ndarray, strength: np.ndarray, plane: np.ndarray, window: Window, largest_stride: float = LARGEST_STRIDE
) -> RefinerInput:
    """From an image, its edges on the common scale and one class's ``(h, w)`` probabilities, which span it.

    The network is told of no stride above ``largest_stride``.
    """
    rows, columns = (CellAxis.of(*axis) for axis in zip(window, strength.shape, plane.shape, strict=True))
    stride = math.sqrt(strength.size / plane.size)
    pixels, edges = cut_window(image, window), cut_window(strength, window)
    # Filters would take exact zeros down to denormal numbers, which are slow.
    cells = plane[rows.cells, columns.cells].clip(1e-6, None).astype(np.float32)
    enlarged = _enlarged(rows.bilinear, cells, columns.bilinear)
    shares = _enlarged(rows.spread, cells, columns.spread)
    floor = math.exp(-_LARGEST_LOGIT)
    logits = _enlarged(rows.bilinear, np.log((cells + floor) / (1 - cells + floor)), columns.bilinear)

    def shares_of(mask: np.ndarray) -> np.ndarray:
        averages = _banded_product(columns.average, cv2.transpose(_banded_product(rows.average, mask))).T
        return _enlarged(rows.spread, averages, columns.spread)

    transform, proximity, colours = DomainTransform(pixels, edges), edge_proximity(edges), pixels / np.float32(255)
    wide, wide_weights = transform.filter(40, 15, 1, 3), score_weights(proximity, 50)
    wide_total = wide(wide_weights)
    propagated = wide(enlarged * wide_weights) / wide_total
    inside, outside = propagated * propagated * propagated, np.square(1 - propagated) * (1 - propagated)
    probabilities = [
        enlarged,
        _weighted(transform.filter(10, 12, 3, 2), enlarged, score_weights(proximity, 15)),
        propagated,
        wide((inside / (inside + outside)).clip(1e-6) * wide_weights) / wide_total,
        _keeping_shares(transform.filter(max(1.5, stride / 3), 8, 4, 2), enlarged, shares, shares_of),
        _from_colour(colours, enlarged, stride),
    ]
    channels = [
        *(2 * each - 1 for each in probabilities),
        logits / _LARGEST_LOGIT,
        4 * (shares - shares_of(enlarged)),
        2 * corners_to_pixels(edges),
        *cv2.split(local_contrast(colours)),
        *(np.full_like(enlarged, statistic) for statistic in _statistics(cells, min(stride, largest_stride))),
    ]
    return RefinerInput(cv2.merge(channels), shares, rows.projection, columns.projection)


def cut_window(array: np.ndarray, window: Window) -> np.ndarray:
    """A contiguous copy of the window, with the array's last row and column repeated where it overhangs."""
    part = array[window]
    below, right = (span.stop - span.start - length for span, length in zip(window, part.shape, strict=False))
    return cv2.copyMakeBorder(part, 0, below, 0, right, cv2.BORDER_REPLICATE)


def _enlarged(rows: np.ndarray, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``rows @ cells @ columns.T``."""
    return _banded_product(rows, cv2.transpose(_banded_product(columns, np.ascontiguousarray(cells.T))))


@vector_kernel
def _banded_product(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """``matrix @ values`` for a matrix of mostly zeros. BLAS's threads would spin on, and slow the network's."""
    out = np.zeros((len(matrix), values.shape[1]), np.float32)
    for row in range(len(matrix)):
        for inner in range(len(values)):
            weight = matrix[row, inner]
            if weight != 0:
                for column in range(values.shape[1]):
                    out[row, column] += weight * values[inner, column]
    return out


def _statistics(cells: np.ndarray, stride: float) -> tuple[float, float, float]:
    """The stride, how many cells wide the outlines are, and the share of cells that are certain; all about -1 to 1.

    Exact shares have narrow outlines and are certain elsewhere. A weak network's scores are neither.
    """
    doubt = cells * (1 - cells).clip(0)
    width = doubt.sum() / (outline_length(cells) + 0.1)
    return math.log2(stride / 6) / 2, math.log(min(width, 2) / 0.25 + 0.2), 2 * np.mean(doubt < 3e-4) - 1


def _weighted(smooth: Callable[[np.ndarray], np.ndarray], values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return smooth(values * weights) / smooth(weights)


def _keeping_shares(
    smooth: Callable[[np.ndarray], np.ndarray],
    enlarged: np.ndarray,
    shares: np.ndarray,
    shares_of: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Spread within edges, sharpen, and rescale so that each cell keeps its share of the class; several times."""
    floor = np.float32(1e-3)
    wanted_odds, mask = (shares + floor) / (1 - shares + floor), enlarged
    for _ in range(_SHARE_ROUNDS):
        mask = smooth(mask).clip(1e-4, 1 - 1e-4)
        odds = mask / (1 - mask)
        odds *= np.sqrt(odds)
        current = shares_of(odds / (1 + odds))
        odds *= wanted_odds * (1 - current + floor) / (current + floor)
        mask = odds / (1 + odds)
    return mask


def _from_colour(colours: np.ndarray, enlarged: np.ndarray, stride: float) -> np.ndarray:
    """Guided upsampling (He and Sun 2015): a local linear model from equally blurred colours, applied to sharp ones."""
    size = tuple(max(1, side // _REGRESSION_STEP) for side in enlarged.shape[::-1])
    sigma = max(stride / _REGRESSION_STEP, 1)
    guide = blur(cv2.resize(colours, size, interpolation=cv2.INTER_AREA), stride / _REGRESSION_STEP / 2)
    guide = np.moveaxis(guide, 2, 0).copy()
    target = cv2.resize(enlarged, size, interpolation=cv2.INTER_AREA)
    means, target_mean = [blur(plane, sigma) for plane in guide], blur(target, sigma)
    covariance = np.empty((*target.shape, 3, 3), np.float32)
    for i, j in zip(*np.triu_indices(3), strict=True):
        covariance[..., i, j] = covariance[..., j, i] = blur(guide[i] * guide[j], sigma) - means[i] * means[j]
    cross = cv2.merge([blur(guide[i] * target, sigma) - means[i] * target_mean for i in range(3)])
    slopes = np.linalg.solve(covariance + 1e-4 * np.eye(3, dtype=np.float32), cross[..., None])[..., 0]
    offset = target_mean - (slopes * cv2.merge(means)).sum(axis=2)
    slopes, offset = (cv2.resize(part, enlarged.shape[::-1]) for part in (slopes, offset))
    return (cv2.transform(slopes * colours, np.ones((1, 3))) + offset).clip(-0.25, 1.25)


def local_contrast(colours: np.ndarray) -> np.ndarray:
    """Colours over their local spread, so that a dark or hazy picture looks like any other."""
    detail = colours - cv2.blur(colours, (25, 25))
    variance = cv2.blur(cv2.transform(detail * detail, np.full((1, 3), 1 / 3)), (25, 25))
    return detail * cv2.merge([0.7 / np.sqrt(variance.clip(0) + 3e-4)] * 3)
