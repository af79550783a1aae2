"""Pooling dense matches into fewer, more reliable ones."""

import numpy as np

from crispflow.ops.kernels import kernel
from crispflow.types import Matches


def pooled(matches: Matches, side: int) -> Matches:
    """Pool the matches of each motion in each ``side`` px square to their weighted mean, exact for affine flow.

    Squared scores add up, as the fits' weights do, and are then scaled so that the highest is 1.
    """
    squares = np.floor(matches.source / side).astype(np.int64)
    keys = (squares[:, 1] << 32) + squares[:, 0]
    order = np.argsort(keys, kind="stable")
    weights = np.ones(len(matches)) if matches.scores is None else np.maximum(matches.scores, 1e-3) ** 2.0
    groups = _groups(keys[order], matches.displacement[order], 1 + side / 8)
    totals = np.bincount(groups, weights[order])
    source, target = (
        np.column_stack([np.bincount(groups, (weights * axis)[order]) / totals for axis in points.T])
        for points in (matches.source, matches.target)
    )
    return Matches(source, target, np.sqrt(totals / totals.max()))


@kernel
def _groups(keys: np.ndarray, motion: np.ndarray, tolerance: float) -> np.ndarray:
    """Greedy clustering: each match joins the first group of its square whose first match has the same motion."""
    groups, leaders = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    first_of_square = count = 0
    for index in range(len(keys)):
        if index and keys[index] != keys[index - 1]:
            first_of_square = count
        group = first_of_square
        while group < count and (
            max(abs(motion[index, 0] - motion[leaders[group], 0]), abs(motion[index, 1] - motion[leaders[group], 1]))
            > tolerance
        ):
            group += 1
        if group == count:
            leaders[count] = index
            count += 1
        groups[index] = group
    return groups
