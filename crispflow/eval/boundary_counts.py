"""One image's part of the BSDS boundary benchmark (Martin et al. 2004; Arbeláez et al. 2011)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from crispflow.eval.assignment import match_sequence
from crispflow.eval.curves import threshold_grid
from crispflow.eval.items import annotators
from crispflow.io.annotators import as_lines
from crispflow.ops.suppression import nms
from crispflow.ops.thinning import threshold_sequence
from crispflow.types import InputError, as_edges, require_same_size
from crispflow.types.edge_map import checked_already

MATCHING = "one to one for each annotator: the most pairs, then the least distance; exact and deterministic"
NMS = "triangle smoothing of radius 1, radius 1, margin 1.01, border 5, then rounded to 8 bits"


def matching_radius(tolerance: float, shape: tuple[int, ...]) -> float:
    """The matching radius in pixels: ``tolerance`` times the diagonal."""
    if not 0 <= tolerance < 1:
        raise InputError(f"expected a tolerance as a share of the diagonal, such as 0.0075, got {tolerance}")
    return tolerance * math.hypot(*shape[:2])


def as_true_boundaries(truths: Any) -> list[np.ndarray]:
    """Boundary ground truth as one ``(H, W)`` bool map per annotator, from one map, a list or a stack."""
    return [as_lines(plane) for plane in annotators(truths)]


def as_edges_and_boundaries(edges: Any, truths: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    """Validate an edge map and its ground truth: ``(H, W)`` float32, and a bool map per annotator. Takes a ``ucm2``."""
    strength, lines = as_edges(edges, warn=False).strength, as_true_boundaries(truths)
    if strength.shape == tuple(2 * side + 1 for side in lines[0].shape):
        strength = strength[2::2, 2::2].copy()
    require_same_size("the edge map", strength.shape, "its ground truth", lines[0].shape)
    return strength, lines


def benchmark_nms(strength: np.ndarray) -> np.ndarray:
    """The benchmark's NMS, then rounding to 8 bits, which is part of its protocol because it reads PNGs."""
    return np.rint(np.asarray(nms(checked_already(strength))) * 255) / np.float32(255)


def boundary_counts(
    strength: np.ndarray,
    lines: list[np.ndarray],
    tolerances: Sequence[float],
    thresholds: int,
    thin: bool,
    ignored: np.ndarray | None = None,
) -> np.ndarray:
    """``(len(tolerances), T, 4)`` int64 counts, as in `Curve`. The thinning is shared between tolerances.

    Predicted pixels in ``ignored``, which must be out of the ground truth's reach, are left out after thinning.
    """
    # In float32, a value that stands for exactly a threshold passes it.
    masks = threshold_sequence(strength, threshold_grid(thresholds).astype(np.float32), thinned=thin)
    predicted = masks.sizes if ignored is None else masks.sizes_within(~ignored)
    true_pixels = np.full(thresholds, sum(map(np.count_nonzero, lines)))
    counts = []
    for tolerance in tolerances:
        matching = match_sequence(masks, lines, matching_radius(tolerance, strength.shape))
        highest_first = np.column_stack([matching.recalled, true_pixels, matching.correct, predicted])
        counts.append(highest_first[::-1])
    return np.array(counts)


def boundary_verdicts(
    edges: Any, truths: Any, threshold: float, *, tolerance: float = 0.0075, nms: bool = True, thin: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """True positives, false positives and missed ground-truth pixels at one threshold: three ``(H, W)`` bool maps."""
    strength, lines = as_edges_and_boundaries(edges, truths)
    masks = threshold_sequence(
        benchmark_nms(strength) if nms else strength, np.array([threshold], np.float32), thinned=thin
    )
    true, missed = np.zeros((2, *strength.shape), bool)
    matching = match_sequence(masks, lines, matching_radius(tolerance, true.shape))
    for pairs, line in zip(matching.pairs, lines, strict=True):
        true.flat[pairs[:, 0]] = True
        missed.flat[np.setdiff1d(np.flatnonzero(line), pairs[:, 1])] = True
    return true, masks.last() & ~true, missed
