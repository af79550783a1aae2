"""The demo's jobs. Each writes its pictures, prints a line and returns its figures."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from skimage import data

from crispflow import eval as scores
from crispflow import viz
from crispflow.cli.inputs import EdgeProvider
from crispflow.io.edge_maps import write_edges
from crispflow.io.flow import write_flow
from crispflow.io.images import write_image
from crispflow.io.proposals import write_proposals
from crispflow.pipelines.flow import FlowPipeline
from crispflow.pipelines.proposals import ProposalPipeline
from crispflow.pipelines.segmentation import SegmentationPipeline


def flow(provider: EdgeProvider, folder: Path) -> dict[str, Any]:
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
    print(f"flow on the motorcycle pair: AEE {score.aee:.2f} px, Fl {100 * score.fl:.1f} %")
    return {"aee": score.aee, "fl": score.fl}


def proposals(provider: EdgeProvider, folder: Path) -> dict[str, Any]:
    """Object proposals in a photograph, which has no ground truth."""
    image = data.astronaut()
    found = ProposalPipeline(provider.detector)(image).proposals
    write_proposals(folder / "proposals.npz", found, record={"detector": provider.identity})
    write_image(folder / "proposals.png", viz.contact_sheet(image, found))
    print(f"proposals on the astronaut: {len(found)} masks")
    return {"count": len(found)}


def segmentation(provider: EdgeProvider, folder: Path) -> dict[str, Any]:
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
    print(f"the cup's mask, shrunk and refined: Jaccard with itself {before:.3f} before, {after:.3f} after")
    return {"coarse_jaccard": before, "refined_jaccard": after}
