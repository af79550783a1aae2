"""Learned edges put to work: optical flow, object proposals, segmentation and their benchmarks.

Names load on first use, so that ``import crispflow`` needs neither torch, numba nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crispflow.version import __version__

if TYPE_CHECKING:
    from crispflow import datasets, eval, viz
    from crispflow.edges.registry import load_detector
    from crispflow.io.edge_maps import read_edges, write_edges
    from crispflow.io.flow import read_flow, write_flow
    from crispflow.io.images import read_image, write_image
    from crispflow.io.matches import read_matches, write_matches
    from crispflow.ops.suppression import nms
    from crispflow.pipelines.flow.interpolation import interpolate
    from crispflow.pipelines.flow.pipeline import FlowPipeline
    from crispflow.types import EdgeMap, InputError, Matches

_SUBPACKAGES = ("datasets", "eval", "viz")
_HOMES = {
    "EdgeMap": "types",
    "FlowPipeline": "pipelines.flow.pipeline",
    "InputError": "types",
    "Matches": "types",
    "interpolate": "pipelines.flow.interpolation",
    "load_detector": "edges.registry",
    "nms": "ops.suppression",
    "read_edges": "io.edge_maps",
    "read_flow": "io.flow",
    "read_image": "io.images",
    "read_matches": "io.matches",
    "write_edges": "io.edge_maps",
    "write_flow": "io.flow",
    "write_image": "io.images",
    "write_matches": "io.matches",
}

__all__ = [
    "EdgeMap",
    "FlowPipeline",
    "InputError",
    "Matches",
    "__version__",
    "datasets",
    "eval",
    "interpolate",
    "load_detector",
    "nms",
    "read_edges",
    "read_flow",
    "read_image",
    "read_matches",
    "viz",
    "write_edges",
    "write_flow",
    "write_image",
    "write_matches",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"crispflow.{name}")
    if name in _HOMES:
        return getattr(import_module(f"crispflow.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'crispflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
