"""Telling the specks and holes that noise in a network's scores leaves in its labels from small objects."""

import cv2
import numpy as np
from skimage.measure import label

from crispflow.pipelines.hierarchy.graph import RegionGraph

# A pixel of outline with no edge under it costs as much as a strip so many cells wide. An edge of this strength
# divides that cost by e.
_OUTLINE_COST, _FAINT_EDGE = 1.5, 1 / 16
_CERTAIN, _PURE_SHARE = 0.98, 0.15
_PASSES = 3
_SMALL_CELLS, _SURE = 2, 0.9


def without_specks(
    labels: np.ndarray, margins: np.ndarray, strength: np.ndarray, winners: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    """Give a connected part its neighbour's label if no edge lies between them and the input was unsure of it.

    This is iterated conditional modes (Besag 1986) on a Potts model, with whole parts as its sites.

    Args:
        labels: ``(H, W)`` integers.
        margins: ``(H, W)``, by how much each label's probability leads the next one's.
        strength: ``(H, W)`` edges on the common scale.
        winners: ``(h, w)``, the coarse input's labels.
        confidence: ``(h, w)``, their probabilities.
    """
    if _is_exact(winners, confidence) or strength.min() == strength.max():
        return labels
    parts = label(labels, background=int(labels.min()) - 1, connectivity=1).astype(np.int32) - 1
    graph = RegionGraph.of(parts)
    given = np.empty(len(graph.areas), labels.dtype)
    given[parts] = labels

    at_cells = cv2.resize(parts, winners.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    is_certain = np.zeros(len(given), bool)
    is_certain[at_cells[(confidence >= _CERTAIN) & (given[at_cells] == winners)]] = True
    # An outline may lie a pixel beside its edge.
    support = graph.on_cracks(cv2.dilate(strength, np.ones((3, 3), np.uint8)))
    stride = (labels.size / winners.size) ** 0.5
    costs = graph.matrix(_OUTLINE_COST * stride * graph.lengths * graph.arc_means(np.exp(-support / _FAINT_EDGE)))

    evidence = np.bincount(parts.ravel(), margins.ravel())
    current, smallest_first = given.copy(), np.argsort(graph.areas, kind="stable")
    for part in np.tile(smallest_first[~is_certain[smallest_first]], _PASSES):
        arcs = slice(costs.indptr[part], costs.indptr[part + 1])
        options, option_of = np.unique([given[part], *current[costs.indices[arcs]]], return_inverse=True)
        savings = np.bincount(option_of, np.append(evidence[part], costs.data[arcs]))
        current[part] = options[savings.argmax()]
    return current[parts]


def small_objects(labels: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool: the parts of enlarged ``labels`` that cover at most two cells, of which the input is sure.

    ``confidence`` is ``(h, w)``, the probability of each cell's label.
    """
    parts = label(labels, background=int(labels.min()) - 1, connectivity=1).astype(np.int32)
    is_small = np.bincount(parts.ravel()) <= _SMALL_CELLS * labels.size / confidence.size
    at_cells = cv2.resize(parts, confidence.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return (is_small & (np.bincount(at_cells[confidence >= _SURE], minlength=len(is_small)) > 0))[parts]


def _is_exact(winners: np.ndarray, confidence: np.ndarray) -> bool:
    """Whether many cells along the outlines hold one class alone, as in labels or true shares, which have no noise."""
    on_outline = cv2.morphologyEx(winners.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    return bool((confidence[on_outline] > 1 - 1e-6).sum() >= _PURE_SHARE * on_outline.sum())
