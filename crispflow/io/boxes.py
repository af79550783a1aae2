"""Tables of boxes, under the column names that detectors and annotation tools use."""

import warnings
from pathlib import Path

import numpy as np

from crispflow.io.numerals import readings
from crispflow.io.tables import SCORE_NAMES, Table, load_table
from crispflow.types import InputError

OWN_LAYOUT = "x0 y0 x1 y1"
_CORNERS = (
    *(OWN_LAYOUT, "x1 y1 x2 y2", "xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom"),
    *("xtl ytl xbr ybr", "xstart ystart xend yend", "startx starty endx endy", "mincol minrow maxcol maxrow"),
    # scikit-image's regionprops_table
    "bbox1 bbox0 bbox3 bbox2",
)
_ORIGINS = ("xmin ymin", "left top", "x0 y0", "x1 y1", "bx by", "x y")
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey")
_SIZES = ("w h", "width height")
# Corners come first, because beside them a width and a height are often the image's.
_PLAIN_LAYOUTS = {
    **dict.fromkeys(_CORNERS, "corners"),
    **{f"{centre} {size}": "centre" for centre in _CENTRES for size in _SIZES},
    **{f"{origin} {size}": "origin" for origin in _ORIGINS for size in _SIZES},
}
_LAYOUTS = {
    " ".join(prefix + name for name in layout.split()): kind
    for prefix in ("", "bbox", "box", "bb")
    for layout, kind in _PLAIN_LAYOUTS.items()
}
_IMAGES = ("image", "imageid", "imagename", "imagepath", "file", "filename", "frame")


def load_boxes(path: Path) -> np.ndarray:
    """One image's ``(N, 4)`` float64 ``x0, y0, x1, y1``, best first: by their scores, if a column has them."""
    table = load_table(path, _LAYOUTS)
    boxes, layout = table.coordinates(_LAYOUTS)
    if not (table.names or table.rows):
        warnings.warn(f"{path}: the file has no rows, and counts as no boxes", stacklevel=2)
    if not table.names and _has_large_fifth_number(table):
        message = f"the first four numbers of a row are taken for {OWN_LAYOUT}; if that is wrong, add a header"
        warnings.warn(f"{path}: {message}", stacklevel=2)
    for name in _IMAGES:
        if name in table.names and len(set(table.texts(name)) - {""}) > 1:
            raise InputError(f"expected the boxes of one image, but the column {name} names several")
    if _LAYOUTS[layout] == "centre":
        boxes[:, :2] -= boxes[:, 2:] / 2
    if _LAYOUTS[layout] != "corners":
        boxes[:, 2:] += boxes[:, :2]
    score = next((name for name in SCORE_NAMES if name in table.names), None)
    if score is None:
        return boxes
    scores = table.numbers([score])[:, 0]
    if np.isnan(scores).any():
        raise InputError(f"line {table.rows[np.isnan(scores).argmax()].line}: the {score} is NaN, so it has no rank")
    return boxes[np.argsort(-scores, kind="stable")]


def _has_large_fifth_number(table: Table) -> bool:
    """Whether a fifth number is too large for a score, so that any four might be the box."""
    numbers = ([found for found in map(readings, row.fields) if found] for row in table.rows)
    return any(min(own[4].values()) >= 2 for own in numbers if len(own) > 4)
