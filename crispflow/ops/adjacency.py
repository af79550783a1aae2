"""Which regions of a label image touch, and where."""

import numpy as np

from crispflow.ops.kernels import filled, kernel


def border_pairs(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Region adjacency of an ``(H, W)`` image of labels in ``range(count)``, by 4-neighbours.

    Returns:
        pairs: ``(E, 2)`` int32, each pair of touching labels once, the smaller first.
        link: ``(B,)``, for each pair of neighbouring pixels that differ, its row in ``pairs``.
        here: ``(B,)`` flat index of the left or upper of those two pixels.
        there: ``(B,)`` flat index of the other.
    """
    return _border_pairs(np.require(labels, np.int32, ["C", "W"]).ravel(), labels.shape[1], count)


def symmetric_csr(pairs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The CSR adjacency of ``(E, 2)`` undirected pairs: ``starts``, ``neighbours`` and ``links``.

    Node ``n`` has the ``neighbours[starts[n]:starts[n + 1]]``; ``links`` gives their rows in ``pairs``.
    """
    ends = pairs.ravel()
    order = np.argsort(ends, kind="stable")
    starts = np.concatenate([[0], np.bincount(ends, minlength=count).cumsum()])
    return starts, ends[order ^ 1].astype(np.int32), order // 2


@kernel
def _border_pairs(labels: np.ndarray, width: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    here, there = np.empty(2 * len(labels), np.int64), np.empty(2 * len(labels), np.int64)
    # Borders are chained by their smaller label, which groups them without a sort.
    head, following = filled(count, -1, np.int64), np.empty(2 * len(labels), np.int64)
    borders = 0
    for row in range(0, len(labels), width):
        for pixel in range(row, row + width):
            for other, limit in ((pixel + 1, row + width), (pixel + width, len(labels))):
                if other < limit and labels[other] != labels[pixel]:
                    smaller = min(labels[pixel], labels[other])
                    here[borders], there[borders], following[borders] = pixel, other, head[smaller]
                    head[smaller] = borders
                    borders += 1
    pairs, link = np.empty((borders, 2), np.int32), np.empty(borders, np.int64)
    row_of = filled(count, -1, np.int64)
    found = 0
    for smaller in range(count):
        first_row, border = found, head[smaller]
        while border >= 0:
            larger = max(labels[here[border]], labels[there[border]])
            if row_of[larger] < first_row:
                row_of[larger] = found
                pairs[found, 0], pairs[found, 1] = smaller, larger
                found += 1
            link[border] = row_of[larger]
            border = following[border]
    return pairs[:found], link, here[:borders], there[:borders]
