"""The final order by expected overlap: greedy facility location (Cornuéjols, Fisher and Nemhauser 1977)."""

from dataclasses import dataclass

import numpy as np

from crispflow.ops.kernels import filled, kernel, vector_kernel
from crispflow.pipelines.proposals.bitsets import area_table, as_proposals, set_areas, sets_of, shared_area
from crispflow.pipelines.proposals.diversity import Diversifier
from crispflow.types import Proposals

_SHORTLIST, _REORDERED = 1200, 200
# The ranker is too sure of its favourites, so its scores are flattened by this power.
_SCORE_POWER = 0.7


@dataclass(frozen=True)
class CoverageDiversifier(Diversifier):
    """`Diversifier`, with the first 200 chosen again so that each object's best overlap is expected to be highest.

    Each of its first 1,200 may be an object, with a chance that it shares with its near-duplicates. A proposal that
    is close to many of them then goes before one that scores higher alone. Scores stay with their ranks.

    Attributes:
        size_power: scores are first multiplied by this power of the share of the image that a candidate covers.
            That is for a ranker that learned from many parts and small things.
    """

    overlap_power: float = 2.0
    size_power: float = 0.0

    cacheable = thread_safe = True

    def _ordered(self, candidates: Proposals) -> Proposals:
        sets, areas = sets_of(candidates), np.bincount(candidates.superpixels.ravel())
        diverse = Diversifier(max(self.count, _SHORTLIST), self.overlap_power, self.duplicate)
        table, chances = area_table(areas), candidates.scores
        if self.size_power:
            chances = (chances * (set_areas(table, sets) / areas.sum()) ** self.size_power).astype(np.float32)
        rows, scores = diverse.choose(sets, chances, areas)
        shortlist = rows[:_SHORTLIST]
        ious = _pairwise_ious(sets[shortlist], set_areas(table, sets[shortlist]), table)
        first = _covering(ious, chances[shortlist] ** np.float32(_SCORE_POWER), _REORDERED)
        order = np.concatenate([rows[first], np.delete(rows, first)])[: self.count]
        return as_proposals(candidates.superpixels, sets[order], scores[: self.count])


@kernel
def _pairwise_ious(sets: np.ndarray, areas: np.ndarray, table: np.ndarray) -> np.ndarray:
    ious = np.empty((len(sets), len(sets)), np.float32)
    for row in range(len(sets)):
        ious[row, row] = 1
        for other in range(row):
            shared = shared_area(table, sets, row, sets, other)
            ious[row, other] = ious[other, row] = shared / (areas[row] + areas[other] - shared)
    return ious


@vector_kernel
def _covering(ious: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The rows that raise ``sum(chances * ious[taken].max(axis=0))`` most, in turn."""
    size = len(scores)
    chances, gains, best = np.empty(size), filled(size, 0, np.float64), filled(size, 0, np.float32)
    for row in range(size):
        duplicates = 0.0
        for other in range(size):
            duplicates += np.float64(ious[row, other]) ** 7
        chances[row] = scores[row] / duplicates
        for other in range(size):
            gains[other] += chances[row] * ious[row, other]
    taken = np.empty(min(count, size), np.int64)
    for rank in range(len(taken)):
        chosen = 0
        for row in range(size):
            chosen = row if gains[row] > gains[chosen] else chosen
        taken[rank], gains[chosen] = chosen, -1
        for row in range(size):
            before, after = best[row], ious[chosen, row]
            if after > before:
                best[row] = after
                for other in range(size):
                    gains[other] -= chances[row] * (min(max(ious[row, other], before), after) - before)
    return taken
