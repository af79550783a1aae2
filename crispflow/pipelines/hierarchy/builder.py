"""Hierarchies from edge maps, aligned over scales as in MCG (Arbeláez et al., CVPR 2014)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from crispflow.ops.kernels import parallel_map
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.merging import merge_regions
from crispflow.pipelines.hierarchy.spectral import SpectralGlobaliser
from crispflow.pipelines.hierarchy.watershed import oriented_watershed
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.outputs import as_finite, as_hierarchies
from crispflow.pipelines.runner import converted
from crispflow.types import EdgesLike, Hierarchy, InputError, as_edges
from crispflow.types.arrays import require_unit_range
from crispflow.types.errors import require_positive

Builder = Callable[[Sequence[np.ndarray]], Sequence[Hierarchy]]


@dataclass(frozen=True)
class HierarchyBuilder:
    """Builds hierarchies over one set of superpixels from an image's edge maps at several scales.

    Departures from MCG: every scale is aligned straight to the superpixels of the maps' mean, by one
    majority vote that serves all levels; small regions merge early; and heights pass through no logistic.

    Attributes:
        superpixels: the largest number of leaves; the watershed's basins are merged down to it.
        small: the share of the image below which a region's borders count for less.
        globalise: ``(graph, strengths) -> strengths``, such as `SpectralGlobaliser`; None goes by local contours alone.
        finest_level: borders weaker than this go too, down to a quarter of ``superpixels``, so that the number of
            leaves follows the image's detail.
        speck: as ``small``, but in pixels, so that it spares the objects of a crowd. The two add up.
        balance: as ``small``, but once the leaves are fixed, so that none is lost. It applies to all trees but the
            first, and a balanced copy of the first is added. Parts of like size then meet in proposals' tuples.
    """

    superpixels: int = 4096
    small: float = 0.0
    globalise: Callable[[RegionGraph, np.ndarray], np.ndarray] | None = None
    finest_level: float = 0.0
    speck: float = 40.0
    balance: float = 0.0

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "superpixels")
        if not 0 <= self.speck < np.inf:
            raise InputError(f"speck must not be negative, got {self.speck}")
        for name in ("small", "finest_level", "balance"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must lie in [0, 1], got {getattr(self, name)}")

    def __call__(self, maps: Sequence[EdgesLike]) -> tuple[Hierarchy, ...]:
        """One tree for one map. For several of one size, their combination and then a tree for each."""
        planes = [as_edges(each, np.shape(maps[0]), warn=False).strength for each in maps]
        if len(planes) == 1:
            return self._with_balanced([self._pruned(self._of_map(planes[0]))])
        mean, *trees = parallel_map(self._of_map, [np.mean(planes, axis=0), *planes])
        mean = self._pruned(mean)
        graph = RegionGraph.of(mean.superpixels)
        aligned = parallel_map(lambda tree: _projected(tree, graph), trees)
        combined = merge_regions(graph, np.mean([mean.merge_heights(*graph.pairs.T), *aligned], axis=0), 0)
        return self._with_balanced([combined, *(merge_regions(graph, own, self.balance) for own in aligned)], graph)

    def _with_balanced(self, trees: list[Hierarchy], graph: RegionGraph | None = None) -> tuple[Hierarchy, ...]:
        if not self.balance:
            return tuple(trees)
        graph = graph or RegionGraph.of(trees[0].superpixels)
        return *trees, merge_regions(graph, trees[0].merge_heights(*graph.pairs.T), self.balance)

    def _pruned(self, tree: Hierarchy) -> Hierarchy:
        regions = 1 + int((tree.heights >= self.finest_level).sum())
        return tree.coarsened(min(max(regions, self.superpixels // 4), self.superpixels))

    def _of_map(self, strength: np.ndarray) -> Hierarchy:
        graph, strengths = oriented_watershed(strength)
        if self.globalise:
            output = self.globalise(graph, strengths)
            strengths = converted("globalise", partial(_as_strengths, count=len(strengths)), output)
        return merge_regions(graph, strengths, self.small + self.speck / strength.size)


def mcg_builder(superpixels: int, finest_level: float = 0.0) -> HierarchyBuilder:
    """MCG's hierarchies, with its spectral stage, on which the proposals' rankers were trained."""
    return HierarchyBuilder(superpixels, globalise=SpectralGlobaliser(), finest_level=finest_level, balance=0.01)


def _as_strengths(output: Any, count: int) -> np.ndarray:
    strengths = as_finite(output, "the arcs' strengths", (count,), np.float64)
    if count:
        require_unit_range(strengths, "the arcs' strengths")
    return strengths


def _projected(tree: Hierarchy, graph: RegionGraph) -> np.ndarray:
    """Project ``tree`` onto the graph: the ``(E,)`` merge heights of the leaves that overlap each arc's ends most."""
    pixels = (graph.superpixels.ravel(), tree.superpixels.ravel())
    leaves = np.ravel(csr_array((np.ones(graph.superpixels.size, np.int32), pixels)).argmax(axis=1))
    return tree.merge_heights(*leaves[graph.pairs.T])


def in_detector_units(hierarchy: Hierarchy, normaliser: StrengthNormaliser) -> Hierarchy:
    """Map the heights back to the detector's own scale, on which a level means the same in every image."""
    return replace(hierarchy, heights=np.maximum.accumulate(normaliser.undo(hierarchy.heights)))


def build_hierarchy(edges: EdgesLike, builder: Builder = HierarchyBuilder()) -> Hierarchy:
    """Nested regions from any edge map. Multiplying the map multiplies the heights, and changes nothing else."""
    edge_map = as_edges(edges)
    normaliser = StrengthNormaliser.by_height(edge_map)
    trees = converted("build", partial(as_hierarchies, shape=edge_map.shape), builder([normaliser(edge_map.strength)]))
    return in_detector_units(trees[0], normaliser)
