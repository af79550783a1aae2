"""Smoothing with the border rule that all stages share."""

import cv2
import numpy as np


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian of ``sigma`` px. The frame's pixels are repeated beyond it."""
    return cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)


def corners_to_pixels(strength: np.ndarray) -> np.ndarray:
    """Edges lie on pixel corners, so each pixel takes the mean of its four."""
    return cv2.blur(strength, (2, 2), anchor=(1, 1), borderType=cv2.BORDER_REPLICATE)
