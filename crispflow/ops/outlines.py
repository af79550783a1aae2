"""From label images to boundaries."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from crispflow.ops.thinning import thin


def label_boundaries(labels: np.ndarray, void: np.ndarray | None = None) -> np.ndarray:
    """Thin boundaries of an ``(H, W)`` label image by the BSDS rule; returns ``(H, W)`` bool.

    A pixel is marked where its right, lower or lower-right neighbour has another label, so a mark at
    ``(x, y)`` belongs to the corner at ``(x + 0.5, y + 0.5)``. Pairs that touch ``void`` give no mark.
    """
    marked = np.zeros(labels.shape, bool)
    for here, there in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1, :], np.s_[1:, :]), (np.s_[:-1, :-1], np.s_[1:, 1:])):
        differ = labels[here] != labels[there]
        marked[here] |= differ if void is None else differ & ~void[here] & ~void[there]
    return thin(marked)


def label_bands(labels: np.ndarray, radius: float, void: np.ndarray | None = None) -> np.ndarray:
    """``(H, W)`` bool: a band on both sides of each boundary, of the pixels with another label within ``radius`` px.

    Labels must be below 2**24. Pairs that touch ``void``, and the frame, give no band.
    """
    values, known = labels.astype(np.float32), True if void is None else ~void
    highest = cv2.dilate(np.where(known, values, -np.inf), disc(radius))
    return (highest > cv2.erode(np.where(known, values, np.inf), disc(radius))) & known


def disc(radius: float) -> np.ndarray:
    """A disc of ``radius`` px as a uint8 structuring element."""
    offsets = np.arange(-int(radius), int(radius) + 1)
    return (np.hypot(*np.meshgrid(offsets, offsets)) <= radius).astype(np.uint8)


def nearest_known(void: np.ndarray) -> tuple[np.ndarray, ...]:
    """Nearest-neighbour fill: an index that gives each ``void`` pixel the value of the nearest one that is not."""
    if void.all() or not void.any():
        return tuple(np.indices(void.shape))
    return tuple(distance_transform_edt(void, return_distances=False, return_indices=True))


def distance_to(marked: np.ndarray) -> np.ndarray:
    """Euclidean distance transform: ``(H, W)`` float32 pixels to the nearest marked one; very large with none."""
    return cv2.distanceTransform((~marked).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def outline_length(plane: np.ndarray) -> float:
    """The total variation of ``(H, W)`` float probabilities: the length of their outlines along the axes, in px."""
    return sum(np.abs(np.diff(plane, axis=axis)).sum() for axis in (0, 1))
