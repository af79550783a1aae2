"""Geodesic Voronoi cells of matches, and each match's nearest neighbours (Revaud et al. 2015)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crispflow.ops.adjacency import border_pairs, symmetric_csr
from crispflow.ops.heap import heap_pop, heap_push
from crispflow.ops.kernels import filled, kernel, parallel_map
from crispflow.types import InputError, as_array

_MAX_SWEEPS = 40
_SEEDS_PER_TASK = 2048
_FAR = 1e30


def as_cost(cost: np.ndarray) -> np.ndarray:
    """Validate a cost map for the kernels: ``(H, W)`` float32, the cost of crossing each pixel."""
    array = as_array(cost, "a cost map")
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"expected a cost map of shape (H, W), got {array.shape}")
    if not (array.min() >= 0 and array.max() < 1e12):
        raise InputError(f"expected costs from 0 to 1e12, got {array.min():.4g} to {array.max():.4g}")
    return np.require(array, np.float32, ["C", "W"])


def pixels_of(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Row and column of the pixel nearest to each of ``(N, 2)`` ``(x, y)`` points."""
    x, y = np.rint(points).astype(np.int64).T
    return y.clip(0, shape[0] - 1), x.clip(0, shape[1] - 1)


def voronoi(points: np.ndarray, cost: np.ndarray, tolerance: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Geodesic Voronoi diagram: each pixel's nearest point, ``(H, W)`` int32, and its distance, ``(H, W)`` float32.

    Solves the eikonal equation by fast sweeping, until three sweeps in a row change nothing by more than
    ``tolerance``. A point starts at its own pixel's cost; of points on one pixel, the last takes the cell.
    """
    rows, columns = pixels_of(points, cost.shape)
    distances = np.full(np.add(cost.shape, 2), _FAR, np.float32)
    cells = np.zeros(distances.shape, np.int32)
    distances[rows + 1, columns + 1] = cost[rows, columns]
    np.maximum.at(cells, (rows + 1, columns + 1), np.arange(len(points), dtype=np.int32))
    owners = cells[rows + 1, columns + 1]
    _fast_sweep(cost, distances, cells, tolerance)
    # A point on a costly pixel may be reached from a cheap neighbour first, and would be left with no cell.
    cells[rows + 1, columns + 1], distances[rows + 1, columns + 1] = owners, cost[rows, columns]
    return cells[1:-1, 1:-1].copy(), distances[1:-1, 1:-1].copy()


@dataclass(frozen=True)
class CellGraph:
    """The adjacency graph of Voronoi cells in CSR form, weighted by the geodesic distance between their points."""

    cells: np.ndarray
    own_cost: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    lengths: np.ndarray

    @classmethod
    def build(cls, points: np.ndarray, cost: np.ndarray) -> "CellGraph":
        """From ``(N, 2)`` ``(x, y)`` points, at least one, and a map from `as_cost`."""
        cells, distances = voronoi(points, cost)
        pairs, link, here, there = border_pairs(cells, len(points))
        lengths = np.full(len(pairs), np.inf, np.float32)
        np.minimum.at(lengths, link, distances.ravel()[here] + distances.ravel()[there])
        starts, neighbours, links = symmetric_csr(pairs, len(points))
        return cls(cells, cost[pixels_of(points, cost.shape)], starts, neighbours, lengths[links])

    def nearest(self, start: int, stop: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The ``count`` nearest points of the points ``start`` to ``stop``, each its own first.

        Returns their indices (int32; -1 once no more can be reached) and their distances (float32; the
        point's own cost included), both ``(stop - start, count)``.
        """
        indices = np.full((stop - start, count), -1, np.int32)
        distances = np.full(indices.shape, np.inf, np.float32)
        _dijkstra(start, self.own_cost, self.starts, self.neighbours, self.lengths, indices, distances)
        return indices, distances

    def reduce(
        self,
        count: int,
        decay: float,
        function: Callable[[np.ndarray, np.ndarray], np.ndarray],
        scores: np.ndarray | None = None,
    ) -> np.ndarray:
        """Stack ``function(indices, weights)`` over blocks of points, on all cores.

        Weights are ``exp(-decay * distance) + 1e-8``, times any ``scores``, and 0 for missing neighbours.
        Working in blocks keeps memory small with hundreds of thousands of points.
        """
        total = len(self.own_cost)

        def block(start: int) -> np.ndarray:
            indices, distances = self.nearest(start, min(total, start + _SEEDS_PER_TASK), min(count, total))
            found = indices >= 0
            weights = found * (np.exp(-decay * np.where(found, distances, 0)) + np.float32(1e-8))
            return function(indices, weights if scores is None else weights * np.maximum(scores[indices], 1e-3))

        return np.concatenate(parallel_map(block, range(0, total, _SEEDS_PER_TASK)))


@kernel
def _fast_sweep(cost: np.ndarray, distances: np.ndarray, cells: np.ndarray, tolerance: float) -> None:
    height, width = cost.shape
    unchanged_sweeps = 0
    for sweep in range(_MAX_SWEEPS):
        upward, leftward = sweep % 4 in (0, 3), sweep % 4 in (0, 1)
        dy, dx = (1 if upward else -1), (1 if leftward else -1)
        change = np.float32(0)
        for y in range(height, 0, -1) if upward else range(1, height + 1, 1):
            for x in range(width, 0, -1) if leftward else range(1, width + 1, 1):
                beside, above, now = distances[y, x + dx], distances[y + dy, x], distances[y, x]
                least = min(beside, above)
                if least >= now:
                    continue
                pixel_cost, gap = cost[y - 1, x - 1], abs(beside - above)
                reached = least + pixel_cost
                if gap < pixel_cost:
                    reached = least + np.float32(0.5) * (gap + np.sqrt(np.float32(2) * pixel_cost**2 - gap**2))
                if reached < now:
                    change = max(change, now - reached)
                    distances[y, x] = reached
                    cells[y, x] = cells[y, x + dx] if beside < above else cells[y + dy, x]
        unchanged_sweeps = 0 if change > tolerance else unchanged_sweeps + 1
        if unchanged_sweeps >= 3 and sweep >= 3:
            break


@kernel
def _dijkstra(
    first: int,
    own_cost: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    best = np.empty(len(own_cost), np.float32)
    seen_from = filled(len(own_cost), -1, np.int32)
    keys, nodes = np.empty(len(neighbours) + 2, np.float32), np.empty(len(neighbours) + 2, np.int32)
    for row in range(len(indices)):
        origin = first + row
        best[origin], seen_from[origin] = own_cost[origin], origin
        size = heap_push(keys, nodes, 0, own_cost[origin], origin)
        found = 0
        while size > 0 and found < indices.shape[1]:
            distance, node = keys[0], nodes[0]
            size = heap_pop(keys, nodes, size)
            if distance > best[node]:
                continue
            indices[row, found], distances[row, found] = node, distance
            found += 1
            for link in range(starts[node], starts[node + 1]):
                other, reached = neighbours[link], distance + lengths[link]
                if seen_from[other] != origin or reached < best[other]:
                    best[other], seen_from[other] = reached, origin
                    size = heap_push(keys, nodes, size, reached, other)
