"""Local variation of a flow: its range, which shows motion boundaries, and its gradient within surfaces."""

import cv2
import numpy as np

# A flow gradient above this, in pixels per pixel, is a discontinuity.
_JUMP = 0.4


def flow_range(flow: np.ndarray, window: int) -> np.ndarray:
    """The morphological gradient of a flow: ``(H, W, 2)`` float32, the maximum less the minimum over ``window`` px."""
    return cv2.morphologyEx(flow, cv2.MORPH_GRADIENT, np.ones((window, window), np.uint8))


def flow_gradient(flow: np.ndarray, step: int, window: int) -> np.ndarray:
    """``(h, w, 4)`` float32 ``du/dx, dv/dx, du/dy, dv/dy`` of an ``(h, w, 2)`` flow sampled every ``step`` px.

    It is a robust mean over a square of ``window`` samples, which ignores discontinuities.
    """
    parts = []
    for along_x in (1, 0):
        change = cv2.Sobel(flow, -1, along_x, 1 - along_x, ksize=1, scale=0.5 / step, borderType=cv2.BORDER_REPLICATE)
        squared_change = (change[..., 0] ** 2 + change[..., 1] ** 2) / np.float32(_JUMP**2)
        weight = 1 / (1 + squared_change**2) ** 2
        sums = cv2.blur(np.dstack([change[..., 0] * weight, change[..., 1] * weight, weight]), (window, window))
        parts += [sums[..., axis] / (sums[..., 2] + np.float32(0.01)) for axis in range(2)]
    return np.dstack(parts)
