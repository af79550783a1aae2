"""Occlusion from one flow, and the confidence of a flow."""

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.motion import splat
from crispflow.ops.outlines import distance_to
from crispflow.ops.warping import stays_inside, targets, warp
from crispflow.pipelines.flow.flow_gradient import flow_range
from crispflow.pipelines.flow.interpolate.geodesics import pixels_of
from crispflow.types import Matches

# Each halves confidence: a mean colour difference in grey levels, a distance to a match, and a jump in the flow nearby.
_RESIDUAL, _FAR, _JUMP = 12.0, 12.0, 2.0
# Pixels that end on one spot with flows this many pixels apart lie on different surfaces.
_OTHER_SURFACE = 1.5
_COVERAGE_CELLS = 16


def residual(first: np.ndarray, second: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32 grey levels: the photometric error of the warped second frame, averaged around each pixel."""
    return blur(cv2.absdiff(first, warp(second, flow)).mean(axis=2, dtype=np.float32), 1.5)


def collision_occlusion(flow: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool: pixels that leave the frame, or whose end one of another surface reaches with less error."""
    inside, vectors = stays_inside(flow), flow.reshape(-1, 2)
    ends = np.ravel_multi_index(pixels_of(targets(flow).reshape(-1, 2), flow.shape), flow.shape[:2])
    # The lowest residual wins, and its pixel's index rides along in the low bits.
    claims = np.where(inside, residuals * 16, 2**16).astype(np.int64).ravel() << 32 | np.arange(len(ends))
    winners = np.full(len(ends), np.iinfo(np.int64).max)
    np.minimum.at(winners, ends, claims)
    beaten = np.hypot(*(vectors - vectors[winners[ends] & 0xFFFFFFFF]).T) > _OTHER_SURFACE
    return ~inside | cv2.medianBlur(beaten.reshape(inside.shape).view(np.uint8), 3).view(bool)


def uncovered(flow: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool: the pixels of the second frame on which less than half a pixel of the first ends."""
    return splat(np.zeros(flow.shape[:2], np.float32), flow)[1] < 0.5


def confidence(flow: np.ndarray, residuals: np.ndarray, kept: Matches, occluded: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32 in [0, 1]. It ranks pixels, and is no probability."""
    if len(kept) == 0:
        return np.zeros(residuals.shape, np.float32)
    matched, scores = np.zeros((2, *residuals.shape), np.float32)
    places = pixels_of(kept.source, residuals.shape)
    matched[places], scores[places] = 1, 1 if kept.scores is None else kept.scores**2
    # The mean over the matches nearby, and a quarter where there are none.
    support = (blur(scores, 4) + 0.001) / (blur(matched, 4) + 0.004)
    ranges = flow_range(flow, 5)
    jumps = blur(np.hypot(ranges[..., 0], ranges[..., 1]), 2)
    distances = distance_to(matched > 0)
    penalty = (1 + (residuals / _RESIDUAL) ** 2) * (1 + (distances / _FAR) ** 2) * (1 + jumps / _JUMP)
    return (np.where(occluded, 0.25, 1) * support / penalty).astype(np.float32)


def coverage(matches: Matches, shape: tuple[int, ...]) -> float:
    """The share of the frame that has matches, on a coarse grid."""
    side = max(8, max(shape[:2]) // (2 * _COVERAGE_CELLS))
    cells = np.zeros((-(-shape[0] // side), -(-shape[1] // side)), bool)
    rows, columns = pixels_of(matches.source, shape)
    cells[rows // side, columns // side] = True
    return float(cells.mean())
