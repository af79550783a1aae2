"""Red-black successive over-relaxation of the linear system for a flow increment.

The two colours of the checkerboard are stored apart, each with a border of zeros, so that a sweep runs
over contiguous rows and vectorises. Pixel ``(x, y)`` is at ``[(x + y) % 2, y + 1, x // 2 + 1]``.
"""

import numpy as np

from crispflow.ops.kernels import kernel, parallel_range, vector_kernel

_OVER_RELAXATION = np.float32(1.9)
# Below this many pixels a sweep is over before a second thread has woken up.
_PARALLEL_PIXELS = 200_000


def relax(flow: np.ndarray, data: np.ndarray, links: np.ndarray, sweeps: int) -> None:
    """Add to ``flow`` the increment that minimises the data and smoothness terms together.

    Args:
        flow: ``(2, H, W)`` float32, changed in place.
        data: ``(5, H, W)`` float32: ``a11, a12, a22, b1, b2`` of each pixel's ``A @ increment = b``.
        links: ``(2, H, W)`` float32 smoothness weights to the right and below, 0 across the frame.
    """
    _, height, width = flow.shape
    board = (2, height + 2, (width + 1) // 2 + 2)
    system, increment = np.zeros((7, *board), np.float32), np.zeros((2, *board), np.float32)
    parallel_range(_pack, height, flow, data, links, system)
    for half_sweep in range(2 * sweeps):
        if height * width < _PARALLEL_PIXELS:
            _sweep(0, height, half_sweep % 2, system, increment)
        else:
            parallel_range(_sweep, height, half_sweep % 2, system, increment)
    parallel_range(_add_unpacked, height, increment, flow)


@vector_kernel
def _pack(start: int, stop: int, flow: np.ndarray, data: np.ndarray, links: np.ndarray, out: np.ndarray) -> None:
    """Store each pixel's inverted 2x2 block, its right-hand side, and its two links."""
    _, height, width = flow.shape
    for y in range(start, stop):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            before, after = max(x - 1, 0), min(x + 1, width - 1)
            right, down = links[0, y, x], links[1, y, x]
            left = links[0, y, before] if x else np.float32(0)
            up = links[1, above, x] if y else np.float32(0)
            total = np.float64(left + right + up + down)
            colour, row, column = (x + y) & 1, y + 1, (x >> 1) + 1
            a11, a12, a22 = data[0, y, x] + total, np.float64(data[1, y, x]), data[2, y, x] + total
            # The floor holds where rounding leaves a rank-one data term slightly indefinite.
            inverse = 1 / max(a11 * a22 - a12 * a12, 1e-6 * a11 * a22, 1e-12)
            out[0, colour, row, column] = a22 * inverse
            out[1, colour, row, column] = -a12 * inverse
            out[2, colour, row, column] = a11 * inverse
            for c in range(2):
                own = flow[c, y, x]
                pull = left * (flow[c, y, before] - own) + right * (flow[c, y, after] - own)
                pull += up * (flow[c, above, x] - own) + down * (flow[c, below, x] - own)
                out[3 + c, colour, row, column] = data[3 + c, y, x] + pull
            out[5, colour, row, column], out[6, colour, row, column] = right, down


@vector_kernel
def _sweep(start: int, stop: int, colour: int, system: np.ndarray, increment: np.ndarray) -> None:
    other, count = 1 - colour, system.shape[3] - 2
    # Sums go through private rows: with fewer arrays in each loop, LLVM can rule out overlap and vectorise.
    sums = np.empty((2, count), np.float32)
    for row in range(start + 1, stop + 1):
        shift = (row - 1 + colour) & 1
        to_left, to_right = system[5, other, row, shift:], system[5, colour, row, 1:]
        to_above, to_below = system[6, other, row - 1, 1:], system[6, colour, row, 1:]
        for c in range(2):
            total, target = sums[c], system[3 + c, colour, row, 1:]
            left, right = increment[c, other, row, shift:], increment[c, other, row, shift + 1 :]
            above, below = increment[c, other, row - 1, 1:], increment[c, other, row + 1, 1:]
            for i in range(count):
                sideways = to_left[i] * left[i] + to_right[i] * right[i]
                total[i] = target[i] + sideways + to_above[i] * above[i] + to_below[i] * below[i]
        sum_u, sum_v = sums[0], sums[1]
        for c in range(2):
            own, from_u, from_v = (
                increment[c, colour, row, 1:],
                system[c, colour, row, 1:],
                system[c + 1, colour, row, 1:],
            )
            for i in range(count):
                own[i] += _OVER_RELAXATION * (from_u[i] * sum_u[i] + from_v[i] * sum_v[i] - own[i])


@kernel
def _add_unpacked(start: int, stop: int, increment: np.ndarray, flow: np.ndarray) -> None:
    for c in range(2):
        for y in range(start, stop):
            for x in range(flow.shape[2]):
                flow[c, y, x] += increment[c, (x + y) & 1, y + 1, (x >> 1) + 1]
