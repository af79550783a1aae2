"""Nested regions: superpixels and the order in which they merge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from crispflow.types.arrays import as_array
from crispflow.types.edge_map import as_edges
from crispflow.types.errors import InputError
from crispflow.types.labels import as_labels, number_labels

if TYPE_CHECKING:
    import networkx


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A binary tree of regions, equivalent to an ultrametric contour map (Arbeláez et al. 2011).

    Attributes:
        superpixels: ``(H, W)`` int32 labels 0 to S - 1, the tree's leaves.
        merges: ``(S - 1, 2)`` int32. Row ``i`` joins two earlier nodes into the node ``S + i``.
        heights: ``(S - 1,)`` float32 in [0, 1], not decreasing: the strength of the contour each merge removes.
    """

    superpixels: np.ndarray
    merges: np.ndarray
    heights: np.ndarray

    def __post_init__(self) -> None:
        superpixels = as_labels(self.superpixels, "superpixels").astype(np.int32, copy=False)
        merges = np.ascontiguousarray(as_array(self.merges, "merges"), np.int32).reshape(-1, 2)
        heights = np.ascontiguousarray(as_array(self.heights, "heights"), np.float32)
        leaves = len(merges) + 1
        if not np.array_equal(number_labels(superpixels)[0], np.arange(leaves)):
            raise InputError(f"{len(merges)} merges need superpixels numbered 0 to {leaves - 1}")
        in_order = (merges.max(axis=1, initial=0) < leaves + np.arange(len(merges))).all()
        if not (in_order and np.array_equal(np.sort(merges, axis=None), np.arange(merges.size))):
            raise InputError("the merges are not a tree: each node must be merged once, after it is made")
        if heights.shape != (len(merges),) or not (np.diff(heights, prepend=0, append=1) >= 0).all():
            raise InputError(f"expected {len(merges)} heights that rise within [0, 1]")
        for name, array in (("superpixels", superpixels), ("merges", merges), ("heights", heights)):
            object.__setattr__(self, name, array)

    @classmethod
    def from_ucm2(cls, ucm2: np.ndarray) -> "Hierarchy":
        """From a ``(2H + 1, 2W + 1)`` map in [0, 1]. Two regions merge at their weakest shared contour."""
        from scipy.ndimage import label

        grid = as_edges(ucm2).strength
        if min(grid.shape) < 3 or not all(side % 2 for side in grid.shape):
            raise InputError(f"expected a ucm2 of shape (2H + 1, 2W + 1), got {grid.shape}")
        # Pixels, and the cracks between them that hold no contour. The frame around the image joins nothing.
        is_open = grid[1:-1, 1:-1] == 0
        is_open[::2, ::2], is_open[1::2, 1::2] = True, False
        labels, count = label(is_open)
        superpixels = labels[::2, ::2] - 1
        # Each pixel's crack to the right, then the one below. Equal contours merge in this order.
        differs = np.zeros((*superpixels.shape, 2), bool)
        differs[:, :-1, 0] = superpixels[:, :-1] != superpixels[:, 1:]
        differs[:-1, :, 1] = superpixels[:-1] != superpixels[1:]
        y, x, down = np.unravel_index(np.flatnonzero(differs), differs.shape)
        right = 1 - down
        pairs = np.column_stack([superpixels[y, x], superpixels[y + down, x + right]])
        return cls(superpixels, *_single_linkage(count, pairs, grid[2 * y + 1 + down, 2 * x + 1 + right]))

    @property
    def leaves(self) -> int:
        """The number of superpixels."""
        return len(self.merges) + 1

    @property
    def parents(self) -> np.ndarray:
        """``(2S - 1,)`` int64: each node's parent, the root being its own, as higra has trees."""
        parents = np.full(2 * self.leaves - 1, 2 * self.leaves - 2)
        parents[self.merges] = np.arange(self.leaves, len(parents))[:, None]
        return parents

    def cut(self, *, level: float | None = None, regions: int | None = None) -> np.ndarray:
        """Cut the tree at a ``level``, or into a number of ``regions``. Returns ``(H, W)`` int32 labels from 0.

        Asking for more regions than there are superpixels gives the superpixels.
        """
        return self.groups(level=level, regions=regions)[self.superpixels]

    def groups(self, *, level: float | None = None, regions: int | None = None) -> np.ndarray:
        """``(S,)`` int32: each superpixel's label in that `cut`."""
        return self._groups(self._merges_until(level, regions))[1]

    def _merges_until(self, level: float | None, regions: int | None) -> int:
        require_cut(level, regions)
        if regions is not None:
            return max(self.leaves - int(regions), 0)
        return int(np.searchsorted(self.heights, np.float32(level), side="right"))

    def coarsened(self, regions: int) -> "Hierarchy":
        """Prune the tree to its top, whose leaves are the `cut` into this many ``regions``.

        They are numbered so that every region of the tree is a run of consecutive labels.
        """
        done = self._merges_until(None, regions)
        kept, groups = self._groups(done)
        nodes = np.append(kept, np.arange(self.leaves + done, 2 * self.leaves - 1))
        merges, numbers = np.searchsorted(nodes, self.merges[done:]), np.arange(len(nodes), dtype=np.int32)
        children, waiting, leaves = merges.tolist(), [len(nodes) - 1], []
        while waiting:
            node = waiting.pop()
            if node < len(kept):
                leaves.append(node)
            else:
                waiting += children[node - len(kept)]
        numbers[leaves] = np.arange(len(kept))
        return Hierarchy(numbers[groups][self.superpixels], numbers[merges], self.heights[done:])

    def _groups(self, done: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that are left after this many merges, ascending, and each superpixel's index among them."""
        roots = np.arange(self.leaves + done)
        roots[self.merges[:done]] = np.arange(self.leaves, len(roots))[:, None]
        while not np.array_equal(roots, above := roots[roots]):
            roots = above
        nodes, groups = np.unique(roots[: self.leaves], return_inverse=True)
        return nodes, groups.astype(np.int32)

    def merge_heights(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The ultrametric distance between two arrays of superpixels: float32 merge heights, 0 where they are equal."""
        if first.size == 0 or self.leaves == 1:
            return np.zeros(first.shape, np.float32)
        # In a dendrogram, two leaves join at the highest of the joins between the neighbours from one to the other.
        positions, joins = self._dendrogram()
        start, stop = np.minimum(positions[first], positions[second]), np.maximum(positions[first], positions[second])
        return _range_maxima(joins, start, stop)

    def _dendrogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Each leaf's ``(S,)`` position in depth-first order, and the ``(S - 1,)`` heights where neighbours join."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import depth_first_order

        nodes = 2 * self.leaves - 1
        row_starts = 2 * (np.arange(nodes + 1, dtype=np.int32) - self.leaves).clip(0)
        children = csr_array((np.ones(nodes - 1), self.merges.flatten(), row_starts), (nodes, nodes))
        order, parents = depth_first_order(children, nodes - 1)
        visits = np.flatnonzero(order < self.leaves)
        positions = np.empty(self.leaves, np.intp)
        positions[order[visits]] = np.arange(self.leaves)
        # The node that is visited after a leaf is a child of that leaf's common ancestor with the next.
        ancestors = parents[order[visits[:-1] + 1]]
        return positions, self.heights[ancestors - self.leaves]

    def ucm(self) -> np.ndarray:
        """``(H, W)`` float32 contour map, placed like any edge map: ``ucm2()[2::2, 2::2]``."""
        return self.ucm2()[2::2, 2::2].copy()

    def ucm2(self) -> np.ndarray:
        """``(2H + 1, 2W + 1)`` float32: pixels at odd indices, and the contours' heights between them."""
        height, width = self.superpixels.shape
        grid = np.zeros((2 * height + 1, 2 * width + 1), np.float32)
        for labels, cracks in ((self.superpixels, grid[1::2, 2:-1:2]), (self.superpixels.T, grid.T[1::2, 2:-1:2])):
            differ = labels[:, :-1] != labels[:, 1:]
            cracks[differ] = self.merge_heights(labels[:, :-1][differ], labels[:, 1:][differ])
        around = (grid[1:-2:2, 2:-1:2], grid[3::2, 2:-1:2], grid[2:-1:2, 1:-2:2], grid[2:-1:2, 3::2])
        grid[2:-1:2, 2:-1:2] = np.maximum.reduce(around)
        grid[[0, -1]] = grid[[1, -2]]
        grid[:, [0, -1]] = grid[:, [1, -2]]
        return grid

    def to_networkx(self, *, level: float | None = None, regions: int | None = None) -> "networkx.Graph":
        """The adjacency graph of the superpixels, or of a `cut`.

        Nodes are labels, with ``area`` in pixels and ``centroid`` ``(x, y)``. Edges have ``weight``, the
        height at which their ends merge, and ``length``, the number of pixel pairs across their border.
        """
        import networkx

        groups = self.groups(level=level, regions=self.leaves if level is None and regions is None else regions)
        labels = groups[self.superpixels]
        areas = np.bincount(labels.ravel())
        y, x = (np.bincount(labels.ravel(), axis.ravel()) / areas for axis in np.indices(labels.shape))
        graph = networkx.Graph()
        for label, (area, *centroid) in enumerate(zip(areas.tolist(), x.tolist(), y.tolist(), strict=True)):
            graph.add_node(label, area=area, centroid=tuple(centroid))
        ends = np.hstack([np.stack([side[:-1], side[1:]]).reshape(2, -1) for side in (labels, labels.T)])
        pairs, lengths = np.unique(np.sort(ends[:, ends[0] != ends[1]], axis=0), axis=1, return_counts=True)
        weights = self.merge_heights(*np.unique(groups, return_index=True)[1][pairs])
        for *pair, length, weight in zip(*pairs.tolist(), lengths.tolist(), weights.tolist(), strict=True):
            graph.add_edge(*pair, weight=weight, length=length)
        return graph


def require_cut(level: float | None, regions: int | None) -> None:
    """Raise unless exactly one of a valid ``level`` and a valid number of ``regions`` is given."""
    if (level is None) == (regions is None):
        raise InputError("expected either a level or a number of regions")
    if regions is not None and not (isinstance(regions, int | np.integer) and regions >= 1):
        raise InputError(f"expected a whole number of regions, 1 or more, got {regions!r}")
    if level is not None and (isinstance(level, str) or not 0 <= level <= 1):
        raise InputError(f"expected a level in [0, 1], got {level!r}")


def _single_linkage(count: int, pairs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merges and heights of ``count`` regions, by Kruskal's algorithm on ``(E, 2)`` pairs that connect them all."""
    # Of the links between two regions only the weakest can count, which leaves few for the loop.
    order = np.argsort(weights, kind="stable")
    first, second = pairs[order].astype(np.int64).T
    keys = np.minimum(first, second) * count + np.maximum(first, second)
    links = order[np.sort(np.unique(keys, return_index=True)[1])]
    above = list(range(count))
    merges, used = [], []

    def root(node: int) -> int:
        while above[node] != node:
            above[node] = above[above[node]]
            node = above[node]
        return node

    for link, (one, other) in zip(links.tolist(), pairs[links].tolist(), strict=True):
        one, other = root(one), root(other)
        if one != other:
            above[one] = above[other] = len(above)
            above.append(len(above))
            merges.append((one, other))
            used.append(link)
    return np.sort(np.array(merges, np.int32).reshape(-1, 2)), weights[used]


def _range_maxima(values: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """``values[start:stop].max(initial=0)`` for arrays of bounds, from a sparse table."""
    # Row k has the maxima of runs of 2 ** (k - 1) values, and row 0 serves the empty runs.
    table = np.zeros((len(values).bit_length() + 1, len(values) + 1), values.dtype)
    table[1, :-1] = values
    for row in range(2, len(table)):
        half = 1 << (row - 2)
        table[row, :-half] = np.maximum(table[row - 1, :-half], table[row - 1, half:])
    # Two runs of the longest such length that fits cover a range.
    rows = np.frexp(stop - start)[1]
    run = (1 << rows) >> 1
    return np.maximum(table[rows, start], table[rows, stop - run])
