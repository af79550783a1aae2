"""Matching the unexplained nodes of two frames by their features."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.kernels import parallel_range, vector_kernel
from crispflow.pipelines.flow.recover.node_features import LEVELS, NodeFeatures
from crispflow.pipelines.flow.recover.unexplained import STEP, Unexplained

# More nodes than these are thinned out evenly, which bounds the time.
_MOST_SOURCES, _MOST_TARGETS = 1800, 2600
# A cost of 1 is that of unrelated features, of this difference in Lab, or of ending so many px from the expected place.
_COLOUR_SCALE, _REACH = 32.0, 200.0
# A match that is this many px from its neighbours' pays half of the highest price for that.
_COHERENCE_SCALE, _INCOHERENCE = 14.0, 0.45
_ROUNDS = 2
_OFFSETS = np.array([(x, y) for y in range(-2, 3) for x in range(-2, 3)])


@dataclass(frozen=True, eq=False)
class Pairing:
    """One match for each of N nodes of the first frame.

    Attributes:
        sources: ``(N, 2)`` ``(x, y)`` in nodes, on a grid of ``spacing``; ``targets`` are their matches.
        motion: ``(N, 2)`` float32 px, the matches' displacement, smoothed among neighbours that agree.
        evidence: ``(N, F)`` float32, how well each fits, and how it compares with its rivals.
        neighbours: ``(N, 25)`` indices of the sources round each, and ``affinities`` their weights, which sum to 1.
    """

    sources: np.ndarray
    spacing: int
    targets: np.ndarray
    motion: np.ndarray
    evidence: np.ndarray
    neighbours: np.ndarray
    affinities: np.ndarray

    def around(self, values: np.ndarray) -> np.ndarray:
        """The mean of ``(N,)`` values over each source's neighbours of like colour."""
        return (self.affinities * values[self.neighbours]).sum(axis=1)


def pair_nodes(left: Unexplained, ours: NodeFeatures, theirs: NodeFeatures, expected: np.ndarray) -> Pairing:
    """Each frame must have an unexplained node. ``expected`` is the ``(h, w, 2)`` motion near which to search.

    The nearest features are taken, and then again with a price for straying from the neighbours' matches.
    """
    sources, spacing = _thinned(left.in_first, _MOST_SOURCES)
    # A limb may end partly where it hid something of its own colour.
    targets, _ = _thinned(cv2.dilate(left.in_second.view(np.uint8), np.ones((3, 3), np.uint8)) > 0, _MOST_TARGETS)
    here, there = tuple(sources.T[::-1]), tuple(targets.T[::-1])
    own, own_colours, colours = ours.at(sources), left.colours[0][here], left.colours[1][there]
    costs = own @ theirs.at(targets).T
    starts, ends = np.float32(STEP) * sources.astype(np.float32), np.float32(STEP) * targets.astype(np.float32)
    end_columns = np.ascontiguousarray(np.column_stack([ends, colours]).T)
    parallel_range(_to_costs, len(costs), costs, np.column_stack([starts + expected[here], own_colours]), end_columns)
    least_of_source, least_of_target, best_source = costs.min(axis=1), costs.min(axis=0), costs.argmin(axis=0)

    neighbours, affinities = _neighbours(sources, spacing, own_colours, left.error.shape)
    chosen, guesses, everyone = np.empty(len(sources), np.int64), starts, np.arange(len(sources))
    for turn in range(1 + _ROUNDS):
        # A target that suits many sources is dearer to all but its best one.
        price = np.float32(_INCOHERENCE * (turn > 0))
        parallel_range(_cheapest, len(costs), costs, -0.5 * least_of_target, guesses, end_columns, price, chosen)
        motion, cost = ends[chosen] - starts, costs[everyone, chosen]
        trust = np.exp(-3 * (2 * cost - least_of_target[chosen]))
        smooth, agreement = _consensus(motion, neighbours, affinities * (trust[neighbours] + 1e-9))
        guesses = starts + smooth

    stayed = theirs.at(sources + left.flow[here] / STEP)
    evidence = [
        cost,
        cost - least_of_source,
        cost - least_of_target[chosen],
        1 - np.einsum("nc,nc->n", own, stayed) / LEVELS**2,
        np.log1p(np.linalg.norm(own_colours - colours[chosen], axis=1)),
        np.log1p(np.linalg.norm(starts[best_source[chosen]] - starts, axis=1)),
        np.log1p(np.linalg.norm(motion - smooth, axis=1)),
        np.log(np.bincount(chosen)[chosen]),
        agreement,
    ]
    return Pairing(sources, spacing, targets[chosen], smooth, np.column_stack(evidence), neighbours, affinities)


def _thinned(is_marked: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """``(N, 2)`` ``(x, y)`` of the marked nodes on the finest grid that has no more than ``most``, and its spacing."""
    nodes, spacing = np.argwhere(is_marked)[:, ::-1], 1
    while len(kept := nodes[((nodes - nodes[0]) % spacing == 0).all(axis=1)]) > most:
        spacing += 1
    return kept, spacing


def _neighbours(
    sources: np.ndarray, spacing: int, colours: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    margin = 2 * spacing
    numbers = np.full(np.add(shape, 2 * margin), -1)
    numbers[sources[:, 1] + margin, sources[:, 0] + margin] = np.arange(len(sources))
    places = sources[:, None] + margin + spacing * _OFFSETS
    found = numbers[places[..., 1], places[..., 0]]
    differences = np.square(colours[found] - colours[:, None]).sum(axis=2)
    weights = (found >= 0) * np.exp(-differences / (2 * 14**2) - np.square(_OFFSETS).sum(axis=1) / 12)
    return found, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _consensus(motion: np.ndarray, neighbours: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mode of each source's neighbours' motions, by mean shift from their mean; and the weight's share in it."""
    u, v, weights = motion[:, 0][neighbours], motion[:, 1][neighbours], weights / weights.sum(axis=1, keepdims=True)
    near = weights
    for scale in (24, 12, 8, 8):
        mode = [(near * part).sum(axis=1, keepdims=True) / near.sum(axis=1, keepdims=True) for part in (u, v)]
        near = weights / np.square(1 + (np.square(u - mode[0]) + np.square(v - mode[1])) / scale**2)
    return np.hstack(mode).astype(np.float32), near.sum(axis=1)


@vector_kernel
def _to_costs(start: int, stop: int, products: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
    """In place. Sources are rows, and targets columns, of x, y, L, a and b."""
    far, unlike, unit = np.float32(_REACH**-2), np.float32(_COLOUR_SCALE**-2), np.float32(1 / LEVELS**2)
    for row in range(start, stop):
        x, y, light, a, b = sources[row, 0], sources[row, 1], sources[row, 2], sources[row, 3], sources[row, 4]
        for column in range(products.shape[1]):
            distance = (targets[0, column] - x) ** 2 + (targets[1, column] - y) ** 2
            colour = (targets[2, column] - light) ** 2 + (targets[3, column] - a) ** 2 + (targets[4, column] - b) ** 2
            products[row, column] = np.float32(1) - products[row, column] * unit + distance * far + colour * unlike


@vector_kernel
def _cheapest(
    start: int,
    stop: int,
    costs: np.ndarray,
    tolls: np.ndarray,
    guesses: np.ndarray,
    targets: np.ndarray,
    price: np.float32,
    chosen: np.ndarray,
) -> None:
    totals, half = np.empty(costs.shape[1], np.float32), np.float32(_COHERENCE_SCALE**2)
    for row in range(start, stop):
        x, y = guesses[row, 0], guesses[row, 1]
        for column in range(costs.shape[1]):
            apart = (targets[0, column] - x) ** 2 + (targets[1, column] - y) ** 2
            totals[column] = costs[row, column] + tolls[column] + price * apart / (apart + half)
        best, least = 0, totals[0]
        for column in range(costs.shape[1]):
            if totals[column] < least:
                best, least = column, totals[column]
        chosen[row] = best
