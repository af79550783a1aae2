"""Exact one-to-one matching of predicted to true boundary pixels, repaired from threshold to threshold.

The benchmark wants as many pairs as possible, then the least total distance. That is a matching of maximum
weight when a pair is worth ``_REWARD`` less its cost. Each pixel has a price (dual variable) of 0 or more. A matching
is optimal if the prices of any two pixels in range add up to at least their pair's worth, to exactly that if
they are matched, and if unmatched pixels have the price 0. A pixel that appears, or loses its partner, breaks
only the last rule, and one shortest-path search from it restores that (the Hungarian method).
"""

from dataclasses import dataclass

import numpy as np

from crispflow.ops.heap import heap_pop, heap_push
from crispflow.ops.kernels import kernel
from crispflow.ops.thinning import MaskSequence

# More than any sum of costs, so that one more pair outweighs any detour.
_REWARD = 1 << 44
# An absent pixel's price is so high that no search reaches it.
_ABSENT = 1 << 60
_FREE = -1


@dataclass(frozen=True)
class Matching:
    """The result of matching each mask of a sequence to each annotator.

    Attributes:
        recalled: for each mask, the pairs, added over annotators.
        correct: for each mask, its pixels that are matched to at least one annotator.
        pairs: for the last mask and each annotator, ``(M, 2)`` flat indices of predicted and true pixels.
    """

    recalled: np.ndarray
    correct: np.ndarray
    pairs: list[np.ndarray]


def match_sequence(masks: MaskSequence, truths: list[np.ndarray], radius: float) -> Matching:
    """Match within ``radius`` px, inclusive. A pair costs its distance in whole hundredths of a pixel."""
    reach = [min(int(radius), side - 1) for side in masks.shape]
    down, across = np.mgrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1].reshape(2, -1)
    distances = np.hypot(down, across)
    near = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= radius)]
    costs = np.rint(100 * distances[near]).astype(np.int32)
    padding = [(side, side) for side in reach]
    numbers = np.full(masks.shape, -1, np.int32)
    numbers.flat[masks.pixels] = np.arange(len(masks.pixels))
    numbers = np.pad(numbers, padding, constant_values=-1)
    offsets = down[near] * numbers.shape[1] + across[near]

    count, steps = len(masks.pixels), len(masks.sizes)
    recalled, correct = np.zeros((2, steps), np.int64)
    ever_matched = np.zeros((steps, count // 8 + 1), np.uint8)
    pairs = []
    for truth in truths:
        graph = _candidate_pairs(numbers.ravel(), count, np.flatnonzero(np.pad(truth, padding)), offsets, costs)
        mates = _match_all_steps(*graph, count, masks.changes, masks.starts, ever_matched, recalled, correct)[count:]
        pairs.append(np.column_stack([masks.pixels[mates[mates >= 0]], np.flatnonzero(truth)[mates >= 0]]))
    return Matching(recalled, correct, pairs)


@kernel
def _candidate_pairs(
    numbers: np.ndarray, count: int, truth: np.ndarray, offsets: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compressed rows of ``(neighbour, cost)``, nearest first. Predicted pixels come before the true ones."""
    starts = np.zeros(count + len(truth) + 2, np.int64)
    for index in range(len(truth)):
        for offset in offsets:
            other = numbers[truth[index] + offset]
            if other >= 0:
                starts[other + 2] += 1
                starts[count + index + 2] += 1
    starts = starts.cumsum()
    links = np.empty((starts[-1], 2), np.int32)
    for rank in range(len(offsets)):
        for index in range(len(truth)):
            other = numbers[truth[index] + offsets[rank]]
            if other >= 0:
                for node, neighbour in ((np.int64(other), count + index), (count + index, np.int64(other))):
                    slot = starts[node + 1]
                    links[slot, 0], links[slot, 1], starts[node + 1] = neighbour, costs[rank], slot + 1
    return starts[:-1], links


@kernel
def _match_all_steps(
    starts: np.ndarray,
    links: np.ndarray,
    count: int,
    changes: np.ndarray,
    steps: np.ndarray,
    ever_matched: np.ndarray,
    recalled: np.ndarray,
    correct: np.ndarray,
) -> np.ndarray:
    """Keep one annotator's matching optimal through all steps, add to the counts, and return the last mates."""
    nodes = len(starts) - 1
    prices, mates = np.zeros(nodes, np.int64), np.full(nodes, _FREE, np.int64)
    prices[:count] = _ABSENT
    distances = np.full(nodes, _ABSENT, np.int64)
    roots, parents, seen = np.empty((3, nodes), np.int64)
    keys, queue = np.empty((2, len(links) // 2 + 1), np.int64)
    for step in range(len(steps) - 1):
        pending = 0
        for node in changes[steps[step] : steps[step + 1]]:
            if prices[node] == _ABSENT:
                price = 0
                for link in range(starts[node], starts[node + 1]):
                    price = max(price, _REWARD - links[link, 1] - prices[links[link, 0]])
                prices[node], roots[pending] = price, node
                pending += 1
            else:
                if mates[node] != _FREE:
                    mates[mates[node]], roots[pending] = _FREE, mates[node]
                    pending += 1
                prices[node], mates[node] = _ABSENT, _FREE
        for root in roots[:pending]:
            if mates[root] == _FREE and prices[root] > 0:
                _augment(root, starts, links, prices, mates, distances, parents, seen, keys, queue)
        for node in range(count, nodes):
            mate = mates[node]
            if mate != _FREE:
                recalled[step] += 1
                correct[step] += 1 - (ever_matched[step, mate >> 3] >> (mate & 7) & 1)
                ever_matched[step, mate >> 3] |= 1 << (mate & 7)
    return mates


@kernel
def _augment(
    root: int,
    starts: np.ndarray,
    links: np.ndarray,
    prices: np.ndarray,
    mates: np.ndarray,
    distances: np.ndarray,
    parents: np.ndarray,
    seen: np.ndarray,
    keys: np.ndarray,
    queue: np.ndarray,
) -> None:
    """One shortest augmenting path from ``root``: to a free pixel opposite, or to one on its side of price 0."""
    best, end, end_is_opposite = prices[root], root, False
    node, distance, size, visited = root, 0, 0, 0
    while True:
        base = distance + prices[node] - _REWARD
        for link in range(starts[node], starts[node + 1]):
            least = base + links[link, 1]
            if least >= best:
                break
            other = links[link, 0]
            reached = least + prices[other]
            if reached >= best or reached >= distances[other]:
                continue
            parents[other] = node
            if mates[other] == _FREE:
                best, end, end_is_opposite = reached, other, True
                continue
            if distances[other] == _ABSENT:
                seen[visited] = other
                visited += 1
            distances[other] = reached
            size = heap_push(keys, queue, size, reached, other)
        while size and keys[0] > distances[queue[0]]:
            size = heap_pop(keys, queue, size)
        if size == 0 or keys[0] >= best:
            break
        distance, node = keys[0], mates[queue[0]]
        size = heap_pop(keys, queue, size)
        if distance + prices[node] < best:
            best, end, end_is_opposite = distance + prices[node], node, False

    prices[root] -= best
    for index in range(visited):
        other = seen[index]
        gain = max(best - distances[other], 0)
        prices[other] += gain
        prices[mates[other]] -= gain
        distances[other] = _ABSENT
    if not end_is_opposite:
        released, end = end, mates[end]
        mates[released] = _FREE
    while end != _FREE:
        node = parents[end]
        following = mates[node]
        mates[node], mates[end] = end, node
        end = following
