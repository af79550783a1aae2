"""Hints on a large image, which is worked on shrunken or in part."""

import math

import numpy as np

from crispflow.pipelines.segmentation.hints.hints import BACKGROUND, OBJECT, Hints
from crispflow.pipelines.segmentation.score_patches import Patch, Window, intersection, relative


def surroundings(hints: Hints, least_shape: tuple[int, ...]) -> Window:
    """The rows and columns round the box: twice its size, at least ``least_shape``, and with every object mark."""
    height, width = hints.marks.shape
    if hints.box is None:
        return slice(0, height), slice(0, width)
    columns, rows = hints.points(OBJECT).T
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
        columns, rows = hints.points(kind).T
        marks[rows * shape[0] // height, columns * shape[1] // width] = kind
    if hints.box is None:
        return Hints(marks)
    x0, y0, x1, y1 = np.multiply(hints.box, shape[1::-1] * 2) / ((width, height) * 2)
    return Hints(marks, (math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)))


def obeying(hints: Hints, mask: Patch) -> Patch:
    """A bool mask at the hints' size, cut to the box and with every marked pixel as it was marked."""
    x0, y0, x1, y1 = hints.box or (0, 0, *hints.marks.shape[::-1])
    kept, on = intersection(mask.window, (slice(y0, y1), slice(x0, x1))), hints.points(OBJECT)
    rows, columns = (
        slice(int(marked.min(initial=span.start)), int(marked.max(initial=span.stop - 1)) + 1)
        for span, marked in zip(kept, on.T[::-1], strict=True)
    )
    inside = mask.scores
    if not mask.window == kept == (rows, columns):
        inside = np.zeros((rows.stop - rows.start, columns.stop - columns.start), bool)
        inside[relative(kept, (rows, columns))] = mask.scores[relative(kept, mask.window)]
    for kind in (OBJECT, BACKGROUND):
        x, y = (hints.points(kind) - (columns.start, rows.start)).T
        is_within = (x >= 0) & (x < inside.shape[1]) & (y >= 0) & (y < inside.shape[0])
        inside[y[is_within], x[is_within]] = kind == OBJECT
    return Patch((rows, columns), inside)
