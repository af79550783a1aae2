"""From label images to boundaries."""

import numpy as np

from crispflow.ops.thinning import thin


def label_boundaries(labels: np.ndarray) -> np.ndarray:
    """Thin boundaries of an ``(H, W)`` label image by the BSDS rule; returns ``(H, W)`` bool.

    A pixel is marked where its right, lower or lower-right neighbour has another label, so a mark at
    ``(x, y)`` speaks of the corner at ``(x + 0.5, y + 0.5)``.
    """
    padded = np.pad(labels, ((0, 1), (0, 1)), mode="edge")
    return thin((labels != padded[:-1, 1:]) | (labels != padded[1:, :-1]) | (labels != padded[1:, 1:]))
