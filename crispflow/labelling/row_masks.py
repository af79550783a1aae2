"""Masks as the page has them: ``{"top": y, "rows": [[x0, x1, x2, x3, ...], ...]}``, each row's runs with open ends."""

from itertools import pairwise
from typing import Any

import numpy as np

from crispflow.types import InputError
from crispflow.types.instances import Cutout


def to_rows(cutout: Cutout | None) -> dict[str, Any]:
    """From a cropped mask, or None for an empty one."""
    if cutout is None:
        return {"top": 0, "rows": []}
    changes = np.diff(cutout.mask, axis=1, prepend=False, append=False)
    rows, columns = np.divmod(np.flatnonzero(changes), changes.shape[1])
    ends, bounds = (columns + cutout.x).tolist(), rows.searchsorted(np.arange(len(changes) + 1)).tolist()
    return {"top": cutout.y, "rows": [ends[start:stop] for start, stop in pairwise(bounds)]}


def from_rows(mask: Any, shape: tuple[int, ...]) -> Cutout:
    """The mask that the page sent for an image of ``(H, W)``. It must not be empty."""
    top, rows = int(mask["top"]), mask["rows"]
    ends = np.array([end for row in rows for end in row], np.int64)
    if not len(ends) or any(len(row) % 2 for row in rows):
        raise InputError("expected a mask with one or more runs of pixels")
    if top < 0 or top + len(rows) > shape[0] or ends.min() < 0 or ends.max() > shape[1]:
        raise InputError("the mask reaches beyond the image")
    left = int(ends.min())
    pixels = np.zeros((len(rows), ends.max() - left), bool)
    for line, row in zip(pixels, rows, strict=True):
        for start, stop in zip(row[::2], row[1::2], strict=True):
            line[int(start) - left : int(stop) - left] = True
    if (found := Cutout.of(pixels)) is None:
        raise InputError("expected a mask with one or more runs of pixels")
    return found.moved(left, top)
