"""Sums over the superpixels of many candidates, and along their outlines."""

from collections.abc import Mapping

import numpy as np

from crispflow.ops.adjacency import symmetric_csr
from crispflow.ops.kernels import filled, vector_kernel
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.proposals.bitsets import ONE, contains, lowest_bit
from crispflow.types.proposals import label_boxes

Columns = Mapping[str, np.ndarray]


class Pool:
    """Sum pooling of named features over candidates. Each is ``(rows,)`` or ``(rows, D)``; sums have a row a candidate.

    Args:
        inside: a row per superpixel.
        outline: two rows an arc: first all as seen from their ``pairs[:, 0]``, then all from the other end.
    """

    def __init__(self, graph: RegionGraph, inside: Columns, outline: Columns) -> None:
        self.inside, self.outline = inside, outline
        self.starts, self.neighbours, arcs = symmetric_csr(graph.pairs, len(graph.areas))
        from_second = self.neighbours == graph.pairs[arcs, 0]
        self.tables = _table(inside), _table(outline)[arcs + len(graph.pairs) * from_second]
        self.corners = label_boxes(graph.superpixels, len(graph.areas)) * np.array([1, 1, -1, -1], np.int32)

    def __call__(self, sets: np.ndarray) -> tuple[Columns, Columns, np.ndarray]:
        """The float32 sums inside and along the outline, and ``(N, 4)`` boxes, of sets that are not empty."""
        inside, outline, corners = _pool(sets, *self.tables, self.corners, self.starts, self.neighbours)
        return (
            _named(inside, self.inside),
            _named(outline, self.outline),
            corners * np.array([1, 1, -1, -1], np.float32),
        )


def _table(columns: Columns) -> np.ndarray:
    table = np.column_stack(list(columns.values())).astype(np.float32)
    # Padding to whole SIMD vectors spares the kernel a scalar remainder loop.
    return np.ascontiguousarray(np.pad(table, ((0, 0), (0, -table.shape[1] % 32))))


def _named(sums: np.ndarray, columns: Columns) -> Columns:
    named, start, sums = {}, 0, np.asfortranarray(sums)
    for name, column in columns.items():
        named[name] = sums[:, start] if column.ndim == 1 else sums[:, start : start + column.shape[1]]
        start += 1 if column.ndim == 1 else column.shape[1]
    return named


@vector_kernel
def _pool(
    sets: np.ndarray,
    regions: np.ndarray,
    arcs: np.ndarray,
    corners: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    inside = filled((len(sets), regions.shape[1]), 0, np.float32)
    outline = filled((len(sets), arcs.shape[1]), 0, np.float32)
    least, leaving = filled((len(sets), 4), 1 << 30, np.int32), np.empty(len(arcs) + 1, np.uint64)
    for row in range(len(sets)):
        count = 0
        for word in range(sets.shape[1]):
            waiting = sets[row, word]
            while waiting:
                member = 64 * word + lowest_bit(waiting)
                waiting &= waiting - ONE
                for column in range(regions.shape[1]):
                    inside[row, column] += regions[np.uint64(member), column]
                for side in range(4):
                    least[row, side] = min(least[row, side], corners[member, side])
                # Listed with no branch, which the processor could not predict.
                for link in range(starts[member], starts[member + 1]):
                    leaving[count] = link
                    count += not contains(sets, row, neighbours[link])
        for link in leaving[:count]:
            for column in range(arcs.shape[1]):
                outline[row, column] += arcs[link, column]
    return inside, outline, least
