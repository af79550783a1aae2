"""PatchMatch (Barnes et al. 2009) for a grid of seeds on one pyramid level."""

from dataclasses import dataclass

import numpy as np

from crispflow.ops.kernels import inline_kernel, kernel, parallel_range
from crispflow.pipelines.flow.match.descriptors import distance

# Bands of seed rows are swept independently. Their height is fixed, so the thread count changes nothing.
_BAND = 16
_OUTSIDE = 1 << 30
_SETTLED_SHARE = 0.03


@dataclass(frozen=True)
class SeedField:
    """Whole-pixel flow at the seeds ``(x, y) = step * (column, row) + step // 2``.

    Attributes:
        flow: ``(rows, columns, 2)`` int32.
        cost: ``(rows, columns)`` int32 descriptor distance.
    """

    step: int
    flow: np.ndarray
    cost: np.ndarray

    @property
    def seeds(self) -> np.ndarray:
        """``(rows, columns, 2)`` ``(x, y)``."""
        return np.indices(self.cost.shape)[::-1].transpose(1, 2, 0) * self.step + self.step // 2

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Row and column of the seed nearest to each of ``(..., 2)`` whole-pixel points."""
        rows, columns = self.cost.shape
        return (points[..., 1] // self.step).clip(0, rows - 1), (points[..., 0] // self.step).clip(0, columns - 1)


def search(
    first: np.ndarray,
    second: np.ndarray,
    step: int,
    coarser: SeedField | None,
    radius: int,
    passes: int,
    guess: SeedField | None = None,
) -> SeedField:
    """PatchMatch between two descriptor images, initialised from the ``coarser`` level or else with zero flow.

    Each pass propagates the neighbours' flows, then searches at random within ``radius`` px, half of it, and so on.
    A seed starts from the ``guess`` instead where that fits better.
    """
    step = min(step, *first.shape[:2])
    grid = (first.shape[0] // step, first.shape[1] // step)
    field = SeedField(step, np.zeros((*grid, 2), np.int32), np.empty(grid, np.int32))
    if coarser is not None:
        field.flow[:] = 2 * coarser.flow[coarser.nearest(field.seeds // 2)]
    if guess is not None:
        parallel_range(_keep_lower_cost, grid[0], first, second, step, guess.flow, field.flow)
    bands = -(-grid[0] // _BAND)
    for iteration in range(passes):
        before = field.flow.copy()
        parallel_range(_sweep, bands, first, second, step, before, field.flow, field.cost, radius, iteration)
        if iteration and np.count_nonzero(before != field.flow) < _SETTLED_SHARE * before.size:
            break
    return field


def sub_pixel_offsets(first: np.ndarray, second: np.ndarray, field: SeedField) -> np.ndarray:
    """Sub-pixel offsets by equiangular line fitting to three costs per axis: ``(rows, columns, 2)`` in [-0.5, 0.5]."""
    offsets = np.zeros(field.flow.shape, np.float32)
    parallel_range(_fit_equiangular, len(offsets), first, second, field.step, field.flow, offsets)
    return offsets


@inline_kernel
def cost_at(first: np.ndarray, second: np.ndarray, x: int, y: int, u: int | np.int64, v: int | np.int64) -> int:
    """The distance between two descriptor images at ``(x, y)`` under the flow ``(u, v)``; huge outside the frame."""
    height, width = second.shape[:2]
    if not (0 <= x + u < width and 0 <= y + v < height):
        return _OUTSIDE
    return distance(first, y * width + x, second, (y + v) * width + x + u)


@inline_kernel
def _splitmix64(state: np.uint64) -> np.uint64:
    """SplitMix64, so that a seed's random numbers depend on its place and the pass alone."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _keep_lower_cost(
    start: int, stop: int, first: np.ndarray, second: np.ndarray, step: int, guess: np.ndarray, flow: np.ndarray
) -> None:
    for row in range(start, stop):
        for column in range(flow.shape[1]):
            x, y = column * step + step // 2, row * step + step // 2
            u, v = guess[row, column, 0], guess[row, column, 1]
            if cost_at(first, second, x, y, u, v) < cost_at(
                first, second, x, y, flow[row, column, 0], flow[row, column, 1]
            ):
                flow[row, column, 0], flow[row, column, 1] = u, v


@kernel
def _sweep(
    first_band: int,
    last_band: int,
    first: np.ndarray,
    second: np.ndarray,
    step: int,
    before: np.ndarray,
    flow: np.ndarray,
    cost: np.ndarray,
    radius: int,
    iteration: int,
) -> None:
    rows, columns = cost.shape
    back = 1 if iteration % 2 else -1
    for band in range(first_band, last_band):
        top, bottom = band * _BAND, min(rows, (band + 1) * _BAND)
        for row in range(bottom - 1, top - 1, -1) if iteration % 2 else range(top, bottom, 1):
            for column in range(columns - 1, -1, -1) if iteration % 2 else range(0, columns, 1):
                x, y = column * step + step // 2, row * step + step // 2
                u, v = np.int64(flow[row, column, 0]), np.int64(flow[row, column, 1])
                best = cost[row, column] if iteration else cost_at(first, second, x, y, u, v)
                # The four neighbours that this pass has visited, and two far ones that it has not.
                for down, across in ((0, 1), (1, -1), (1, 0), (1, 1), (0, -4), (-4, 0)):
                    r, c = row + back * down, column + back * across
                    if not (0 <= r < rows and 0 <= c < columns):
                        continue
                    if top <= r < bottom:
                        new_u, new_v = flow[r, c, 0], flow[r, c, 1]
                    else:
                        new_u, new_v = before[r, c, 0], before[r, c, 1]
                    if new_u != u or new_v != v:
                        tried = cost_at(first, second, x, y, new_u, new_v)
                        if tried < best:
                            best, u, v = tried, new_u, new_v
                state = np.uint64((iteration * rows + row) * columns + column)
                reach = radius
                while reach >= 1:
                    state = _splitmix64(state)
                    span = 2 * reach + 1
                    guess_u = u - reach + (np.int64(state & np.uint64(0xFFFFFF)) * span >> 24)
                    guess_v = v - reach + (np.int64(state >> np.uint64(40)) * span >> 24)
                    tried = cost_at(first, second, x, y, guess_u, guess_v)
                    if tried < best:
                        best, u, v = tried, guess_u, guess_v
                    reach //= 2
                flow[row, column, 0], flow[row, column, 1], cost[row, column] = u, v, best


@kernel
def _fit_equiangular(
    start: int, stop: int, first: np.ndarray, second: np.ndarray, step: int, flow: np.ndarray, out: np.ndarray
) -> None:
    for row in range(start, stop):
        for column in range(flow.shape[1]):
            x, y = column * step + step // 2, row * step + step // 2
            u, v = flow[row, column, 0], flow[row, column, 1]
            centre = cost_at(first, second, x, y, u, v)
            for axis in range(2):
                less = cost_at(first, second, x, y, u - 1 + axis, v - axis)
                more = cost_at(first, second, x, y, u + 1 - axis, v + axis)
                # A cost of zero is an exact match, however lopsided its neighbours are.
                if 0 < centre < max(less, more) < _OUTSIDE:
                    out[row, column, axis] = min(max(0.5 * (less - more) / (max(less, more) - centre), -0.5), 0.5)
