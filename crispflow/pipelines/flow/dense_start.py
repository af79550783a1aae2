"""Initialisation from another method's dense flow."""

import cv2
import numpy as np

from crispflow.pipelines.flow.flow_gradient import flow_range
from crispflow.types import Matches

_STEP, _WINDOW = 4, 5
# A flow that ranges over this many pixels within the window has half the score.
_BLURRED_JUMP = 2.0
# Where the flow ranges over so many pixels in this wider window, motion blur has usually smeared the edges.
_LARGE_JUMP, _WIDE_WINDOW = 40.0, 15


def sampled_matches(flow: np.ndarray) -> Matches:
    """Sample an ``(H, W, 2)`` float32 flow on a grid as matches, with low scores at blurred motion boundaries."""
    grid = np.s_[min(_STEP // 2, len(flow) - 1) :: _STEP, min(_STEP // 2, flow.shape[1] - 1) :: _STEP]
    ranges = flow_range(flow, _WINDOW)[grid].sum(axis=2).ravel()
    rows, columns = (np.arange(side)[span] for side, span in zip(flow.shape, grid, strict=False))
    source = np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)
    scores = 0.95 / (1 + np.minimum(ranges / _BLURRED_JUMP, 100) ** 4)
    return Matches(source, source + flow[grid].reshape(-1, 2), scores)


def near_jumps(flow: np.ndarray) -> np.ndarray:
    """``(H, W, 1)`` bool: the pixels near the motion boundaries of an ``(H, W, 2)`` float32 flow."""
    return _near(flow_range(flow, _WINDOW).sum(axis=2) > _BLURRED_JUMP)


def near_large_jumps(flow: np.ndarray) -> np.ndarray:
    """The same for the boundaries that are too fast for the frames to place better than the flow does."""
    return _near(flow_range(flow, _WIDE_WINDOW).sum(axis=2) >= _LARGE_JUMP)


def _near(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((9, 9), np.uint8))[..., None] > 0
