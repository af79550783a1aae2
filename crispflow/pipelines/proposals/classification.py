"""A class for each proposal, from the edges by category along its outline."""

from dataclasses import replace

import numpy as np

from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.types import EdgeMap, Proposals

_BLOCK = 512


def with_classes(proposals: Proposals, edges: EdgeMap) -> Proposals:
    """Each proposal gets the class whose edges are strongest on average along it, and that mean as confidence.

    The frame is no part of an outline, so a proposal of the whole image has the confidence 0.
    """
    assert edges.classes is not None
    graph = RegionGraph.of(proposals.superpixels)
    on_arcs = np.column_stack([graph.arc_means(graph.on_cracks(plane)) for plane in edges.classes])
    means = np.empty((len(proposals), len(edges.classes)))
    for start in range(0, len(proposals), _BLOCK):
        inside = proposals.membership(slice(start, start + _BLOCK))
        outline = (inside[:, graph.pairs[:, 0]] != inside[:, graph.pairs[:, 1]]) * graph.lengths.astype(np.float64)
        means[start : start + _BLOCK] = outline @ on_arcs / outline.sum(axis=1, keepdims=True).clip(1)
    return replace(
        proposals, classes=means.argmax(axis=1), confidences=means.max(axis=1), class_names=edges.class_names
    )
