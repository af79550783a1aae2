"""Snapping contours to the maxima of an image's gradient."""

import math

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.kernels import inline_kernel, kernel, parallel_range
from crispflow.ops.polylines import rejoin, smooth_along, unit_normals

# Offsets tried on each side of a line. A wider reach is searched in longer steps.
_MAX_OFFSETS = 8
# A point scores 1 on the strongest gradient in reach. These are the penalties for the farthest offset, and for an
# offset one step from its neighbour's.
_OFFSET_PENALTY, _BENDING_PENALTY = 0.5, 0.15
# The noise floor, in grey levels from one offset to the next.
_NOISE = 1.5
# A sharp edge is at least this high, with white at 1, and its gradient has at most this deviation in pixels.
_MIN_STEP, _MAX_SIGMA = 0.02, 2.2


def colour_gradient(image: np.ndarray, sigma: float) -> np.ndarray:
    """``(H, W)`` float32 gradient magnitude of a uint8 RGB image at each pixel's lower-right corner.

    It is the root mean square over the channels after a blur of ``sigma`` px, scaled so that a sharp step from
    black to white gives about 1.
    """
    squares = np.zeros(image.shape[:2], np.float32)
    difference, mean = np.array([[-1, 1], [0.5, 0.5]], np.float32)
    for channel in cv2.split(image):
        smooth = blur(channel.astype(np.float32), sigma)
        for taps in ((difference, mean), (mean, difference)):
            part = cv2.sepFilter2D(smooth, -1, *taps, anchor=(0, 0), borderType=cv2.BORDER_REPLICATE)
            cv2.accumulateSquare(part, squares)
    squares *= np.float32(2 * math.pi * (sigma**2 + 1 / 6) / 255**2 / 3)
    return np.sqrt(squares, out=squares)


def snap_to_steps(points: np.ndarray, starts: np.ndarray, image: np.ndarray, reach: float) -> np.ndarray:
    """Snap polylines along their normals, by up to ``reach`` px, to the intensity steps of a uint8 RGB image.

    Each line takes the offsets that best balance the image's derivative across it against their size and their
    changes, by dynamic programming (Amini et al. 1990). Where the image has no step, the line stays.
    """
    normals = unit_normals(points, starts, 3)
    spacing = max(1.0, reach / _MAX_OFFSETS)
    smooth = blur(image, max(0.8, reach / 6))
    offsets = np.empty(len(points), np.float32)
    arguments = points, normals, starts, smooth, math.ceil(reach / spacing), spacing, offsets
    parallel_range(_best_offsets, len(starts) - 1, *arguments)
    return rejoin(points + smooth_along(offsets[:, None], points, starts, 2) * normals, points, starts)


def snap_to_gradient(points: np.ndarray, starts: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Snap polylines to the sub-pixel maximum of a uint8 RGB image's gradient, wherever that is sharp.

    The maximum is that of a Gaussian through three pixels along the axis nearest the normal (after Devernay 1995).
    """
    # The two sides of a thin stroke are equally near, and a line must not jump between them.
    near = snap_to_steps(points, starts, image, 2)
    crest, is_sharp = _sharp_maxima(near, unit_normals(points, starts, 3), colour_gradient(image, 1.0))
    shifts = np.where(is_sharp[:, None], crest - points, np.float32(0))
    # The other points follow their neighbours, so that a line has no kink where its edge softens.
    moved = np.where(is_sharp[:, None], crest, points + smooth_along(shifts, points, starts, 3))
    return rejoin(moved, points, starts)


@inline_kernel
def _sample(image: np.ndarray, x: float, y: float, colour: np.ndarray) -> None:
    height, width, _ = image.shape
    x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
    left, top = int(x), int(y)
    right, bottom, dx, dy = min(left + 1, width - 1), min(top + 1, height - 1), x - left, y - top
    for channel in range(3):
        upper = image[top, left, channel] * (1 - dx) + image[top, right, channel] * dx
        lower = image[bottom, left, channel] * (1 - dx) + image[bottom, right, channel] * dx
        colour[channel] = upper * (1 - dy) + lower * dy


@kernel
def _best_offsets(
    first_line: int,
    last_line: int,
    points: np.ndarray,
    normals: np.ndarray,
    starts: np.ndarray,
    image: np.ndarray,
    radius: int,
    spacing: float,
    offsets: np.ndarray,
) -> None:
    states = 2 * radius + 1
    colours = np.empty((states + 1, 3), np.float32)
    for line in range(first_line, last_line):
        start, length = starts[line], starts[line + 1] - starts[line]
        steps, totals = np.empty((length, states), np.float32), np.empty((length, states), np.float32)
        previous = np.zeros((length, states), np.int8)
        for index in range(length):
            (x, y), (normal_x, normal_y) = points[start + index], normals[start + index]
            for sample in range(states + 1):
                offset = (sample - radius - 0.5) * spacing
                _sample(image, x + offset * normal_x, y + offset * normal_y, colours[sample])
            for state in range(states):
                squares = 0.0
                for channel in range(3):
                    squares += (colours[state + 1, channel] - colours[state, channel]) ** 2
                steps[index, state] = math.sqrt(squares / 3)
            highest = steps[index].max() + _NOISE
            for state in range(states):
                best = 0.0 if index == 0 else -np.inf
                for before in range(max(0, state - 2), min(states, state + 3) if index else 0):
                    total = totals[index - 1, before] - _BENDING_PENALTY * (state - before) ** 2
                    if total > best:
                        best, previous[index, state] = total, before
                totals[index, state] = (
                    best + steps[index, state] / highest - _OFFSET_PENALTY * ((state - radius) / radius) ** 2
                )
        state = totals[length - 1].argmax()
        for index in range(length - 1, -1, -1):
            shift = 0.0
            if 0 < state < states - 1:
                less, own, more = steps[index, state - 1], steps[index, state], steps[index, state + 1]
                if 2 * own > less + more and own > _NOISE / 2:
                    shift = min(max((more - less) / (2 * (2 * own - less - more)), -1.0), 1.0)
            offsets[start + index] = (state - radius + shift) * spacing
            state = previous[index, state]


@kernel
def _sharp_maxima(points: np.ndarray, normals: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the gradient's sub-pixel maximum within a pixel and a half, and whether it is sharp."""
    height, width = gradient.shape
    crests, is_sharp = points.copy(), np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        dx = int(abs(normals[index, 0]) >= abs(normals[index, 1]))
        dy = 1 - dx
        column, row = math.floor(points[index, 0]), math.floor(points[index, 1])
        if not (2 * dx <= column < width - 2 * dx and 2 * dy <= row < height - 2 * dy):
            continue
        uphill = 1 if gradient[row + dy, column + dx] > gradient[row - dy, column - dx] else -1
        if gradient[row + uphill * dy, column + uphill * dx] > gradient[row, column]:
            row, column = row + uphill * dy, column + uphill * dx
        less, own, more = gradient[row - dy, column - dx], gradient[row, column], gradient[row + dy, column + dx]
        if own < max(less, more, _MIN_STEP):
            continue
        fall_before, fall_after = math.log(own / max(less, 1e-6)), math.log(own / max(more, 1e-6))
        across = max(abs(normals[index, 0]), abs(normals[index, 1]))
        if (fall_before + fall_after) * _MAX_SIGMA**2 > across**2:
            shift = (fall_before - fall_after) / (2 * (fall_before + fall_after))
            crest_x, crest_y = column + 0.5 + shift * dx, row + 0.5 + shift * dy
            # Only the part across the line is taken, which keeps the points in their order along it.
            offset = (crest_x - points[index, 0]) * normals[index, 0] + (crest_y - points[index, 1]) * normals[index, 1]
            crests[index, 0] += offset * normals[index, 0]
            crests[index, 1] += offset * normals[index, 1]
            is_sharp[index] = True
    return crests, is_sharp
