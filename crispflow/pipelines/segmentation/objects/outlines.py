"""The last touches to objects' outlines, and their scores."""

import numpy as np
from scipy.ndimage import find_objects

from crispflow.ops.outlines import distance_to
from crispflow.pipelines.hierarchy.graph import RegionGraph

# A step is sharp if it spans this distance in RGB, and the pixels next to it are within this share of its two ends.
_LEAST_STEP, _SETTLED = 40, 0.12
# Scans and crops often end in a few lines of another colour. Such a sliver's half width, in pixels, is within this
# share of its length along the frame, and within these bounds.
_SLIVER_SHARE, _SLIVER_DEPTHS = 0.1, (2, 4)
# A region's mean strength over its outline's.
_FULL_OF_LINE = 0.6


def snap_to_steps(labels: np.ndarray, image: np.ndarray) -> None:
    """Move outlines by a pixel, in place, to the middle of a sharp step in colour. Areas are then unbiased."""
    for own, colours in ((labels, image), (labels.T, image.swapaxes(0, 1))):
        y, x = np.nonzero((own[:, 2:-3] > 0) != (own[:, 3:-2] > 0))
        # Three pixels on each side of the outline, which lies between the columns x + 2 and x + 3.
        across = np.s_[y[:, None], x[:, None] + np.arange(6)]
        profiles, sides = colours[across].astype(np.float32), own[across]
        steps = profiles[:, 5] - profiles[:, 0]
        squares = np.square(steps).sum(axis=1)
        shares = np.einsum("npc,nc->np", profiles - profiles[:, :1], steps) / squares.clip(1)[:, None]
        is_sharp = (squares > _LEAST_STEP**2) & (np.abs(shares[:, [1, 4]] - (0, 1)) < _SETTLED).all(axis=1)
        is_sharp &= (sides[:, 0] == sides[:, 2]) & (sides[:, 3] == sides[:, 5])
        for column, other, is_wrong in ((2, 3, shares[:, 2] > 0.5), (3, 2, shares[:, 3] < 0.5)):
            moved = is_sharp & is_wrong
            own[y[moved], x[moved] + column] = sides[moved, other]


def mean_around(graph: RegionGraph, arcs: np.ndarray) -> np.ndarray:
    """``(S,)``: the mean of the ``(E,)`` arcs' strengths along each region's outline."""
    ends, count, lengths = graph.pairs.ravel(), len(graph.areas), graph.lengths.repeat(2)
    return np.bincount(ends, arcs.repeat(2) * lengths, count) / np.bincount(ends, lengths, count).clip(1)


def lies_in_a_line(graph: RegionGraph, arcs: np.ndarray, insides: np.ndarray) -> np.ndarray:
    """``(S,)`` bool: ripples in the broad line of a blurred outline, given each region's mean strength.

    A tiny object is as full of line, but it does not lie between two regions.
    """
    neighbours = np.bincount(graph.pairs.ravel(), minlength=len(insides))
    return (insides > _FULL_OF_LINE * mean_around(graph, arcs)) & (neighbours > 1)


def outline_scores(labels: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """By label, the mean strength of the edges along its outline; 0 for a sliver along the frame."""
    graph = RegionGraph.of(labels)
    scores = mean_around(graph, graph.arc_means(graph.on_cracks(strength)))
    boxes = find_objects(labels)
    for label, length in zip(*np.unique(frame_labels(labels), return_counts=True), strict=True):
        if label:
            depth = distance_to(~np.pad(labels[boxes[label - 1]] == label, 1)).max()
            scores[label] *= depth > np.clip(_SLIVER_SHARE * length, *_SLIVER_DEPTHS)
    return scores


def frame_labels(labels: np.ndarray) -> np.ndarray:
    """Those of all the pixels along the frame."""
    return np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
