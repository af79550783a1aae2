"""The input of the grouping and ranking stages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.proposals.bitsets import node_sets, pack
from crispflow.types import Hierarchy, InputError, require_same_size


@dataclass(frozen=True, eq=False)
class Scene:
    """An image and its regions.

    Attributes:
        image: ``(H, W, 3)`` uint8 RGB.
        strength: ``(H, W)`` float32 edges on the common scale.
        trees: hierarchies over the same S superpixels, the most trusted first, heights on that scale.
        embedding: optional ``(S, D)`` float32, a network's description of each superpixel.
        boxes: whether the user wants bounding boxes rather than masks.
    """

    image: np.ndarray
    strength: np.ndarray
    trees: tuple[Hierarchy, ...]
    embedding: np.ndarray | None = None
    boxes: bool = False

    def __post_init__(self) -> None:
        if not self.trees or not all(np.array_equal(tree.superpixels, self.superpixels) for tree in self.trees):
            raise InputError("expected one or more hierarchies over the same superpixels")
        require_same_size("the hierarchy", self.superpixels.shape, "the image", self.image.shape)
        if self.embedding is not None and (self.embedding.ndim != 2 or len(self.embedding) != self.trees[0].leaves):
            raise InputError(f"expected an embedding of shape ({self.trees[0].leaves}, D), got {self.embedding.shape}")

    @property
    def superpixels(self) -> np.ndarray:
        """``(H, W)`` int32."""
        return self.trees[0].superpixels

    @cached_property
    def graph(self) -> RegionGraph:
        """The superpixels' adjacency."""
        return RegionGraph.of(self.superpixels)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """For each superpixel, the set of those that it touches."""
        return pack(self.graph.matrix(self.graph.lengths).astype(bool).toarray())

    @cached_property
    def regions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each tree, its nodes' bit sets from the root down, and the bit sets of their neighbours."""
        leaves = pack(np.eye(self.trees[0].leaves, dtype=bool))
        listed = []
        for tree in self.trees:
            order = np.append(2 * tree.leaves - 2, tree.merges[::-1])
            sets, touched = (node_sets(start, tree.merges)[order] for start in (leaves, self.neighbours))
            listed.append((sets, touched & ~sets))
        return listed
