"""Every pipeline on scikit-image's sample photographs."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from skimage import data

from crispflow import eval as scores
from crispflow import viz
from crispflow.io.edge_maps import write_edges
from crispflow.io.files import PathLike, write_text
from crispflow.io.flow import write_flow
from crispflow.io.images import write_image
from crispflow.io.outputs import claiming, require_folder
from crispflow.io.proposals import write_proposals
from crispflow.pipelines.flow import FlowPipeline
from crispflow.pipelines.proposals import ProposalPipeline
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.types import EdgeDetector

_PICTURES = ("frame", "edges", "flow", "flow_truth", "flow_error", "proposals", "regions", "box", "refined")
_FILES = ("flow.flo", "proposals.npz", "scores.json", *(f"{name}.png" for name in _PICTURES))


def demo(output: PathLike, detector: EdgeDetector, *, overwrite: bool = False) -> dict[str, Any]:
    """Run flow, proposals and segmentation on sample photographs, into a folder. Returns what ``scores.json`` holds."""
    folder, provider = Path(output), EdgeProvider(detector, [])
    require_folder(folder)
    with claiming([folder / name for name in _FILES], overwrite=overwrite):
        jobs = {"flow": _flow, "proposals": _proposals, "segmentation": _segmentation}
        figures = {"detector": provider.identity} | {name: job(provider, folder) for name, job in jobs.items()}
        write_text(folder / "scores.json", json.dumps(figures, indent=1))
    return figures


def _flow(provider: EdgeProvider, folder: Path) -> dict[str, Any]:
    """Optical flow on a stereo pair, whose disparity gives the ground truth: a flow to the left."""
    left, right, disparity = data.stereo_motorcycle()
    truth = np.dstack([-disparity, np.zeros_like(disparity)])
    truth[~np.isfinite(disparity)] = np.nan
    result = FlowPipeline(provider.detector)(left, right)
    score = scores.flow(result.flow, truth)
    max_flow = float(np.nanmax(np.abs(truth)))
    write_image(folder / "frame.png", left)
    write_edges(folder / "edges.png", result.edges, record={"detector": provider.identity})
    write_flow(folder / "flow.flo", result.flow)
    write_image(folder / "flow.png", viz.flow_colours(result.flow, max_flow))
    write_image(folder / "flow_truth.png", viz.flow_colours(truth, max_flow))
    write_image(folder / "flow_error.png", viz.flow_error_picture(result.flow, truth))
    return {"aee": score.aee, "fl": score.fl}


def _proposals(provider: EdgeProvider, folder: Path) -> dict[str, Any]:
    """Object proposals in a photograph, which has no ground truth."""
    image = data.astronaut()
    found = ProposalPipeline(provider.detector)(image).proposals
    write_proposals(folder / "proposals.npz", found, record={"detector": provider.identity})
    write_image(folder / "proposals.png", viz.contact_sheet(image, found))
    return {"count": len(found)}


def _segmentation(provider: EdgeProvider, folder: Path) -> dict[str, Any]:
    """Regions, an object from a box, and the refinement of that mask after downsampling it 24 times."""
    image, segment = data.coffee(), SegmentationPipeline(provider.detector)
    write_image(folder / "regions.png", viz.label_picture(image, segment(image, regions=12).labels))
    cup = segment(image, box=(170, 15, 412, 310))
    write_image(folder / "box.png", viz.label_picture(image, cup.labels, tinted=True))
    coarse = cup.labels[12::24, 12::24]
    blocky = cv2.resize(coarse, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    refined = segment(image, coarse=coarse, edges=cup.edges).labels
    pictures = [viz.label_picture(image, labels, tinted=True) for labels in (blocky, refined)]
    write_image(folder / "refined.png", np.hstack(pictures))
    before, after = (scores.masks(labels, cup.labels).jaccard for labels in (blocky, refined))
    return {"coarse_jaccard": before, "refined_jaccard": after}
