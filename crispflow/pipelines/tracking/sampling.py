"""Reading an image between its pixels."""

import cv2
import numpy as np

# OpenCV's remap takes maps with sides below 32,767, and up to four channels.
_ROW, _CHANNELS = 4096, 4


def sample(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """An ``(H, W, C)`` float32 image at ``(..., 2)`` ``(x, y)`` positions, bilinearly; the border is repeated."""
    height, width, channels = image.shape
    flat = positions.reshape(-1, 2).clip(0, (width - 1, height - 1)).astype(np.float32)
    rows = np.pad(flat, ((0, _ROW - len(flat) % _ROW), (0, 0))).reshape(-1, _ROW, 2)
    parts = [
        cv2.remap(image[..., start : start + _CHANNELS], rows, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for start in range(0, channels, _CHANNELS)
    ]
    return np.dstack(parts).reshape(-1, channels)[: len(flat)].reshape(*positions.shape[:-1], channels)


def is_inside(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Whether each of ``(..., 2)`` ``(x, y)`` positions lies on a pixel of an image of this shape."""
    x, y = positions[..., 0], positions[..., 1]
    return (x >= -0.5) & (y >= -0.5) & (x < shape[1] - 0.5) & (y < shape[0] - 0.5)
