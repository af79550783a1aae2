"""Full-size masks that are a few pixels off, as people and other programs leave them."""

from collections.abc import Callable

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.outlines import disc, distance_to
from crispflow.ops.warping import warp
from crispflow.training.rendering.random_fields import log_uniform, smooth_noise


def roughened(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An ``(H, W)`` bool mask with one kind of error, at times with two; or as it is."""
    if rng.random() < _EXACT_SHARE:
        return mask
    rough = mask
    for _ in range(1 + (rng.random() < 0.15)):
        rough = _KINDS[rng.choice(len(_KINDS), p=_SHARES)](rough, rng)
    return rough if rough.any() else mask


def _displaced(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    error, cell = log_uniform(rng, 1.3, 5), log_uniform(rng, 20, 80)
    shifts = error * np.dstack([smooth_noise(mask.shape, cell, rng) for _ in range(2)])
    return blur(warp(mask.astype(np.float32), shifts), rng.uniform(0.3, 3.8)) > 0.5


def _grown_or_shrunk(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    radius = rng.uniform(1, 5)
    brush = disc(radius) if rng.random() < 0.7 else np.ones((2 * int(radius * 0.8 + 0.5) + 1,) * 2, np.uint8)
    return (cv2.dilate if rng.random() < 0.55 else cv2.erode)(mask.view(np.uint8), brush).view(bool)


def _polygon(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """8 to 40 corners on each long outline, at its bends or evenly, and clicked a little beside it."""
    corners, is_even, polygons = round(log_uniform(rng, 8, 40)), rng.random() < 0.4, []
    for ring in cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if is_even:
            points = np.roll(ring, rng.integers(len(ring)), axis=0)[:: int(np.clip(len(ring) / corners, 8, 70))]
        else:
            points = cv2.approxPolyDP(ring, float(np.clip(len(ring) / corners / 9, 1.5, 9)), True)
        polygons.append(np.rint(points + rng.normal(0, rng.uniform(0, 1.2), points.shape)).astype(np.int32))
    return cv2.fillPoly(np.zeros(mask.shape, np.uint8), polygons, 1).view(bool)


def _brushed(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dabs of a round brush, whose centres keep about a radius from the outline."""
    radius = rng.uniform(3, 10)
    depth = distance_to(~mask) - distance_to(mask) + rng.uniform(1, 3) * smooth_noise(mask.shape, 25, rng)
    centres = (depth > radius + rng.normal(-1, 1.5)) & (rng.random(mask.shape) < log_uniform(rng, 0.1, 1))
    return (distance_to(centres) <= radius) | (depth > radius)


def _enlarged(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Made at a low resolution, and enlarged as a staircase or smoothly."""
    stride = log_uniform(rng, 2.5, 12)
    size = [max(1, round(side / stride)) for side in mask.shape[::-1]]
    small = cv2.resize(mask.astype(np.float32), size, interpolation=rng.choice([cv2.INTER_AREA, cv2.INTER_NEAREST]))
    small = blur(small, rng.uniform(0.1, 1)) + rng.uniform(0, 0.15) * rng.standard_normal(small.shape) * (small > 0)
    method = rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC])
    return cv2.resize(small, mask.shape[::-1], interpolation=method) > rng.uniform(0.35, 0.6)


_EXACT_SHARE = 0.14
_KINDS: tuple[Callable[[np.ndarray, np.random.Generator], np.ndarray], ...] = (
    _displaced,
    _grown_or_shrunk,
    _polygon,
    _brushed,
    _enlarged,
)
_SHARES = (0.34, 0.22, 0.25, 0.06, 0.13)
