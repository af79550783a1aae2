"""The region adjacency graph of superpixels."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from crispflow.ops.adjacency import border_pairs


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """A region adjacency graph. An arc is the border of two superpixels, and a crack is the side between two pixels.

    Attributes:
        superpixels: ``(H, W)`` int32 labels 0 to S - 1.
        areas: ``(S,)`` pixels.
        pairs: ``(E, 2)`` int32, each arc's superpixels, the smaller label first.
        lengths: ``(E,)`` cracks.
        arc: ``(B,)``, each crack's arc.
        here: ``(B,)`` flat index of the pixel to the left of or above each crack.
        there: ``(B,)`` that of the other pixel.
    """

    superpixels: np.ndarray
    areas: np.ndarray
    pairs: np.ndarray
    lengths: np.ndarray
    arc: np.ndarray
    here: np.ndarray
    there: np.ndarray

    @classmethod
    def of(cls, superpixels: np.ndarray) -> "RegionGraph":
        """Build it from ``(H, W)`` consecutive labels from 0."""
        areas = np.bincount(superpixels.ravel())
        pairs, arc, here, there = border_pairs(superpixels, len(areas))
        return cls(superpixels, areas, pairs, np.bincount(arc, minlength=len(pairs)), arc, here, there)

    @property
    def is_vertical(self) -> np.ndarray:
        """``(B,)`` bool: the vertical cracks, between a left and a right pixel."""
        return self.there - self.here != self.superpixels.shape[1]

    def on_cracks(self, corners: np.ndarray) -> np.ndarray:
        """Sample an ``(H, W)`` edge map, whose values lie on pixel corners, at the ``(B,)`` cracks' midpoints."""
        width = self.superpixels.shape[1]
        back = np.where(self.is_vertical, width * (self.here >= width), self.here % width > 0)
        return (corners.ravel()[self.here] + corners.ravel()[self.here - back]) / 2

    def arc_means(self, values: np.ndarray) -> np.ndarray:
        """Each arc's mean, ``(E,)`` float64, of ``(B,)`` values on the cracks."""
        return np.bincount(self.arc, values, len(self.pairs)) / self.lengths

    def normals(self) -> np.ndarray:
        """``(E, 2)`` ``(x, y)``: each arc's mean normal, from its first superpixel to its second; short if it bends."""
        labels, upright = self.superpixels.ravel(), self.is_vertical
        outwards = np.where(labels[self.here] < labels[self.there], 1.0, -1.0)
        return np.column_stack([self.arc_means(outwards * cracks) for cracks in (upright, ~upright)])

    def region_means(self, values: np.ndarray) -> np.ndarray:
        """Each superpixel's mean, ``(S,)`` float64, of an ``(H, W)`` map."""
        return np.bincount(self.superpixels.ravel(), values.ravel()) / self.areas

    def matrix(self, weights: np.ndarray) -> csr_array:
        """The symmetric ``(S, S)`` adjacency matrix, from ``(E,)`` weights."""
        upper = csr_array((weights, tuple(self.pairs.T)), shape=(len(self.areas),) * 2, dtype=np.float64)
        return upper + upper.T

    def laplacian(self, weights: np.ndarray) -> csr_array:
        """The ``(S, S)`` graph Laplacian, from ``(E,)`` affinities."""
        affinities = self.matrix(weights)
        return diags_array(affinities.sum(axis=1)) - affinities
