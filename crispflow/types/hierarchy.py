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
        import higra

        grid = as_edges(ucm2).strength
        if min(grid.shape) < 3 or not all(side % 2 for side in grid.shape):
            raise InputError(f"expected a ucm2 of shape (2H + 1, 2W + 1), got {grid.shape}")
        shape = (grid.shape[0] // 2, grid.shape[1] // 2)
        graph = higra.get_4_adjacency_graph(shape)
        first, second = graph.edge_list()
        # A crack lies halfway between its two pixels.
        rows, columns = np.add(np.divmod(first, shape[1]), np.divmod(second, shape[1])) + 1
        weights = grid[rows, columns]
        if not weights.any():
            return cls(np.zeros(shape, np.int32), np.empty((0, 2)), np.empty(0))
        superpixels = number_labels(higra.graph_cut_2_labelisation(graph, weights > 0).reshape(shape))[1]
        ends = superpixels.ravel()[np.stack([first, second])]
        between = ends[0] != ends[1]
        regions = higra.UndirectedGraph(int(superpixels.max()) + 1)
        regions.add_edges(*ends[:, between])
        tree, heights = higra.bpt_canonical(regions, weights[between])
        return cls(superpixels, merges_of(tree.parents()), heights[tree.num_leaves() :])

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
        """``(H, W)`` int32 labels from 0: the regions between contours above ``level``, or so many ``regions``.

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
        """The top of the tree, whose superpixels are the `cut` into so many ``regions``.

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
        """The nodes that are left after so many merges, ascending, and each superpixel's index among them."""
        roots = np.arange(self.leaves + done)
        roots[self.merges[:done]] = np.arange(self.leaves, len(roots))[:, None]
        while not np.array_equal(roots, above := roots[roots]):
            roots = above
        nodes, groups = np.unique(roots[: self.leaves], return_inverse=True)
        return nodes, groups.astype(np.int32)

    def merge_heights(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """float32: the height at which each of two arrays of superpixels joins the other; 0 where equal."""
        import higra

        if first.size == 0:
            return np.zeros(first.shape, np.float32)
        nodes = higra.Tree(self.parents).lowest_common_ancestor(first.astype(np.int64), second.astype(np.int64))
        return np.append(np.zeros(self.leaves, np.float32), self.heights)[nodes]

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
    """Raise unless the two say where to `Hierarchy.cut`."""
    if (level is None) == (regions is None):
        raise InputError("expected either a level or a number of regions")
    if regions is not None and not (isinstance(regions, int | np.integer) and regions >= 1):
        raise InputError(f"expected a whole number of regions, 1 or more, got {regions!r}")
    if level is not None and (isinstance(level, str) or not 0 <= level <= 1):
        raise InputError(f"expected a level in [0, 1], got {level!r}")


def merges_of(parents: np.ndarray) -> np.ndarray:
    """`Hierarchy.merges` from a binary tree in higra's form, which is that of `Hierarchy.parents`."""
    return np.argsort(parents[:-1], kind="stable").reshape(-1, 2)
