"""The demo's jobs. Each writes its pictures, prints a line and returns its figures."""

from pathlib import Path
from typing import Any

import numpy as np
from skimage import data

from crispflow import eval as scores
from crispflow import viz
from crispflow.cli.inputs import EdgeSupply
from crispflow.io.edge_maps import write_edges
from crispflow.io.flow import write_flow
from crispflow.io.images import write_image
from crispflow.pipelines.flow import FlowPipeline


def flow(supply: EdgeSupply, folder: Path) -> dict[str, Any]:
    """Flow on a stereo pair, whose true disparity is a true flow to the left."""
    left, right, disparity = data.stereo_motorcycle()
    truth = np.dstack([-disparity, np.zeros_like(disparity)])
    truth[~np.isfinite(disparity)] = np.nan
    result = FlowPipeline(supply.detector)(left, right)
    score = scores.flow(result.flow, truth)
    longest = float(np.nanmax(np.abs(truth)))
    write_image(folder / "frame.png", left)
    write_edges(folder / "edges.png", result.edges, record={"detector": supply.identity})
    write_flow(folder / "flow.flo", result.flow)
    write_image(folder / "flow.png", viz.flow_colours(result.flow, longest))
    write_image(folder / "flow_truth.png", viz.flow_colours(truth, longest))
    write_image(folder / "flow_error.png", viz.flow_error_picture(result.flow, truth))
    print(f"flow on the motorcycle pair: AEE {score.aee:.2f} px, Fl {100 * score.fl:.1f} %")
    return {"aee": score.aee, "fl": score.fl}
