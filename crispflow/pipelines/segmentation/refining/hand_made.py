"""Two hand-made filters of class scores. Each maps ``(k, H, W)`` planes to such, up to a common factor."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from crispflow.ops.kernels import kernel, parallel_map
from crispflow.pipelines.hierarchy import HierarchyBuilder
from crispflow.pipelines.outputs import as_hierarchies
from crispflow.pipelines.runner import converted
from crispflow.pipelines.segmentation.refining.domain_transform import DomainTransform, edge_proximity, score_weights
from crispflow.pipelines.segmentation.refining.filters import Filter
from crispflow.types.errors import require_positive


@dataclass(frozen=True)
class EdgePropagator:
    """The recursive domain transform (Gastal and Oliveira 2011), gated by edges (Chen et al., CVPR 2016).

    Attributes:
        reach: how far scores spread where there is no edge, in roots of the image's area.
        edge_cost: the distance, in units of the reach, across a pixel of full edge strength. It grows as the square.
        colour: the same for a step from black to white.
        passes: along rows and columns, each reaching half as far as the last.
        edge_discount: how much less the scores near an edge count; 0 counts all alike.
    """

    reach: float = 0.05
    edge_cost: float = 15.0
    colour: float = 1.0
    passes: int = 3
    edge_discount: float = 50.0

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "reach", "edge_cost", "passes")

    def __call__(self, image: np.ndarray, strength: np.ndarray) -> Filter:
        """The filter for an image and its ``(H, W)`` edges on the common scale."""
        if strength.min() == strength.max():
            return np.asarray
        reach, weights = self.reach * strength.size**0.5, score_weights(edge_proximity(strength), self.edge_discount)
        smooth = DomainTransform(image, strength).filter(reach, self.edge_cost, self.colour, self.passes)
        return lambda planes: np.stack(parallel_map(smooth, planes * weights))


@dataclass(frozen=True)
class RegionVoter:
    """Each superpixel takes the mean scores of the regions that hold it, weighted by how long each lasts.

    Attributes:
        level: on the common scale. Regions count for the part of their life below it.
        large_share: in a superpixel of this share of the image, a pixel's own scores weigh as much as the vote.
        build: makes the hierarchy. Such low levels gain nothing from the spectral stage.
        edge_discount: how much less the scores near an edge count; 0 counts all alike.
    """

    level: float = 0.1
    large_share: float = 0.2
    build: HierarchyBuilder = HierarchyBuilder(small=0.01, speck=0)
    edge_discount: float = 50.0

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "level", "large_share")

    def __call__(self, image: np.ndarray, strength: np.ndarray) -> Filter:
        """The filter for an image and its ``(H, W)`` edges on the common scale."""
        if strength.min() == strength.max():
            return np.asarray
        tree = converted("build", partial(as_hierarchies, shape=strength.shape), self.build([strength]))[0]
        weights = score_weights(edge_proximity(strength), self.edge_discount)
        born = np.minimum(np.append(np.zeros(tree.leaves), tree.heights), self.level)
        lives = np.append(born[tree.parents[:-1]], self.level) - born
        labels = tree.superpixels.ravel()
        areas = np.bincount(labels).astype(np.float64)
        # In a very large superpixel the map says nothing, perhaps for want of an edge, so the scores keep their say.
        kept = np.square(areas / (self.large_share * labels.size)).astype(np.float32)[tree.superpixels]

        def smooth(plane: np.ndarray) -> np.ndarray:
            votes = _vote(np.bincount(labels, plane.ravel()), areas, tree.parents, lives / self.level)
            return votes.astype(np.float32)[tree.superpixels] + kept * plane

        return lambda planes: np.stack(parallel_map(smooth, planes * weights))


@kernel
def _vote(leaf_sums: np.ndarray, leaf_areas: np.ndarray, parents: np.ndarray, shares: np.ndarray) -> np.ndarray:
    sums, areas, votes = np.zeros(len(parents)), np.zeros(len(parents)), np.zeros(len(parents))
    sums[: len(leaf_sums)], areas[: len(leaf_areas)] = leaf_sums, leaf_areas
    for node in range(len(parents) - 1):
        sums[parents[node]] += sums[node]
        areas[parents[node]] += areas[node]
    for node in range(len(parents) - 1, -1, -1):
        votes[node] = votes[parents[node]] + shares[node] * sums[node] / areas[node]
    return votes[: len(leaf_sums)]
