"""Ward's clustering (1963), in which only regions that touch may merge."""

import numpy as np

from crispflow.ops.heap import heap_pop, heap_push
from crispflow.ops.kernels import inline_kernel, kernel
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.types import InputError


def ward_linkage(graph: RegionGraph, features: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the two neighbours that add least to the variance of ``(S, D)`` features, until one region is left.

    ``masses`` are the superpixels' ``(S,)`` weights. Returns ``(S - 1, 2)`` merges as `Hierarchy` has them, and
    their ``(S - 1,)`` float64 costs. Those need not rise, since a merge may give a region a more similar neighbour.
    """
    count = len(graph.areas)
    if features.ndim != 2 or len(features) != count or masses.shape != (count,) or not np.isfinite(features).all():
        raise InputError(f"expected finite features for {count} superpixels, got an array of shape {features.shape}")
    centroids, node_masses = np.empty((2 * count - 1, features.shape[1])), np.empty(2 * count - 1)
    centroids[:count], node_masses[:count] = features, masses
    return _ward(graph.pairs.astype(np.int64), centroids, node_masses)


@inline_kernel
def _cost(centroids: np.ndarray, masses: np.ndarray, a: int, b: int) -> float:
    squares = 0.0
    for axis in range(centroids.shape[1]):
        squares += (centroids[a, axis] - centroids[b, axis]) ** 2
    return masses[a] * masses[b] * squares / (masses[a] + masses[b])


@kernel
def _ward(ends: np.ndarray, centroids: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of ``centroids`` and ``masses`` after the leaves' are filled with those of the new nodes."""
    nodes, arcs = len(masses), len(ends)
    leaves = (nodes + 1) // 2
    # Each node chains its arcs' ends; end ``2 * arc + side`` is at the node ``ends[arc, side]``.
    head, following = np.full(nodes, -1), np.empty(2 * arcs, np.int64)
    # An arc that is gone costs -1. The heap keeps outdated entries, which are known by a key that is not the cost.
    arc_costs, keys, queued, size = np.empty(arcs), np.empty(4 * arcs), np.empty(4 * arcs, np.int64), 0
    for arc in range(arcs):
        for side in range(2):
            following[2 * arc + side], head[ends[arc, side]] = head[ends[arc, side]], 2 * arc + side
        arc_costs[arc] = _cost(centroids, masses, ends[arc, 0], ends[arc, 1])
        size = heap_push(keys, queued, size, arc_costs[arc], arc)

    merges, costs = np.empty((leaves - 1, 2), np.int32), np.empty(leaves - 1)
    last_linked_to = np.full(nodes, -1)
    for node in range(leaves, nodes):
        while keys[0] != arc_costs[queued[0]]:
            size = heap_pop(keys, queued, size)
        arc = queued[0]
        a, b = min(ends[arc, 0], ends[arc, 1]), max(ends[arc, 0], ends[arc, 1])
        merges[node - leaves, 0], merges[node - leaves, 1], costs[node - leaves] = a, b, arc_costs[arc]
        arc_costs[arc], masses[node] = -1, masses[a] + masses[b]
        for axis in range(centroids.shape[1]):
            centroids[node, axis] = (masses[a] * centroids[a, axis] + masses[b] * centroids[b, axis]) / masses[node]

        # A merge queues each arc at most once. If they might not fit, the heap is rebuilt from the live arcs.
        if size + arcs > len(keys):
            size = 0
            for arc in range(arcs):
                if arc_costs[arc] >= 0:
                    size = heap_push(keys, queued, size, arc_costs[arc], arc)
        for child in (a, b):
            waiting = head[child]
            while waiting >= 0:
                end, waiting = waiting, following[waiting]
                arc, side = end >> 1, end & 1
                neighbour = ends[arc, 1 - side]
                if arc_costs[arc] < 0 or last_linked_to[neighbour] == node:
                    arc_costs[arc] = -1
                    continue
                last_linked_to[neighbour] = node
                ends[arc, side], following[end], head[node] = node, head[node], end
                arc_costs[arc] = _cost(centroids, masses, node, neighbour)
                size = heap_push(keys, queued, size, arc_costs[arc], arc)
    return merges, costs
