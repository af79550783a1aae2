"""Two ways to make class scores follow edges. Each maps ``(k, H, W)`` planes to such, up to a common factor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from crispflow.ops.kernels import kernel, parallel_map, vector_kernel
from crispflow.pipelines.hierarchy import HierarchyBuilder
from crispflow.pipelines.outputs import as_hierarchies
from crispflow.pipelines.runner import converted
from crispflow.types.errors import require_positive

Smoother = Callable[[np.ndarray], np.ndarray]

_SPILL = 4.0


def _trust(strength: np.ndarray, doubt: float) -> np.ndarray:
    """``(H, W)`` weights of the scores. Coarse ones spill over outlines, so those within a few pixels count little."""
    # The frame is mirrored here. Repeating it, as `blur` does, would turn a line along it into a wide band.
    return np.exp(-doubt * cv2.GaussianBlur(strength**2, (0, 0), _SPILL)) + np.float32(1e-3)


@dataclass(frozen=True)
class EdgePropagator:
    """The recursive domain transform (Gastal and Oliveira 2011), gated by edges (Chen et al., CVPR 2016).

    Attributes:
        reach: how far scores spread where there is no edge, in roots of the image's area.
        wall: the distance, in units of the reach, across a pixel of full edge strength. It grows as the square.
        colour: the same for a step from black to white.
        passes: along rows and columns, each reaching half as far as the last.
        doubt: how much less the scores near an edge count; 0 counts all alike.
    """

    reach: float = 0.05
    wall: float = 15.0
    colour: float = 1.0
    passes: int = 3
    doubt: float = 50.0

    def __post_init__(self) -> None:
        require_positive(self, "reach", "wall", "passes")

    def __call__(self, image: np.ndarray, strength: np.ndarray) -> Smoother:
        """The filter for an image and its ``(H, W)`` edges on the common scale."""
        gates, trust = [], _trust(strength, self.doubt)
        for pixels, edges in ((image, strength), (cv2.transpose(image), cv2.transpose(strength))):
            # The crack below a pixel runs from the corner of its left neighbour to its own.
            cracks = cv2.blur(edges**2, (2, 1), anchor=(1, 0), borderType=cv2.BORDER_REPLICATE)
            steps = cv2.absdiff(pixels, np.roll(pixels, -1, axis=0))
            steps = cv2.transform(steps.astype(np.float32), np.full((1, 3), self.colour / 765))
            distance = self.wall * cracks + steps.reshape(cracks.shape) + 1 / (self.reach * strength.size**0.5)
            gates.append([np.exp(-(2.0**turn) * distance) for turn in range(self.passes)])

        def smooth(plane: np.ndarray) -> np.ndarray:
            for down, across in zip(*gates, strict=True):
                plane = cv2.transpose(_sweep(cv2.transpose(_sweep(plane, down)), across))
            return plane

        return lambda planes: np.stack(parallel_map(smooth, planes * trust))


@dataclass(frozen=True)
class RegionVoter:
    """Each superpixel takes the mean scores of the regions that hold it, weighted by how long each lasts.

    Attributes:
        level: on the common scale. Regions count for the part of their life below it.
        huge: in a superpixel of this share of the image, a pixel's own scores weigh as much as the vote.
        build: makes the hierarchy. Such low levels gain nothing from the spectral stage.
        doubt: how much less the scores near an edge count; 0 counts all alike.
    """

    level: float = 0.1
    huge: float = 0.2
    build: HierarchyBuilder = HierarchyBuilder(globalise=None)
    doubt: float = 50.0

    def __post_init__(self) -> None:
        require_positive(self, "level", "huge")

    def __call__(self, image: np.ndarray, strength: np.ndarray) -> Smoother:
        """The filter for an image and its ``(H, W)`` edges on the common scale."""
        tree = converted("build", partial(as_hierarchies, shape=strength.shape), self.build([strength]))[0]
        trust = _trust(strength, self.doubt)
        born = np.minimum(np.append(np.zeros(tree.leaves), tree.heights), self.level)
        lives = np.append(born[tree.parents[:-1]], self.level) - born
        labels = tree.superpixels.ravel()
        areas = np.bincount(labels).astype(np.float64)
        # In a huge superpixel the map says nothing, perhaps for want of an edge, so the scores keep their say.
        kept = np.square(areas / (self.huge * labels.size)).astype(np.float32)[tree.superpixels]

        def smooth(plane: np.ndarray) -> np.ndarray:
            votes = _vote(np.bincount(labels, plane.ravel()), areas, tree.parents, lives / self.level)
            return votes.astype(np.float32)[tree.superpixels] + kept * plane

        return lambda planes: np.stack(parallel_map(smooth, planes * trust))


@vector_kernel
def _sweep(plane: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """Down and then up; ``gates[y]`` joins the rows ``y`` and ``y + 1``."""
    out = plane.copy()
    for y in range(1, len(out)):
        for x in range(out.shape[1]):
            out[y, x] += gates[y - 1, x] * (out[y - 1, x] - out[y, x])
    for y in range(len(out) - 2, -1, -1):
        for x in range(out.shape[1]):
            out[y, x] += gates[y, x] * (out[y + 1, x] - out[y, x])
    return out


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
