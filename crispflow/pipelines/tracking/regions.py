"""The part of a frame that is searched, enlarged and cut into small regions along its edges."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.pipelines.flow.interpolate.geodesics import voronoi
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.types.labels import number_labels

# A region is about this many pixels wide, in the enlarged window.
REGION_SIDE = 8
# A window is enlarged until it has this share of the frame's pixels, but no more than so many times.
_WINDOW_SHARE, _MOST_ZOOM = 0.5, 2.5
# The cost of crossing a pixel: its edge strength, so much for each unit of its Lab gradient, and a constant.
_GRADIENT_COST, _FLAT_COST = 0.007, 0.01


@dataclass(frozen=True)
class Window:
    """A rectangle of a frame, and the ``(width, height)`` that it is enlarged to."""

    place: tuple[slice, slice]
    size: tuple[int, int]

    @classmethod
    def around(cls, mask: np.ndarray, margin: int) -> "Window":
        """The bounding box of an ``(H, W)`` bool mask that is not empty, with ``margin`` px on each side."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        bottom, right = min(top + height + margin, mask.shape[0]), min(left + width + margin, mask.shape[1])
        place = np.s_[max(0, top - margin) : bottom, max(0, left - margin) : right]
        height, width = mask[place].shape
        zoom = min(max(1, math.sqrt(_WINDOW_SHARE * mask.size / (height * width))), _MOST_ZOOM)
        across, down = (REGION_SIDE * math.ceil(side * zoom / REGION_SIDE) for side in (width, height))
        return cls(place, (across, down))

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Window":
        """All of a frame."""
        return cls.around(np.ones(shape[:2], bool), 0)

    @property
    def zoom(self) -> float:
        """Its pixels for one of the frame's."""
        return self.size[0] / (self.place[1].stop - self.place[1].start)

    def cut(self, values: np.ndarray) -> np.ndarray:
        """This part of an image or a float32 map, enlarged bilinearly."""
        return cv2.resize(values[self.place], self.size)

    def cut_labels(self, labels: np.ndarray) -> np.ndarray:
        """This part of a uint8 or int32 label image, enlarged."""
        return cv2.resize(labels[self.place], self.size, interpolation=cv2.INTER_NEAREST_EXACT)

    def paste(self, labels: np.ndarray, shape: tuple[int, ...], outside: int) -> np.ndarray:
        """The inverse of `cut_labels`, for a frame of this shape."""
        frame = np.full(shape[:2], outside, labels.dtype)
        frame[self.place] = cv2.resize(labels, frame[self.place].shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return frame


def split_into_regions(lab: np.ndarray, strength: np.ndarray, labels: np.ndarray) -> RegionGraph:
    """The geodesic Voronoi cells of a grid of seeds, each divided where the ``labels`` change.

    Args:
        lab: ``(h, w, 3)`` float32 colours, with sides that are multiples of `REGION_SIDE`.
        strength: ``(h, w)`` float32 edges, on the pixels' centres.
        labels: ``(h, w)`` uint8.
    """
    dx, dy = (cv2.Sobel(lab, -1, x, 1 - x, scale=1 / 8) for x in (1, 0))
    gradient = np.sqrt(np.einsum("yxc,yxc->yx", dx, dx) + np.einsum("yxc,yxc->yx", dy, dy))
    cost = strength + np.float32(_GRADIENT_COST) * gradient + np.float32(_FLAT_COST)
    cells = voronoi(_seeds(cost), cost, tolerance=0.05)[0]
    return RegionGraph.of(number_labels(cells * (int(labels.max()) + 1) + labels)[1])


def _seeds(cost: np.ndarray) -> np.ndarray:
    """``(N, 2)`` ``(x, y)``: the cheapest inner pixel of each square, since a seed on an edge would cross it."""
    rows, columns, inner = cost.shape[0] // REGION_SIDE, cost.shape[1] // REGION_SIDE, REGION_SIDE - 2
    squares = cv2.blur(cost, (3, 3)).reshape(rows, REGION_SIDE, columns, REGION_SIDE).swapaxes(1, 2)
    down, across = np.divmod(squares[:, :, 1:-1, 1:-1].reshape(rows, columns, -1).argmin(axis=2), inner)
    top, left = np.indices((rows, columns)) * REGION_SIDE + 1
    return np.dstack([left + across, top + down]).reshape(-1, 2)
