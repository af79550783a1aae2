"""Smoothing with the border rule that all stages share."""

import cv2
import numpy as np


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur of ``sigma`` px, with the border replicated."""
    return cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)


def corners_to_pixels(strength: np.ndarray) -> np.ndarray:
    """Move an edge map from pixel corners to pixel centres: each pixel takes the mean of its four corners."""
    return cv2.blur(strength, (2, 2), anchor=(1, 1), borderType=cv2.BORDER_REPLICATE)
