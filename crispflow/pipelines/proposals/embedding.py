"""DINOv2 features of superpixels, and hierarchies that cluster them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.merging import merge_regions
from crispflow.pipelines.hierarchy.ward import ward_linkage
from crispflow.types import Hierarchy

_STRIDE = 10
# Attention takes time with the square of this, so large images get coarser tokens.
_MAX_TOKENS = 2500
_COMPONENTS = 24


@dataclass(frozen=True)
class Dinov2Embedder:
    """The last layer of ``facebook/dinov2-small``, averaged over each superpixel. It needs the hub extra."""

    device: str = "auto"
    precision: str = "auto"

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        from crispflow.backbones.devices import place
        from crispflow.backbones.dinov2 import Dinov2Tokens

        placement = place(self.device, self.precision)
        checksum = Dinov2Tokens(placement, _STRIDE).checksum
        return {"checksum": checksum, "device": placement.device.type, "precision": placement.precision}

    def __call__(self, image: np.ndarray, superpixels: np.ndarray) -> np.ndarray:
        """``(S, 24)`` float32: unit tokens on this image's own principal axes."""
        from crispflow.backbones.devices import place
        from crispflow.backbones.dinov2 import LAYER_CHANNELS, Dinov2Tokens

        stride = max(_STRIDE, (superpixels.size / _MAX_TOKENS) ** 0.5)
        grid = Dinov2Tokens(place(self.device, self.precision), stride).of_image(image)[..., -LAYER_CHANNELS:]
        tokens = grid.reshape(-1, LAYER_CHANNELS).astype(np.float32) / LAYER_CHANNELS**0.5
        tokens -= tokens.mean(axis=0)
        tokens = tokens @ np.linalg.eigh(tokens.T @ tokens)[1][:, -_COMPONENTS:]
        (height, width), (rows, columns) = superpixels.shape, grid.shape[:2]
        token_row, token_column = np.arange(height) * rows // height, np.arange(width) * columns // width
        token_of_pixel = (token_row[:, None] * columns + token_column).ravel()
        shape = (superpixels.max() + 1, len(tokens))
        overlaps = csr_array((np.ones(superpixels.size, np.float32), (superpixels.ravel(), token_of_pixel)), shape)
        return overlaps @ tokens / overlaps.sum(axis=1)[:, None]


def embedding_trees(tree: Hierarchy, embedding: np.ndarray) -> tuple[Hierarchy, ...]:
    """Two more trees over a tree's superpixels: Ward's clustering of ``(S, D)`` values, and its blend with the tree."""
    if tree.leaves == 1:
        return tree, tree
    graph = RegionGraph.of(tree.superpixels)
    # The root of the area keeps small objects from being merged away before large ones are whole.
    masses = np.sqrt(graph.areas / graph.superpixels.size / tree.leaves)
    merges, costs = ward_linkage(graph, embedding, masses)
    costs = np.sqrt(np.maximum.accumulate(costs))
    clustered = Hierarchy(tree.superpixels, merges, costs / (costs + 0.05))
    blend = np.sqrt(clustered.merge_heights(*graph.pairs.T) * tree.merge_heights(*graph.pairs.T))
    return clustered, merge_regions(graph, blend, 0)
