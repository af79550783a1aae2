"""Pictures of edges: against their ground truth, by category as in the CASENet paper, and side activations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from crispflow.eval.boundary_counts import boundary_verdicts
from crispflow.types import EdgeMap, InputError, as_edges

_TRUE, _FALSE, _MISSED = (0, 160, 0), (230, 0, 0), (40, 90, 255)
_LINE, _LEGEND_WIDTH = 16, 130
# A class is in the legend if it reaches this somewhere.
_SEEN = 0.5


def boundary_picture(edges: Any, truths: Any, threshold: float, **protocol: Any) -> np.ndarray:
    """Draw the boundary matches at one threshold: true positives green, false positives red, misses blue.

    ``protocol`` takes ``tolerance``, ``nms`` and ``thin`` as `crispflow.eval.boundaries` does.
    """
    true, false, missed = boundary_verdicts(edges, truths, threshold, **protocol)
    picture = np.full((*true.shape, 3), 255, np.uint8)
    for mask, colour in ((missed, _MISSED), (false, _FALSE), (true, _TRUE)):
        picture[mask] = colour
    return picture


def class_picture(edges: EdgeMap, *, legend: bool = True) -> np.ndarray:
    """Draw semantic edges on white: a hue per class, mixed by their responses, with the strongest as saturation."""
    edges = as_edges(edges)
    if edges.classes is None:
        raise InputError("expected edges with classes, as casenet gives them")
    count = len(edges.classes)
    hues = np.arange(count) * 255 / count
    weighted, total, strongest = np.zeros((3, *edges.shape), np.float32)
    for index in edges.present:
        weighted += np.float32(hues[index]) * edges.classes[index]
        total += edges.classes[index]
        np.maximum(strongest, edges.classes[index], out=strongest)
    picture = _from_hues(weighted / total.clip(1e-6), 255 * strongest)
    if not legend:
        return picture
    names = edges.class_names or [f"class {number + 1}" for number in range(count)]
    seen = [index for index in edges.present if edges.classes[index].max() >= _SEEN]
    sheet = Image.new("RGB", (picture.shape[1] + _LEGEND_WIDTH, max(len(picture), _LINE * len(seen) + 4)), "white")
    sheet.paste(Image.fromarray(picture))
    draw, colours = ImageDraw.Draw(sheet), _from_hues(hues[None], np.full((1, count), 255))[0]
    for row, index in enumerate(seen):
        left, top = picture.shape[1] + 6, 4 + _LINE * row
        draw.rectangle((left, top, left + 12, top + 12), tuple(colours[index].tolist()))
        draw.text((left + 18, top), names[index], "black")
    return np.array(sheet)


def sides_picture(sides: Mapping[str, Any]) -> np.ndarray:
    """Titled ``(H, W)`` maps in [0, 1] in a row, dark on white, such as a detector's ``sides(image)``."""
    tiles = []
    for title, plane in sides.items():
        grey = np.rint(255 * (1 - as_edges(plane, warn=False).strength)).astype(np.uint8)
        tile = Image.fromarray(np.pad(grey, ((_LINE, 0), (0, 4)), constant_values=220)).convert("RGB")
        ImageDraw.Draw(tile).text((4, 2), title, "black")
        tiles.append(np.asarray(tile))
    return np.hstack(tiles)


def _from_hues(hue: np.ndarray, saturation: np.ndarray) -> np.ndarray:
    planes = (hue, saturation, np.full(hue.shape, 255))
    return np.array(Image.merge("HSV", [Image.fromarray(np.rint(p).astype(np.uint8)) for p in planes]).convert("RGB"))
