"""The regions of an ultrametric contour map at many levels at once."""

import numpy as np

from crispflow.ops.kernels import inline_kernel, kernel


def ucm_partitions(ucm2: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut an ultrametric contour map at ascending ``thresholds``: the 8-connected components of ``ucm2 <= t``.

    Returns the finest regions, ``(H, W)`` labels 0 to S - 1, and ``(T, S)``: a name for the component that
    each of them lies in at each threshold.
    """
    levels = np.searchsorted(thresholds, ucm2).astype(np.uint16)
    levels[1::2, 1::2] = 0
    levels = np.pad(levels, 1, constant_values=len(thresholds))
    order = np.argsort(levels, axis=None, kind="stable")
    stops = np.bincount(levels.ravel(), minlength=len(thresholds)).cumsum()[: len(thresholds)]
    pixels = np.arange(levels.size).reshape(levels.shape)[2:-1:2, 2:-1:2]
    finest, groups = _flood(order, stops, levels.shape[1], pixels.ravel())
    return finest.reshape(pixels.shape), groups


@inline_kernel
def find_root(parents: np.ndarray, node: int) -> int:
    """A node's representative in a union-find forest, halving the path on the way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _flood(order: np.ndarray, stops: np.ndarray, width: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parents = np.full(len(order), -1, np.int64)
    finest, samples = np.empty(len(pixels), np.int32), np.empty(len(pixels), np.int64)
    groups = np.empty((0, 0), np.int64)
    for level in range(len(stops)):
        for cell in order[stops[level - 1] if level else 0 : stops[level]]:
            parents[cell] = root = cell
            for offset in (-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1):
                if parents[cell + offset] >= 0:
                    other = find_root(parents, cell + offset)
                    parents[max(root, other)] = min(root, other)
                    root = min(root, other)
        if level == 0:
            label_of, count = np.full(len(order), -1, np.int32), 0
            for index in range(len(pixels)):
                root = find_root(parents, pixels[index])
                if label_of[root] < 0:
                    label_of[root], samples[count] = count, root
                    count += 1
                finest[index] = label_of[root]
            groups = np.empty((len(stops), count), np.int64)
        for label in range(groups.shape[1]):
            groups[level, label] = find_root(parents, samples[label])
    return finest, groups
