"""Finding regions in a large image at a bounded size, and bringing them back to its own."""

import math
from typing import Literal

import numpy as np

from crispflow.ops.edge_scaling import enlarge_edges, shrink_edges
from crispflow.ops.label_scaling import enlarge_labels
from crispflow.ops.resizing import require_max_size, shrink
from crispflow.types import EdgeMap, EdgesLike, as_edges
from crispflow.types.limits import detector_pixels, require_pixels

MaxSize = int | Literal["auto"] | None
# About 775x580. The detectors and rankers learned at 500x375, and see texture in place of objects far above this.
AUTO_PIXELS = 450_000


def longer_side(max_size: MaxSize, shape: tuple[int, ...], auto_pixels: float = AUTO_PIXELS) -> int | None:
    """The bound on the longer side. ``auto`` bounds the area, which leaves a panorama enough rows."""
    if max_size == "auto":
        return math.ceil(max(shape[:2]) * math.sqrt(auto_pixels / (shape[0] * shape[1])))
    return None if max_size is None else require_max_size(max_size)


class WorkingSize:
    """Downsamples one call's inputs to the working size, and upsamples its results. A small image is unchanged.

    Attributes:
        full_image: ``(H, W, 3)`` uint8, as it was given.
        image: ``(h, w, 3)`` uint8.
        edges: at that size: those that the caller gave or that were detected ahead, or None.
    """

    def __init__(self, image: np.ndarray, edges: EdgesLike | None, max_size: int | None) -> None:
        self.full_image, self._full_edges = image, None if edges is None else as_edges(edges, image.shape)
        self.image, self.edges = shrink(image, max_size), self._full_edges
        self.is_shrunken = self.image.shape != image.shape
        if self.is_shrunken and self.edges is not None:
            self.edges = shrink_edges(self.edges, self.image.shape)
        self._enlarged: list[tuple[np.ndarray, np.ndarray]] = []

    def full_edges(self, edges: EdgeMap) -> EdgeMap:
        """The caller's own map, or else these edges of `image` at full size."""
        if self._full_edges is None:
            require_pixels(self.full_image.shape, detector_pixels(edges.planes), "this detector")
            self._full_edges = enlarge_edges(edges, np.asarray(self.full_image)) if self.is_shrunken else edges
        return self._full_edges

    def full_labels(self, labels: np.ndarray, edges: EdgeMap) -> np.ndarray:
        """``(h, w)`` labels at full size, along the `full_edges`. Equal labels give the same array."""
        if not self.is_shrunken:
            return labels
        for small, full in self._enlarged:
            if np.array_equal(small, labels):
                return full
        self._enlarged.append((labels, enlarge_labels(labels, self.full_edges(edges).strength)))
        return self._enlarged[-1][1]
