"""Hints on a large image, which is worked on shrunken or in part."""

import math

import numpy as np

from crispflow.pipelines.segmentation.hints import BACKGROUND, OBJECT, Hints

Window = tuple[slice, slice]


def surroundings(hints: Hints, least_shape: tuple[int, ...]) -> Window:
    """The rows and columns round the box: twice its size, at least ``least_shape``, and with every object mark."""
    height, width = hints.marks.shape
    if hints.box is None:
        return slice(0, height), slice(0, width)
    rows, columns = np.nonzero(hints.marks == OBJECT)
    x0, y0, x1, y1 = hints.box

    def span(start: int, stop: int, marked: np.ndarray, least: int, side: int) -> slice:
        start, stop = int(marked.min(initial=start)), int(marked.max(initial=stop - 1)) + 1
        length = min(max(2 * (stop - start), least), side)
        first = min(max((start + stop - length) // 2, 0), side - length)
        return slice(first, first + length)

    return span(y0, y1, rows, least_shape[0], height), span(x0, x1, columns, least_shape[1], width)


def cropped(hints: Hints, window: Window) -> Hints:
    """The hints of a window that holds the box."""
    corner = (window[1].start, window[0].start) * 2
    box = hints.box and tuple(edge - offset for edge, offset in zip(hints.box, corner, strict=True))
    return Hints(hints.marks[window], box)


def shrunken(hints: Hints, shape: tuple[int, ...]) -> Hints:
    """The hints at the size ``(h, w)``. Where marks of both kinds fall on one pixel, the object's stays."""
    height, width = hints.marks.shape
    if shape[:2] == (height, width):
        return hints
    marks = np.zeros(shape[:2], np.uint8)
    for kind in (BACKGROUND, OBJECT):
        rows, columns = np.nonzero(hints.marks == kind)
        marks[rows * shape[0] // height, columns * shape[1] // width] = kind
    if hints.box is None:
        return Hints(marks)
    x0, y0, x1, y1 = np.multiply(hints.box, shape[1::-1] * 2) / ((width, height) * 2)
    return Hints(marks, (math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)))


def obeying(hints: Hints, mask: np.ndarray) -> np.ndarray:
    """An enlarged ``(H, W)`` uint8 mask, cut to the box and with every marked pixel as it was marked."""
    x0, y0, x1, y1 = hints.box or (0, 0, *mask.shape[::-1])
    boxed = np.zeros_like(mask)
    boxed[y0:y1, x0:x1] = mask[y0:y1, x0:x1]
    return np.where(hints.marks, hints.marks == OBJECT, boxed)
