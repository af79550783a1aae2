"""Learned edges put to work: optical flow, object proposals, segmentation, tracking and their benchmarks.

Names load on first use, so that ``import crispflow`` needs neither torch, numba nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crispflow.version import __version__

if TYPE_CHECKING:
    from crispflow import comparison, datasets, eval, viz
    from crispflow.comparison.study import compare
    from crispflow.edges.adapters import as_detector
    from crispflow.edges.registry import load_detector
    from crispflow.io.annotations import write_annotations
    from crispflow.io.class_edges import read_edge_labels, write_class_maps, write_edge_labels
    from crispflow.io.contours import write_contours
    from crispflow.io.edge_maps import read_edges, write_edges
    from crispflow.io.flow import read_flow, write_flow
    from crispflow.io.frames import read_frames
    from crispflow.io.hierarchies import read_hierarchy, write_hierarchy
    from crispflow.io.images import read_image, write_image
    from crispflow.io.labels import read_labels, write_labels
    from crispflow.io.matches import read_matches, write_matches
    from crispflow.io.proposals import read_proposals, write_proposals
    from crispflow.ops.class_edges import class_edges
    from crispflow.ops.contours import contours
    from crispflow.ops.motion import compose_flows, forward_backward_occlusion, interpolate_frame, splat
    from crispflow.ops.points import edge_points
    from crispflow.ops.suppression import nms
    from crispflow.ops.warping import warp
    from crispflow.pipelines.flow.interpolation import interpolate
    from crispflow.pipelines.flow.pipeline import FlowPipeline
    from crispflow.pipelines.hierarchy.builder import build_hierarchy
    from crispflow.pipelines.proposals.pipeline import ProposalPipeline
    from crispflow.pipelines.segmentation.pipeline import SegmentationPipeline
    from crispflow.pipelines.tracking.pipeline import TrackingPipeline
    from crispflow.types import (
        Annotation,
        Contours,
        EdgeMap,
        Hierarchy,
        InputError,
        Matches,
        Proposals,
        as_image,
        as_images,
    )
    from crispflow.types.instances import Instances

_SUBPACKAGES = ("comparison", "datasets", "eval", "viz")
_HOMES = {
    "Annotation": "types",
    "Contours": "types",
    "EdgeMap": "types",
    "FlowPipeline": "pipelines.flow.pipeline",
    "Hierarchy": "types",
    "InputError": "types",
    "Instances": "types.instances",
    "Matches": "types",
    "ProposalPipeline": "pipelines.proposals.pipeline",
    "Proposals": "types",
    "SegmentationPipeline": "pipelines.segmentation.pipeline",
    "TrackingPipeline": "pipelines.tracking.pipeline",
    "as_detector": "edges.adapters",
    "as_image": "types",
    "as_images": "types",
    "build_hierarchy": "pipelines.hierarchy.builder",
    "class_edges": "ops.class_edges",
    "compare": "comparison.study",
    "compose_flows": "ops.motion",
    "contours": "ops.contours",
    "edge_points": "ops.points",
    "forward_backward_occlusion": "ops.motion",
    "interpolate": "pipelines.flow.interpolation",
    "interpolate_frame": "ops.motion",
    "load_detector": "edges.registry",
    "nms": "ops.suppression",
    "read_edge_labels": "io.class_edges",
    "read_edges": "io.edge_maps",
    "read_flow": "io.flow",
    "read_frames": "io.frames",
    "read_hierarchy": "io.hierarchies",
    "read_image": "io.images",
    "read_labels": "io.labels",
    "read_matches": "io.matches",
    "read_proposals": "io.proposals",
    "splat": "ops.motion",
    "warp": "ops.warping",
    "write_annotations": "io.annotations",
    "write_class_maps": "io.class_edges",
    "write_contours": "io.contours",
    "write_edge_labels": "io.class_edges",
    "write_edges": "io.edge_maps",
    "write_flow": "io.flow",
    "write_hierarchy": "io.hierarchies",
    "write_image": "io.images",
    "write_labels": "io.labels",
    "write_matches": "io.matches",
    "write_proposals": "io.proposals",
}

__all__ = [
    "Annotation",
    "Contours",
    "EdgeMap",
    "FlowPipeline",
    "Hierarchy",
    "InputError",
    "Instances",
    "Matches",
    "ProposalPipeline",
    "Proposals",
    "SegmentationPipeline",
    "TrackingPipeline",
    "__version__",
    "as_detector",
    "as_image",
    "as_images",
    "build_hierarchy",
    "class_edges",
    "compare",
    "comparison",
    "compose_flows",
    "contours",
    "datasets",
    "edge_points",
    "eval",
    "forward_backward_occlusion",
    "interpolate",
    "interpolate_frame",
    "load_detector",
    "nms",
    "read_edge_labels",
    "read_edges",
    "read_flow",
    "read_frames",
    "read_hierarchy",
    "read_image",
    "read_labels",
    "read_matches",
    "read_proposals",
    "splat",
    "viz",
    "warp",
    "write_annotations",
    "write_class_maps",
    "write_contours",
    "write_edge_labels",
    "write_edges",
    "write_flow",
    "write_hierarchy",
    "write_image",
    "write_labels",
    "write_matches",
    "write_proposals",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"crispflow.{name}")
    if name in _HOMES:
        return getattr(import_module(f"crispflow.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'crispflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
