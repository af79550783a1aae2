"""The epipolar geometry of a rigid scene (Hartley and Zisserman 2003)."""

import cv2
import numpy as np

_SAMPLES = 600


def fundamental_matrix(source: np.ndarray, flow: np.ndarray, quality: np.ndarray) -> np.ndarray | None:
    """Estimate the ``(3, 3)`` fundamental matrix by RANSAC on the better half of ``(N, 2)`` matches, or None."""
    chosen = np.flatnonzero(quality >= np.median(quality))
    chosen = chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), _SAMPLES)).astype(int)]
    if len(chosen) < 20:
        return None
    first = source[chosen].astype(np.float64)
    try:
        matrix, _ = cv2.findFundamentalMat(first, first + flow[chosen], cv2.USAC_DEFAULT, 0.5, 0.999, 200)
    # OpenCV asserts when every sample is degenerate, as under a plain shift.
    except cv2.error:
        return None
    return matrix if matrix is not None and matrix.shape == (3, 3) else None


def epipolar_distances(matrix: np.ndarray | None, source: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """``(N,)`` pixels from each flow's end to its epipolar line; zeros with no matrix."""
    if matrix is None:
        return np.zeros(len(source))
    lines = cv2.transform(source[None].astype(np.float64), matrix)[0]
    products = (lines[:, :2] * (source + flow)).sum(axis=1) + lines[:, 2]
    return np.abs(products) / np.maximum(np.hypot(lines[:, 0], lines[:, 1]), 1e-12)
