"""Brightening a picture, since detectors pass over dim objects."""

import cv2
import numpy as np

# Noise is the median step between neighbours, in grey levels. More than this would make edges.
_MOST_GAIN, _MOST_NOISE = 4.0, 8.0
# A gamma lifts this quantile to mid grey, so that a few bright objects do not keep the others dark.
_QUANTILE, _LEAST_GAMMA = 0.9, 0.5
# In grey levels. In a picture that spans fewer, lifted JPEG blocks would pass for objects.
_LEAST_SPAN = 32
_SAMPLED_ROWS = 64


def brightened(image: np.ndarray) -> np.ndarray:
    """An ``(H, W, 3)`` uint8 image with its range stretched and its shadows lifted, as far as its noise allows."""
    rows, low, high = image[:: max(1, len(image) // _SAMPLED_ROWS)], int(image.min()), int(image.max())
    gain = max(1, min(255 / max(high - low, 1), _MOST_GAIN, _MOST_NOISE / max(_noise(rows), 1)))
    shares = ((np.arange(256) - (low if gain > 1 else 0)) * gain / 255).clip(0, 1)
    gamma = np.log(0.5) / np.log(np.clip(shares[int(np.quantile(rows, _QUANTILE))], 0.01, 0.5))
    lifted, stretched = (np.rint(255 * shares**power).astype(np.uint8) for power in (max(gamma, _LEAST_GAMMA), 1))
    return cv2.LUT(image, lifted if high - low >= _LEAST_SPAN and _noise(lifted[rows]) <= _MOST_NOISE else stretched)


def _noise(rows: np.ndarray) -> float:
    return float(np.median(np.abs(np.diff(rows.astype(np.int16), axis=1, prepend=0))))
