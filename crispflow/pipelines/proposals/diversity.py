"""The final order: maximum marginal relevance (Carbonell and Goldstein 1998), as MCG uses it."""

from dataclasses import dataclass, replace

import numpy as np

from crispflow.ops.heap import heap_pop, heap_push
from crispflow.ops.kernels import filled, inline_kernel, kernel, vector_kernel
from crispflow.pipelines.proposals.bitsets import area_table, as_proposals, sets_of, shared_area, word_area
from crispflow.types import InputError, Proposals
from crispflow.types.errors import require_positive


@dataclass(frozen=True)
class Diversifier:
    """Maximum marginal relevance: repeatedly takes the candidate whose score, discounted for overlap, is highest.

    Its value is its score times ``(1 - u) ** overlap_power``, where ``u`` is its largest IoU with them. Departures from
    MCG: overlap multiplies the score and is not subtracted, and a proposal keeps its value as its score, so
    that scores fall and sorting by them is harmless.

    Attributes:
        count: the most proposals.
        overlap_power: 0 keeps the ranker's order, and more favours variety.
        duplicate: a candidate that overlaps a taken one this much is dropped.
    """

    count: int = 3000
    overlap_power: float = 2.5
    duplicate: float = 0.95

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "count", "duplicate")
        if not 0 <= self.overlap_power < np.inf:
            raise InputError(f"overlap_power must be 0 or more, got {self.overlap_power}")

    def __call__(self, candidates: Proposals) -> Proposals:
        """The chosen candidates, best first."""
        if (candidates.scores < 0).any():
            raise InputError("expected the ranker's scores to be 0 or more")
        return self._ordered(candidates)

    def _ordered(self, candidates: Proposals) -> Proposals:
        sets = sets_of(candidates)
        rows, scores = self.choose(sets, candidates.scores, np.bincount(candidates.superpixels.ravel()))
        return as_proposals(candidates.superpixels, sets[rows], scores)

    def choose(self, sets: np.ndarray, scores: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chosen rows of bit sets and their new scores, given the superpixels' ``areas``."""
        settings = (min(int(self.count), len(sets)), float(self.overlap_power), float(self.duplicate))
        return _choose(sets, scores.astype(np.float64), area_table(areas), *settings)


@dataclass(frozen=True)
class BoxDiversifier(Diversifier):
    """`Diversifier` by the IoU of bounding boxes, for those who want boxes: many different masks share one."""

    cacheable = thread_safe = True

    def _ordered(self, candidates: Proposals) -> Proposals:
        sides, scores = candidates.boxes.T.astype(np.float32, order="C"), candidates.scores
        rows, values = _choose_boxes(
            sides, scores, min(int(self.count), len(scores)), self.overlap_power, self.duplicate
        )
        return replace(candidates[rows], scores=values)


@kernel
def _choose(
    sets: np.ndarray, scores: np.ndarray, table: np.ndarray, count: int, overlap_power: float, max_overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    words = sets.shape[1]
    keys, queued, size = np.empty(len(sets) + 1), np.empty(len(sets) + 1, np.int64), 0
    parts, areas = np.empty(sets.shape, np.int32), filled(len(sets), 0, np.int32)
    for row in range(len(sets)):
        for word in range(words):
            parts[row, word] = word_area(table, word, sets[row, word])
            areas[row] += parts[row, word]
        if areas[row]:
            size = heap_push(keys, queued, size, -scores[row], row)
    rows, values, taken = np.empty(count, np.int64), np.empty(count), 0
    taken_parts, taken_areas = np.empty((words, count), np.int32), np.empty(count, np.int32)
    # A value can only fall, so a candidate is compared with the newly taken only when it comes to the top.
    overlaps, compared, bounds = (
        filled(len(sets), 0, np.float64),
        filled(len(sets), 0, np.int64),
        np.empty(count, np.float32),
    )
    while size and taken < count:
        row = queued[0]
        size = heap_pop(keys, queued, size)
        overlap, start = overlaps[row], compared[row]
        _iou_bounds(parts, areas, row, taken_parts, taken_areas, start, taken, bounds)
        for other in range(start, taken):
            if bounds[other] > overlap:
                shared = shared_area(table, sets, row, sets, rows[other])
                overlap = max(overlap, shared / (areas[row] + taken_areas[other] - shared))
        overlaps[row], compared[row], value = overlap, taken, scores[row] * (1 - overlap) ** overlap_power
        if overlap >= max_overlap:
            continue
        if size and -value > keys[0]:
            size = heap_push(keys, queued, size, -value, row)
        else:
            rows[taken], values[taken], taken_areas[taken] = row, value, areas[row]
            for word in range(words):
                taken_parts[word, taken] = parts[row, word]
            taken += 1
    return rows[:taken], values[:taken]


@inline_kernel
def _iou_bounds(
    parts: np.ndarray,
    areas: np.ndarray,
    row: int,
    other_parts: np.ndarray,
    other_areas: np.ndarray,
    start: int,
    stop: int,
    bounds: np.ndarray,
) -> None:
    """Upper bounds on IoU: in each word two sets share at most the smaller area. A word's superpixels are adjacent."""
    span = range(np.uint64(start), np.uint64(stop))
    for other in span:
        bounds[other] = 0
    for word in range(parts.shape[1]):
        own = np.float32(parts[row, word])
        if own:
            for other in span:
                bounds[other] += min(own, np.float32(other_parts[word, other]))
    area = np.float32(areas[row])
    for other in span:
        bounds[other] /= area + np.float32(other_areas[other]) - bounds[other]


@vector_kernel
def _choose_boxes(
    sides: np.ndarray, scores: np.ndarray, count: int, overlap_power: float, max_overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    x0, y0, x1, y1 = sides[0], sides[1], sides[2], sides[3]
    areas, overlaps = (x1 - x0) * (y1 - y0), np.zeros_like(scores)
    values, rows, kept = np.where(areas > 0, scores, -1), np.empty(count, np.int64), np.empty(count)
    for taken in range(count):
        best = values.argmax()
        if values[best] < 0:
            return rows[:taken], kept[:taken]
        rows[taken], kept[taken], values[best] = best, values[best], -1
        for row in range(len(scores)):
            width, height = (
                min(x1[row], x1[best]) - max(x0[row], x0[best]),
                min(y1[row], y1[best]) - max(y0[row], y0[best]),
            )
            shared = max(width, 0) * max(height, 0)
            overlap = shared / (areas[row] + areas[best] - shared)
            if overlap > overlaps[row] and values[row] >= 0:
                overlaps[row] = overlap
                values[row] = scores[row] * max(1 - overlap, 0) ** overlap_power if overlap < max_overlap else -1
    return rows, kept
