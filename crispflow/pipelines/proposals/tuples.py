"""MCG's candidates: single regions of a tree, and pairs, triples and quadruples of adjacent ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.ops.kernels import inline_kernel, kernel, parallel_map
from crispflow.pipelines.proposals.bitsets import as_proposals, first_occurrences, hash_set, intersects
from crispflow.pipelines.proposals.models import read_model
from crispflow.pipelines.proposals.scene import Scene
from crispflow.types import Proposals


@dataclass(frozen=True)
class TupleGrouper:
    """Combinatorial grouping: the first tuples of each tree's four lists. ``weights`` hold how many of each."""

    weights: PathLike = "mcg"

    cacheable = thread_safe = True

    @cached_property
    def lengths(self) -> np.ndarray:
        """``(trees, 4)``. Trees beyond those that it was learned for get the last row."""
        return read_model(self.weights).tensors["lengths"]

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [read_model(self.weights).card]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        return {"lengths": self.lengths.tolist()}

    def load(self) -> None:
        _ = self.lengths

    def __call__(self, scene: Scene) -> Proposals:
        """Distinct candidates, with scores of zero."""
        return as_proposals(scene.superpixels, distinct_tuples(scene, self.lengths))


def tuple_lists(scene: Scene, lengths: np.ndarray) -> list[np.ndarray]:
    """The sets of every tree's singles, pairs, triples and quadruples, coarsest first, up to ``lengths``."""

    def of_tree(index: int) -> list[np.ndarray]:
        singles, *others = lengths[min(index, len(lengths) - 1)]
        regions, touched = scene.regions[index]
        # A shorter list is also filled while a longer one needs it to grow from.
        sets = np.empty((len(others), max(*others, 1), regions.shape[1]), np.uint64)
        counts, seen = np.zeros(len(others), np.int64), np.zeros(2 * (sets[..., 0].size + len(regions)), np.uint64)
        _tuples(regions, touched, np.array(others, np.int64), seen, sets, counts)
        return [
            regions[:singles],
            *(rows[:count] for rows, count in zip(sets, np.minimum(counts, others), strict=True)),
        ]

    return [rows for lists in parallel_map(of_tree, range(len(scene.regions))) for rows in lists]


def distinct_tuples(scene: Scene, lengths: np.ndarray) -> np.ndarray:
    """All `tuple_lists` in one, each set once."""
    sets = np.vstack(tuple_lists(scene, lengths))
    return sets[first_occurrences(sets)]


@inline_kernel
def _is_new(seen: np.ndarray, key: np.uint64) -> bool:
    """Enter a hash into a table with linear probing, where 0 is a free slot, and say whether it was missing."""
    slot = np.int64(key % np.uint64(len(seen)))
    while seen[slot] and seen[slot] != key:
        slot = (slot + 1) % len(seen)
    is_new, seen[slot] = seen[slot] != key, key
    return is_new


@kernel
def _tuples(
    regions: np.ndarray, touched: np.ndarray, wanted: np.ndarray, seen: np.ndarray, sets: np.ndarray, counts: np.ndarray
) -> None:
    """Enumerate tuples of adjacent regions: going down the tree, each region is joined with earlier ones in turn."""
    for row in range(len(regions)):
        _is_new(seen, hash_set(regions[row]))
    needed = len(wanted)
    for latest in range(len(regions)):
        smaller = regions[latest : latest + 1]
        for size in range(len(wanted)):
            while needed and counts[needed - 1] >= wanted[needed - 1]:
                needed -= 1
            if size >= needed:
                break
            grown, start = sets[size], counts[size]
            for row in range(len(smaller)):
                for other in range(latest):
                    if counts[size] < len(grown) and intersects(smaller, row, touched, other):
                        if intersects(smaller, row, regions, other):
                            continue
                        for word in range(regions.shape[1]):
                            grown[counts[size], word] = smaller[row, word] | regions[other, word]
                        counts[size] += _is_new(seen, hash_set(grown[counts[size]]))
            smaller = grown[start : counts[size]]
