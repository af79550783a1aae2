"""Frozen networks' features at the nodes of a frame."""

from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array

from crispflow.pipelines.flow.recover.unexplained import STEP

if TYPE_CHECKING:
    from crispflow.backbones.devices import Placement

# Features are rounded to so many parts. Their products are then exact in float32, in whatever order BLAS adds them.
LEVELS = 256
ENCODER = "ced-open"
_TOKEN_STRIDE = 17


class _Grid(NamedTuple):
    """``(h, w, C)`` float32 features. The frame's ``(x + 0.5, y + 0.5) * scale + offset`` counts in its cells."""

    cells: np.ndarray
    scale: np.ndarray
    offset: float


class NodeFeatures:
    """A frame's features by the encoder of ``ced-open``, and perhaps by DINOv2, after it is resized by ``zoom``."""

    def __init__(self, frame: np.ndarray, zoom: float, dinov2: bool, placement: "Placement") -> None:
        from crispflow.backbones.bundled_encoder import STRIDES, encoder_features
        from crispflow.backbones.dinov2 import LAYER_CHANNELS, Dinov2Tokens

        sides = np.array(frame.shape[1::-1])
        image = cv2.resize(frame, np.rint(sides * zoom).clip(1).astype(int).tolist(), interpolation=cv2.INTER_AREA)
        stages = zip(encoder_features(ENCODER, image, placement), STRIDES, strict=True)
        self._grids = [_Grid(_centred(own), image.shape[1::-1] / sides / step, -0.5 / step) for own, step in stages]
        if dinov2:
            tokens = Dinov2Tokens(placement, _TOKEN_STRIDE).of_image(image)[..., 2 * LAYER_CHANNELS :]
            self._grids += [_Grid(_centred(own), tokens.shape[1::-1] / sides, -0.5) for own in np.split(tokens, 2, 2)]

    def at(self, nodes: np.ndarray) -> np.ndarray:
        """``(N, C)`` float32 whole numbers, each row of length about `LEVELS`, at ``(N, 2)`` ``(x, y)`` in nodes."""
        parts = [_sampled(grid, (nodes + 0.5) * STEP * scale + offset) for grid, scale, offset in self._grids]
        length = np.float32(LEVELS / len(parts) ** 0.5)
        return np.rint(np.hstack([part * (length / _lengths(part)) for part in parts]))


def _centred(grid: np.ndarray) -> np.ndarray:
    """What all cells share would make everything alike."""
    grid = grid.astype(np.float32)
    return grid - grid.mean(axis=(0, 1))


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nc,nc->n", rows, rows)).clip(1e-6)[:, None]


def _sampled(grid: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Bilinearly, with the border repeated."""
    height, width = grid.shape[:2]
    x, y = places.clip(0, (width - 1, height - 1)).T
    left, top = x.astype(np.int64), y.astype(np.int64)
    right, bottom, across, down = np.minimum(left + 1, width - 1), np.minimum(top + 1, height - 1), x - left, y - top
    cells = np.column_stack([top * width + left, top * width + right, bottom * width + left, bottom * width + right])
    weights = np.column_stack([(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across])
    starts = np.arange(0, cells.size + 1, 4)
    mixing = csr_array((weights.astype(np.float32).ravel(), cells.ravel(), starts), (len(places), height * width))
    return mixing @ grid.reshape(height * width, -1)
