"""Optical flow, with the edges steering the interpolation of matches (Revaud et al. 2015)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, PipelineTask, mean
from crispflow.eval.flow_scores import flow_record, motion_boundaries
from crispflow.pipelines.flow import FlowPipeline
from crispflow.pipelines.runner import StageRunner
from crispflow.types import EdgeMap, InputError
from crispflow.viz import flow_colours, flow_error_picture

# Keeps the logarithm of a perfect pair finite, and stops it from deciding a geometric mean.
_MIN_AEE = 0.01


def _geometric_mean(total_logs: np.ndarray) -> np.ndarray:
    return np.exp(mean(total_logs))


@dataclass(frozen=True)
class Flow(PipelineTask):
    """Average endpoint error (AEE) in pixels."""

    pipeline: FlowPipeline = FlowPipeline(None)

    name = "flow"
    needs = ("flow",)
    method = "the default flow preset, with the same matches for all"
    scale_unit = "cost"
    metrics: ClassVar = {
        "aee_geometric": Metric(
            "AEE, geometric mean", higher_is_better=False, statistic="log aee", pool=_geometric_mean, is_geometric=True
        ),
        "aee": Metric("AEE", higher_is_better=False),
        "aee_boundary": Metric("AEE near motion boundaries", higher_is_better=False),
    }

    cacheable = thread_safe = True

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        record = flow_record(self._flow(item, edges), item["flow"])
        total_error, pixels = record["aee"]
        aee = total_error / pixels
        return {"aee": aee, "log aee": np.log(max(aee, _MIN_AEE)), "aee_boundary": record["aee_boundary"]}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return motion_boundaries(item["flow"])

    def ground_truth_picture(self, item: Item) -> np.ndarray:
        return flow_colours(item["flow"], _largest_motion(item))

    def pictures(self, item: Item, edges: EdgeMap) -> dict[str, np.ndarray]:
        flow = self._flow(item, edges)
        return {"flow": flow_colours(flow, _largest_motion(item)), "error": flow_error_picture(flow, item["flow"])}

    def _flow(self, item: Item, edges: EdgeMap) -> np.ndarray:
        if len(item.frames) < 2:
            raise InputError("expected two frames, got one image")
        matcher, frames = self.pipeline.match, item.frames[:2]
        # The matches do not depend on the edges, so all detectors and scales share them.
        matches = item.once(("matches", id(matcher)), lambda: StageRunner(item.cache)("match", matcher, *frames))
        return replace(self.pipeline, match=lambda *_: matches)(*frames, edges=edges).flow


def _largest_motion(item: Item) -> float:
    return max(float(np.nanmax(np.linalg.norm(item["flow"], axis=2))), 1.0)
