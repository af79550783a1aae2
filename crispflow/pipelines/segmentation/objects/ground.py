"""Telling the ground from the objects that lie on it."""

import cv2
import numpy as np

from crispflow.ops.outlines import nearest_known
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.segmentation.objects.outlines import frame_labels

# The ground has this share of the frame. So has a region at the frame that is so many times as large as most.
_FRAME_SHARE, _MANY_TIMES = 0.25, 25
# A region shows the ground if its colour is nearer to that than this share of the objects' usual distance.
_LIKE_GROUND = 0.3
# In 8-bit Lab. Objects that differ less from the ground, as bubbles do, cannot be told from it by colour.
_LEAST_CONTRAST = 8
_CELL = 8


def ground_regions(graph: RegionGraph, lab: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """``(S,)`` bool: the regions round the objects, and the gaps between them that have the same colour.

    Where objects fill the picture, as in gravel, there is none.

    Args:
        lab: the ``(H, W, 3)`` uint8 image.
        colours: its ``(S, 3)`` means over the regions.
    """
    labels, areas = graph.superpixels, graph.areas
    frame = frame_labels(labels)
    on_frame = np.bincount(frame, minlength=len(areas)) / len(frame)
    is_ground = on_frame >= max(_FRAME_SHARE, on_frame.max() * 0.8)
    is_ground |= (on_frame > _FRAME_SHARE / 4) & (areas > _MANY_TIMES * np.median(areas))
    if is_ground.all() or not is_ground.any():
        return is_ground
    contrasts = np.linalg.norm(colours - _ground_colours(labels, is_ground, lab, colours), axis=1)
    usual = np.quantile(contrasts[~is_ground], 0.75)
    return is_ground | ((contrasts < _LIKE_GROUND * usual) & (usual > _LEAST_CONTRAST))


def _ground_colours(labels: np.ndarray, is_ground: np.ndarray, lab: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """``(S, 3)``: the colour of the ground nearest to each region, since light is seldom even."""
    size = [-(-side // _CELL) for side in labels.shape[::-1]]
    covers = cv2.resize(is_ground.view(np.uint8)[labels] * np.uint8(255), size, interpolation=cv2.INTER_AREA)
    found = np.tile(colours[is_ground].mean(axis=0), (len(colours), 1))
    if covers.max() == 255:
        filled = cv2.resize(lab, size, interpolation=cv2.INTER_AREA)[nearest_known(covers < 255)]
        found[cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)] = cv2.blur(filled, (5, 5))
    return found
