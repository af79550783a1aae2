"""Superpixels, and the arcs between those that touch."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from crispflow.ops.adjacency import border_pairs


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """An arc is the whole border of two superpixels. It consists of cracks, each between two pixels.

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
        """From labels that leave no number out."""
        areas = np.bincount(superpixels.ravel())
        pairs, arc, here, there = border_pairs(superpixels, len(areas))
        return cls(superpixels, areas, pairs, np.bincount(arc, minlength=len(pairs)), arc, here, there)

    @property
    def is_upright(self) -> np.ndarray:
        """``(B,)`` bool: the cracks between a left and a right pixel."""
        return self.there - self.here != self.superpixels.shape[1]

    def on_cracks(self, corners: np.ndarray) -> np.ndarray:
        """``(B,)``: an ``(H, W)`` map of pixel corners, as the mean of each crack's two ends."""
        width = self.superpixels.shape[1]
        back = np.where(self.is_upright, width * (self.here >= width), self.here % width > 0)
        return (corners.ravel()[self.here] + corners.ravel()[self.here - back]) / 2

    def arc_means(self, values: np.ndarray) -> np.ndarray:
        """``(E,)`` float64 from a value a crack."""
        return np.bincount(self.arc, values, len(self.pairs)) / self.lengths

    def normals(self) -> np.ndarray:
        """``(E, 2)`` ``(x, y)``: each arc's mean normal, from its first superpixel to its second; short if it bends."""
        labels, upright = self.superpixels.ravel(), self.is_upright
        outwards = np.where(labels[self.here] < labels[self.there], 1.0, -1.0)
        return np.column_stack([self.arc_means(outwards * cracks) for cracks in (upright, ~upright)])

    def region_means(self, values: np.ndarray) -> np.ndarray:
        """``(S,)`` float64 from an ``(H, W)`` map."""
        return np.bincount(self.superpixels.ravel(), values.ravel()) / self.areas

    def matrix(self, weights: np.ndarray) -> csr_array:
        """``(S, S)``, symmetric, from a weight an arc."""
        upper = csr_array((weights, tuple(self.pairs.T)), shape=(len(self.areas),) * 2, dtype=np.float64)
        return upper + upper.T

    def laplacian(self, weights: np.ndarray) -> csr_array:
        """``(S, S)``, from an affinity an arc."""
        affinities = self.matrix(weights)
        return diags_array(affinities.sum(axis=1)) - affinities
