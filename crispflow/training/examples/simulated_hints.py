"""Clicks and boxes as a user would give them."""

import cv2
import numpy as np

from crispflow.ops.outlines import distance_to


def next_click(
    truth: np.ndarray, found: np.ndarray, known: np.ndarray, rng: np.random.Generator | None = None
) -> tuple[int, int, int] | None:
    """``x, y, is_on`` in the largest connected error of an ``(H, W)`` bool mask, or None if it has none.

    The click is at the error's innermost point (Xu et al. 2016). With ``rng``, it is at times anywhere well inside.
    """
    largest, best = 0, None
    for is_on in (1, 0):
        wrong = (truth & ~found if is_on else found & ~truth) & known
        _, labels, stats, _ = cv2.connectedComponentsWithStats(wrong.view(np.uint8))
        if len(stats) > 1 and stats[1:, cv2.CC_STAT_AREA].max() > largest:
            label = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
            left, top, width, height, largest = stats[label]
            best = labels[top : top + height, left : left + width] == label, left, top, is_on
    if best is None:
        return None
    region, left, top, is_on = best
    depth = distance_to(~np.pad(region, 1))[1:-1, 1:-1]
    is_careless = rng is not None and rng.random() < 0.35
    place = rng.choice(np.flatnonzero(depth >= 0.45 * depth.max())) if rng and is_careless else depth.argmax()
    y, x = np.unravel_index(place, depth.shape)
    return int(left + x), int(top + y), is_on


def box_round(truth: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    """``x0, y0, x1, y1`` of a mask: tight, or with ``rng`` at times as loose as a hand's or a detector's."""
    left, top, width, height = cv2.boundingRect(truth.view(np.uint8))
    box = np.array([left, top, left + width, top + height], float)
    if rng is None or rng.random() < 0.55:
        return box
    slack = rng.normal(0.5, 1, 4).clip(-1.5, 3) * rng.uniform(0, 0.06)
    return box + slack * (-width, -height, width, height)
