"""Pictures, as ``(H, W, 3)`` uint8 RGB arrays. Plots are in `crispflow.viz.plots`, which loads matplotlib."""

from importlib import import_module
from typing import Any

from crispflow.viz.edge_pictures import boundary_picture, class_picture, sides_picture
from crispflow.viz.flow_pictures import flow_colours, flow_error_picture
from crispflow.viz.region_pictures import contact_sheet, label_picture, objects_picture

__all__ = [
    "boundary_picture",
    "class_picture",
    "contact_sheet",
    "flow_colours",
    "flow_error_picture",
    "label_picture",
    "objects_picture",
    "sides_picture",
]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("crispflow.viz.plots")
    raise AttributeError(f"module 'crispflow.viz' has no attribute {name!r}")
