"""Choosing the length of each of MCG's candidate lists, along the Pareto front of count against overlap."""

import numpy as np

MAX_LENGTHS = np.array([2048, 4096, 4096, 4096])
STEPS = np.array([0, *np.geomspace(32, 4096, 15).round()], int)


def overlaps_by_length(ious: np.ndarray) -> np.ndarray:
    """``(O, len(STEPS))``: each object's best among the first so many of a list's ``(O, N)`` IoUs."""
    best = np.maximum.accumulate(np.pad(ious, ((0, 0), (1, 0))), axis=1)
    return best[:, np.minimum(STEPS, ious.shape[1])]


def pareto_lengths(overlaps: np.ndarray, budget: int) -> np.ndarray:
    """Greedy choice of ``(L,)`` lengths from ``(L, O, len(STEPS))`` overlaps, by the largest gain per candidate."""
    chosen, best = np.zeros(len(overlaps), int), np.zeros(overlaps.shape[1])
    while True:
        extra = STEPS - STEPS[chosen, None]
        gains = (overlaps - best[:, None]).clip(0).mean(axis=1)
        gain_per_candidate = np.where((extra > 0) & (extra <= budget - STEPS[chosen].sum()), gains / extra.clip(1), 0)
        if not gain_per_candidate.any():
            return STEPS[chosen]
        index, step = np.unravel_index(gain_per_candidate.argmax(), gain_per_candidate.shape)
        chosen[index], best = step, np.maximum(best, overlaps[index, :, step])
