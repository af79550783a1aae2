"""Greedy merging of regions by the mean strength of their border, which gives an ultrametric contour map."""

import numpy as np

from crispflow.ops.heap import heap_pop, heap_push
from crispflow.ops.kernels import filled, inline_kernel, kernel
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.types import Hierarchy


def merge_regions(graph: RegionGraph, strengths: np.ndarray, small: float) -> Hierarchy:
    """Merge the pair with the weakest border until one region is left. ``strengths`` are ``(E,)`` in [0, 1].

    A border's mean is multiplied by the root of ``a / (a + small)``, where ``a`` is the smaller region's
    share of the image, so that specks go early. With ``small = 0`` this is average linkage.
    """
    lengths, shares = graph.lengths.astype(np.float64), graph.areas / graph.superpixels.size
    merges, costs = _merge(graph.pairs.astype(np.int64), strengths * lengths, lengths, shares, float(small))
    return Hierarchy(graph.superpixels, merges, np.maximum.accumulate(costs).clip(0, 1))


@inline_kernel
def _cost(total: float, length: float, first_area: float, second_area: float, small: float) -> float:
    area = min(first_area, second_area)
    return total / length * np.sqrt(area / (area + small))


@inline_kernel
def _arc_between(a: int, b: int, arc: int, ends: np.ndarray, chains: np.ndarray) -> int:
    """The arc that joins two regions, from a hash table. If there is none, ``arc`` is entered as that one.

    ``chains`` holds each arc's successor in its bucket, or -1, and after those each bucket's first arc.
    """
    link = _bucket(a, b, len(ends))
    while chains[link] >= 0:
        link = chains[link]
        if min(ends[link, 0], ends[link, 1]) == min(a, b) and max(ends[link, 0], ends[link, 1]) == max(a, b):
            return link
    chains[link], chains[arc] = arc, -1
    return arc


@inline_kernel
def _forget(arc: int, ends: np.ndarray, chains: np.ndarray) -> None:
    link = _bucket(ends[arc, 0], ends[arc, 1], len(ends))
    while chains[link] != arc:
        link = chains[link]
    chains[link] = chains[arc]


@inline_kernel
def _bucket(a: int, b: int, arcs: int) -> int:
    return arcs + (min(a, b) * 40503 + max(a, b)) % arcs


@kernel
def _merge(
    ends: np.ndarray, totals: np.ndarray, lengths: np.ndarray, areas: np.ndarray, small: float
) -> tuple[np.ndarray, np.ndarray]:
    count = len(areas)
    # Each region chains its arcs' ends; end ``2 * arc + side`` is at the region ``ends[arc, side]``.
    head, following, degrees = filled(count, -1, np.int64), np.empty(ends.size, np.int64), filled(count, 0, np.int64)
    keys, queued, size = np.empty(ends.size + 1), np.empty(ends.size + 1, np.int64), 0
    chains = filled(2 * len(ends), -1, np.int64)
    for arc in range(len(ends)):
        a, b = ends[arc, 0], ends[arc, 1]
        _arc_between(a, b, arc, ends, chains)
        following[2 * arc], following[2 * arc + 1], head[a], head[b] = head[a], head[b], 2 * arc, 2 * arc + 1
        degrees[a], degrees[b] = degrees[a] + 1, degrees[b] + 1
        size = heap_push(keys, queued, size, _cost(totals[arc], lengths[arc], areas[a], areas[b], small), arc)

    merges, costs, nodes = np.empty((count - 1, 2), np.int32), np.empty(count - 1), np.empty(count, np.int64)
    for region in range(count):
        nodes[region] = region
    done = 0
    while done < count - 1:
        key, arc = keys[0], queued[0]
        size = heap_pop(keys, queued, size)
        if lengths[arc] == 0:
            continue
        kept, absorbed = ends[arc, 0], ends[arc, 1]
        cost = _cost(totals[arc], lengths[arc], areas[kept], areas[absorbed], small)
        # Growth only raises costs, so they are brought up to date when they come to the top.
        if cost > key:
            size = heap_push(keys, queued, size, cost, arc)
            continue
        if degrees[kept] < degrees[absorbed]:
            kept, absorbed = absorbed, kept
        merges[done, 0], merges[done, 1], costs[done] = nodes[kept], nodes[absorbed], cost
        nodes[kept], areas[kept], lengths[arc] = count + done, areas[kept] + areas[absorbed], 0
        done += 1
        waiting = head[absorbed]
        while waiting >= 0:
            end, waiting = waiting, following[waiting]
            arc, side = end >> 1, end & 1
            if lengths[arc] == 0:
                continue
            other = ends[arc, 1 - side]
            _forget(arc, ends, chains)
            parallel_arc = _arc_between(kept, other, arc, ends, chains)
            if parallel_arc == arc:
                ends[arc, side], following[end], head[kept] = kept, head[kept], end
                degrees[kept] += 1
            else:
                totals[parallel_arc] += totals[arc]
                lengths[parallel_arc] += lengths[arc]
                lengths[arc] = 0
                cost = _cost(totals[parallel_arc], lengths[parallel_arc], areas[kept], areas[other], small)
                size = heap_push(keys, queued, size, cost, parallel_arc)
    return merges, costs
