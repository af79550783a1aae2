"""Spectral globalisation, which strengthens contours that divide the whole image (Arbeláez et al., CVPR 2014)."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import eigsh

from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.types import InputError
from crispflow.types.errors import require_positive

_GRADIENT_POWER = 0.5**0.5


@dataclass(frozen=True)
class SpectralGlobaliser:
    """Mixes the gradients of normalised-cut eigenvectors into the arcs' strengths.

    Departures from MCG: the eigenvectors are those of the region graph, not of the pixels, and their
    summed gradients are scaled to the arcs' own mean in place of a constant.

    Attributes:
        eigenvectors: how many, besides the constant one.
        softness: an arc's affinity is its length times ``exp(-strength / softness)``.
        share: the gradients' part in the result.
    """

    eigenvectors: int = 5
    softness: float = 0.07
    share: float = 0.45

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "eigenvectors", "softness")
        if not 0 <= self.share <= 1:
            raise InputError(f"share must lie in [0, 1], got {self.share}")

    def __call__(self, graph: RegionGraph, strengths: np.ndarray) -> np.ndarray:
        """Globalise the arcs' ``(E,)`` strengths in [0, 1]."""
        if len(graph.areas) < self.eigenvectors + 3:
            return strengths
        laplacian = graph.laplacian(graph.lengths * (np.exp(-strengths / self.softness) + 1e-6))
        masses = diags_array(graph.areas / graph.superpixels.size)
        start = np.random.default_rng(0).random(len(graph.areas))
        values, vectors = eigsh(laplacian.tocsc(), self.eigenvectors + 1, masses.tocsc(), sigma=-1e-3, v0=start)
        order = np.argsort(values)[1:]
        scaled = vectors[:, order] / np.ptp(vectors[:, order], axis=0) / np.sqrt(values[order])
        first, second = graph.pairs.T
        gradients = np.abs(scaled[first] - scaled[second]).sum(axis=1) ** _GRADIENT_POWER
        gradients *= (strengths @ graph.lengths) / (gradients @ graph.lengths)
        return strengths + self.share * (gradients.clip(0, 1) - strengths)
