"""Few and small windows that cover a band round a class's outlines."""

import cv2
import numpy as np

from crispflow.pipelines.segmentation.score_patches import Window

# Windows are made of square blocks of so many pixels.
BLOCK = 16
# In blocks: the context round the part of a window that is kept, the longest side of that part, the side below
# which no split is tried, and what one more window costs beside its area.
_CONTEXT, _LONGEST, _SHORTEST, _OVERHEAD = 1, 34, 6, 70
_LEAST_DOUBT = 0.1


def outline_windows(plane: np.ndarray, shape: tuple[int, ...]) -> list[tuple[Window, Window]]:
    """For ``(h, w)`` probabilities that span ``(H, W)``: disjoint parts of the image, each with a window round it.

    The parts cover all that is within a block of where the probability changes or is uncertain. A window's sides
    are multiples of `BLOCK`, so it may overhang the image below and to the right.
    """
    square = np.ones((3, 3), np.uint8)
    is_changing = cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, square) > _LEAST_DOUBT
    rows, columns = np.nonzero(is_changing | (np.abs(plane - 0.5) < 0.5 - _LEAST_DOUBT))
    blocks = np.zeros([-(-side // BLOCK) for side in shape[:2]], np.uint8)
    steps = np.divide(shape[:2], plane.shape) / BLOCK
    blocks[((rows + 0.5) * steps[0]).astype(int), ((columns + 0.5) * steps[1]).astype(int)] = 1
    # A large cell spans several blocks.
    blocks = cv2.dilate(blocks, np.ones(2 * np.ceil(0.5 + steps / 2).astype(int) + 1, np.uint8))
    pairs = []
    for part in _cover(blocks, (slice(0, len(blocks)), slice(0, blocks.shape[1])))[1]:
        kept = [
            slice(span.start * BLOCK, min(span.stop * BLOCK, side)) for span, side in zip(part, shape, strict=False)
        ]
        seen = [
            slice(max(span.start - _CONTEXT, 0) * BLOCK, min(span.stop + _CONTEXT, count) * BLOCK)
            for span, count in zip(part, blocks.shape, strict=True)
        ]
        pairs.append(((kept[0], kept[1]), (seen[0], seen[1])))
    return pairs


def _cover(blocks: np.ndarray, area: Window) -> tuple[float, list[Window]]:
    """The cost and the boxes of the cheapest cover of the marked blocks that halving finds."""
    left, top, width, height = cv2.boundingRect(blocks[area])
    if not width:
        return 0, []
    top, left = top + area[0].start, left + area[1].start
    rows, columns = slice(top, top + height), slice(left, left + width)
    cost = (height + 2 * _CONTEXT) * (width + 2 * _CONTEXT) + _OVERHEAD
    if max(width, height) <= _SHORTEST:
        return cost, [(rows, columns)]
    if height > width:
        halves = (slice(top, top + height // 2), columns), (slice(top + height // 2, rows.stop), columns)
    else:
        halves = (rows, slice(left, left + width // 2)), (rows, slice(left + width // 2, columns.stop))
    (first_cost, first), (second_cost, second) = (_cover(blocks, half) for half in halves)
    if max(width, height) > _LONGEST or first_cost + second_cost < cost:
        return first_cost + second_cost, first + second
    return cost, [(rows, columns)]
