"""Label images at a larger size, with outlines that follow its edges."""

import math
from itertools import product

import cv2
import numpy as np

from crispflow.ops.filters import blur, corners_to_pixels
from crispflow.ops.kernels import inline_kernel, kernel, parallel_map
from crispflow.types.labels import number_labels

# The watershed's relief has 256 levels: this many for the edges, the rest for closeness to the coarse outline.
_EDGE_LEVELS = 190
_UNKNOWN, _FRAME = -1, -2
# Flooding accesses memory at random, so it runs in tiles that fit the CPU's cache.
_TILE = 256


def enlarge_labels(labels: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Upsample ``(h, w)`` integer labels to the size of an ``(H, W)`` edge map, along its edges. No label is lost.

    A band of one small pixel on each side of every outline is flooded again from both sides (Meyer's watershed).
    The sides meet on the map's lines, and where it has none, on the smoothed small outline.
    """
    values, indices = number_labels(labels)
    size, square = strength.shape[::-1], np.ones((3, 3), np.uint8)
    plain = indices.astype(np.float64)
    is_inner = cv2.dilate(plain, square) == cv2.erode(plain, square)
    seeds = cv2.resize(np.where(is_inner, indices, np.int32(_UNKNOWN)), size, interpolation=cv2.INTER_NEAREST_EXACT)
    # Parts that are too thin to have an inside are flooded from their pixels' centres.
    rows, columns = np.nonzero(cv2.dilate(is_inner.view(np.uint8), square) == 0)
    down, across = np.divide(strength.shape, labels.shape)
    seeds[((rows + 0.5) * down).astype(int), ((columns + 0.5) * across).astype(int)] = indices[rows, columns]

    nearness = cv2.resize(_nearness(plain), size, interpolation=cv2.INTER_LINEAR)
    enlarged, margin = np.empty(strength.shape, labels.dtype), math.ceil(3 * max(down, across))

    def flood_tile(corner: tuple[int, ...]) -> None:
        top, left = corner
        above, before = min(top, margin), min(left, margin)
        window = np.s_[top - above : top + _TILE + margin, left - before : left + _TILE + margin]
        lines = corners_to_pixels(cv2.convertScaleAbs(np.sqrt(strength[window]), alpha=_EDGE_LEVELS))
        framed = np.pad(seeds[window], 1, constant_values=_FRAME)
        _flood(framed.ravel(), np.pad(cv2.add(lines, nearness[window]), 1).ravel(), framed.shape[1])
        flooded = framed[1:-1, 1:-1][above : above + _TILE, before : before + _TILE]
        enlarged[top : top + _TILE, left : left + _TILE] = values.take(flooded)

    parallel_map(flood_tile, product(*(range(0, side, _TILE) for side in strength.shape)))
    return enlarged


def _nearness(labels: np.ndarray) -> np.ndarray:
    """uint8 at twice the size, so that it can peak between two pixels: highest on the smoothed outlines."""
    doubled = cv2.resize(labels, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    is_outline = cv2.morphologyEx(doubled, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
    return cv2.convertScaleAbs(blur(is_outline.astype(np.float32), 1.2), alpha=255 - _EDGE_LEVELS)


@kernel
def _flood(labels: np.ndarray, relief: np.ndarray, width: int) -> None:
    """Label the unknown pixels of flat, framed images in order of height. Each height has a queue, as a linked list."""
    following = np.empty(len(labels), np.int32)
    heads, tails = np.full(256, -1, np.int32), np.full(256, -1, np.int32)
    steps = (-1, 1, -width, width)
    for pixel in range(width, len(labels) - width):
        if labels[pixel] >= 0:
            lowest = min(labels[pixel - 1], labels[pixel + 1], labels[pixel - width], labels[pixel + width])
            if lowest < 0:
                _enqueue(heads, tails, following, relief[pixel], pixel)
    for level in range(256):
        while heads[level] >= 0:
            pixel = heads[level]
            heads[level] = following[pixel]
            for step in steps:
                if labels[pixel + step] == _UNKNOWN:
                    labels[pixel + step] = labels[pixel]
                    _enqueue(heads, tails, following, max(relief[pixel + step], level), pixel + step)


@inline_kernel
def _enqueue(heads: np.ndarray, tails: np.ndarray, following: np.ndarray, level: int, pixel: int) -> None:
    if heads[level] < 0:
        heads[level] = pixel
    else:
        following[tails[level]] = pixel
    tails[level], following[pixel] = pixel, -1
