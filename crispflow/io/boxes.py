"""Tables of boxes, under the column names that detectors and annotation tools use."""

import warnings
from pathlib import Path

import numpy as np

from crispflow.io.tables import load_table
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
_SCORES = ("score", "scores", "confidence", "conf", "probability", "prob")
_IMAGES = ("image", "imageid", "imagename", "imagepath", "file", "filename", "frame")


def load_boxes(path: Path) -> np.ndarray:
    """One image's ``(N, 4)`` float64 ``x0, y0, x1, y1``, best first.

    A column of scores gives the order, except under our own names, where the rows are ranked already.
    """
    table = load_table(path, _LAYOUTS)
    boxes, layout = table.coordinates(_LAYOUTS)
    if not (table.names or table.rows):
        warnings.warn(f"{path}: the file is empty, and counts as no boxes", stacklevel=2)
    if table.has_further_coordinates():
        message = f"the first four numbers of a row are taken for {OWN_LAYOUT}; if that is wrong, add a header"
        warnings.warn(f"{path}: {message}", stacklevel=2)
    for name in _IMAGES:
        if name in table.names and len(set(table.texts(name)) - {""}) > 1:
            raise InputError(f"expected the boxes of one image, but the column {name} names several")
    if _LAYOUTS[layout] == "centre":
        boxes[:, :2] -= boxes[:, 2:] / 2
    if _LAYOUTS[layout] != "corners":
        boxes[:, 2:] += boxes[:, :2]
    score = next((name for name in _SCORES if name in table.names), None)
    if score is None or layout == OWN_LAYOUT:
        return boxes
    return boxes[np.argsort(-table.numbers([score])[:, 0], kind="stable")]
