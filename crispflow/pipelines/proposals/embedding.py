"""DINOv2 features of superpixels, and hierarchies that cluster them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.merging import merge_regions
from crispflow.pipelines.hierarchy.ward import ward_linkage
from crispflow.pipelines.proposals.descriptors import backbone_cards, backbone_identity, describe_superpixels
from crispflow.types import Hierarchy
from crispflow.types.stages import OnDevice

_COMPONENTS = 24


@dataclass(frozen=True)
class Dinov2Embedder(OnDevice):
    """The last layer of ``facebook/dinov2-small``, averaged over each superpixel. It needs the hub extra."""

    device: str = "auto"
    precision: str = "auto"

    cacheable = thread_safe = True

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return backbone_cards("dinov2")

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        return backbone_identity("dinov2", self.device, self.precision)

    def load(self) -> None:
        _ = self.identity

    def __call__(self, image: np.ndarray, superpixels: np.ndarray) -> np.ndarray:
        """``(S, 24)`` float32: unit tokens on this image's own principal axes."""
        descriptors = describe_superpixels("dinov2", image, superpixels, self.device, self.precision)
        shares = np.bincount(superpixels.ravel()).astype(np.float32) / superpixels.size
        descriptors = descriptors - shares @ descriptors
        return descriptors @ np.linalg.eigh((descriptors.T * shares) @ descriptors)[1][:, -_COMPONENTS:]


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
