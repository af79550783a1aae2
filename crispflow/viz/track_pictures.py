"""Tracked objects and points drawn on their frame."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from crispflow.io.labels import VOC_PALETTE
from crispflow.ops.outlines import label_bands

# OpenCV draws between pixels if coordinates are shifted by so many bits.
_SHIFT = 4


def objects_picture(frame: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An ``(H, W, 3)`` uint8 frame with its objects tinted in DAVIS's colours, and outlined in white."""
    tinted = cv2.addWeighted(frame, 0.5, VOC_PALETTE[(labels.astype(np.int64) - 1) % 255 + 1], 0.5, 0)
    is_object = labels != 0
    picture = np.where(is_object[..., None], tinted, frame)
    picture[label_bands(labels, max(1, max(frame.shape) // 1000)) & is_object] = 255
    return picture


def tracks_picture(frame: np.ndarray, history: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """An ``(H, W, 3)`` uint8 frame with a dot for each visible point, a ring for each hidden one, and their trails.

    ``history`` has the ``(N, 2)`` positions and the ``(N,)`` visibility in the last few frames, this one last.
    """
    picture, width = frame.copy(), max(1, round(max(frame.shape) / 1000))
    # Steps of the golden ratio keep the hues of neighbouring numbers apart.
    hues = (np.arange(len(history[-1][0])) * 0.618 % 1 * 180).astype(np.uint8)
    full = np.full_like(hues, 255)
    colours = cv2.cvtColor(np.dstack([hues, full, full]), cv2.COLOR_HSV2RGB)[0].tolist()
    drawn = [(np.rint(at.clip(-1e5, 1e5) * 2**_SHIFT).astype(int).tolist(), visible) for at, visible in history]
    for (starts, was_visible), (ends, is_visible) in pairwise(drawn):
        for point in np.flatnonzero(was_visible & is_visible):
            cv2.line(picture, starts[point], ends[point], colours[point], width, cv2.LINE_AA, _SHIFT)
    for centre, is_visible, colour in zip(*drawn[-1], colours, strict=True):
        thickness = cv2.FILLED if is_visible else width
        cv2.circle(picture, centre, 3 * width * 2**_SHIFT, colour, thickness, cv2.LINE_AA, _SHIFT)
    return picture
