"""Two repairs of a flow at the outlines of moving things, where a variational energy is stuck or blurs."""

import cv2
import numpy as np

from crispflow.ops.kernels import inline_kernel, parallel_range, vector_kernel
from crispflow.ops.warping import stays_inside

_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.7), (-0.7, 0.7), (0.7, -0.7), (-0.7, -0.7)])


def near_jumps(flow: np.ndarray, radius: int, jump: float) -> np.ndarray:
    """``(H, W)`` bool: within ``radius`` px of a place where the flow changes by ``jump`` px over three pixels."""
    steps = cv2.morphologyEx(flow, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_jump = (np.maximum(steps[..., 0], steps[..., 1]) > jump).view(np.uint8)
    return cv2.dilate(is_jump, np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def borrowed(first: np.ndarray, second: np.ndarray, flow: np.ndarray, reach: int, margin: float) -> np.ndarray:
    """Near a jump, a pixel takes the flow of one up to ``reach`` px away if that fits ``margin`` times as well."""
    offsets = np.rint(np.vstack([_DIRECTIONS * reach, _DIRECTIONS[:4] * reach / 3])).astype(np.int64)
    result, chosen = flow.copy(), near_jumps(flow, reach, 1.0) & stays_inside(flow)
    parallel_range(_borrow, len(flow), first, second, flow, chosen, offsets, np.float32(margin), result)
    return result


def weighted_median(first: np.ndarray, flow: np.ndarray, trust: np.ndarray, radius: int, colour: float) -> np.ndarray:
    """Near a jump, the median of the trusted flows of like colour (Sun, Roth and Black, CVPR 2010).

    ``trust`` is ``(H, W)`` float32, and a mean difference of ``colour`` grey levels weighs 1/e.
    """
    result, likeness = flow.copy(), np.exp(-np.arange(766, dtype=np.float32) / (3 * colour))
    parallel_range(_medians, len(flow), first, flow, trust, near_jumps(flow, 3, 0.4), radius, likeness, result)
    return result


@inline_kernel
def _unlike(image: np.ndarray, x: int, y: int, other_x: int, other_y: int) -> int:
    total = 0
    for channel in range(3):
        total += abs(np.int32(image[y, x, channel]) - np.int32(image[other_y, other_x, channel]))
    return total


@inline_kernel
def _misfit(first: np.ndarray, second: np.ndarray, x: int, y: int, u: float, v: float, weights: np.ndarray) -> float:
    """The weighted colour difference of a 3x3 patch, sampled bilinearly; infinite if it leaves the frame."""
    left, top = int(np.floor(x + u)), int(np.floor(y + v))
    if not (1 <= left < first.shape[1] - 2 and 1 <= top < first.shape[0] - 2):
        return np.inf
    across, down, total = np.float32(x + u - left), np.float32(y + v - top), 0.0
    for index in range(9):
        dx, dy = index % 3 - 1, index // 3 - 1
        for c in range(3):
            upper = (1 - across) * second[top + dy, left + dx, c] + across * second[top + dy, left + dx + 1, c]
            lower = (1 - across) * second[top + dy + 1, left + dx, c] + across * second[top + dy + 1, left + dx + 1, c]
            total += weights[index] * abs(upper + down * (lower - upper) - first[y + dy, x + dx, c])
    return total


@vector_kernel
def _borrow(
    start: int,
    stop: int,
    first: np.ndarray,
    second: np.ndarray,
    flow: np.ndarray,
    chosen: np.ndarray,
    offsets: np.ndarray,
    margin: float,
    out: np.ndarray,
) -> None:
    (height, width), weights = chosen.shape, np.empty(9, np.float32)
    for y in range(max(start, 1), min(stop, height - 1)):
        for x in range(1, width - 1):
            if not chosen[y, x]:
                continue
            for index in range(9):
                weights[index] = 1 / (30 + _unlike(first, x, y, x + index % 3 - 1, y + index // 3 - 1))
            # Differences of a grey level or two are noise, and decide nothing.
            noise = 5 * weights.sum()
            best = (_misfit(first, second, x, y, flow[y, x, 0], flow[y, x, 1], weights) + noise) / margin - noise
            for offset in range(len(offsets) if 0 < best < np.inf else 0):
                row, column = (
                    min(max(y + offsets[offset, 1], 0), height - 1),
                    min(max(x + offsets[offset, 0], 0), width - 1),
                )
                u, v = flow[row, column, 0], flow[row, column, 1]
                if abs(u - out[y, x, 0]) + abs(v - out[y, x, 1]) > 0.5:
                    tried = _misfit(first, second, x, y, u, v, weights)
                    if tried < best:
                        best, out[y, x, 0], out[y, x, 1] = tried, u, v


@inline_kernel
def _median(values: np.ndarray, weights: np.ndarray, count: int, half: float) -> float:
    """By bisection on the value, which vectorises where sorting does not."""
    low, high = values[:count].min(), values[:count].max()
    while high - low > 0.01 + 1e-6 * abs(high):
        middle, below = np.float32(0.5) * (low + high), np.float32(0)
        for index in range(count):
            below += weights[index] if values[index] <= middle else np.float32(0)
        low, high = (low, middle) if below >= half else (middle, high)
    return 0.5 * (low + high)


@vector_kernel
def _medians(
    start: int,
    stop: int,
    first: np.ndarray,
    flow: np.ndarray,
    trust: np.ndarray,
    chosen: np.ndarray,
    radius: int,
    likeness: np.ndarray,
    out: np.ndarray,
) -> None:
    (height, width), step = chosen.shape, max(1, radius // 3)
    samples = np.empty((3, (2 * radius // step + 1) ** 2), np.float32)
    us, vs, weights = samples[0], samples[1], samples[2]
    for y in range(start, stop):
        for x in range(width):
            if not chosen[y, x]:
                continue
            count, total = 0, np.float32(0)
            for row in range(y - radius, y + radius + 1, step):
                for column in range(x - radius, x + radius + 1, step):
                    if 0 <= row < height and 0 <= column < width:
                        weights[count] = trust[row, column] * likeness[_unlike(first, x, y, column, row)]
                        us[count], vs[count] = flow[row, column, 0], flow[row, column, 1]
                        total += weights[count]
                        count += 1
            if total > 0:
                out[y, x, 0], out[y, x, 1] = (
                    _median(us, weights, count, total / 2),
                    _median(vs, weights, count, total / 2),
                )
