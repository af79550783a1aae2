"""Flow on real clips, judged by their objects' masks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, PipelineTask
from crispflow.comparison.tasks.tracking import objects_of_frames
from crispflow.eval.stray_scores import stray_record
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.flow import FlowPipeline
from crispflow.pipelines.runner import StageRunner
from crispflow.types import EdgeMap, InputError
from crispflow.types.label_coding import Void
from crispflow.viz import flow_colours

# Frames two apart move enough to tell flows apart.
_GAP, _MOST_PAIRS = 2, 3


@dataclass(frozen=True)
class VideoFlow(PipelineTask):
    """The stray share on up to three pairs of a clip. The ground truth ``tracks`` is a label image for each frame."""

    pipeline: FlowPipeline = FlowPipeline(None)
    void: Void = "auto"
    soft: bool | None = None

    name = "video-flow"
    needs = ("tracks",)
    method = "the default flow preset on frames two apart: the share of an object that it carries off the object's mask"
    every_frame = True
    scale_unit = "cost"
    scale_factors = ()
    metrics: ClassVar = {
        "stray": Metric("Stray share", higher_is_better=False),
        "intruding": Metric("Background carried onto objects", higher_is_better=False),
    }

    cacheable = thread_safe = True

    def run(self, item: Item, edges: list[EdgeMap]) -> dict[str, Any]:
        masks = objects_of_frames(item, self.void, self.soft)
        records = [
            stray_record(flow, (masks[start], masks[start + gap])) for start, gap, flow in self._flows(item, edges)
        ]
        shares = {key: np.array([record[key] for record in records]) for key in self.metrics}
        return {key: [np.nansum(own), np.isfinite(own).sum()] for key, own in shares.items()}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return label_boundaries(objects_of_frames(item, self.void, self.soft)[frame])

    def pictures(self, item: Item, edges: list[EdgeMap]) -> dict[str, np.ndarray]:
        return {"flow": flow_colours(next(self._flows(item, edges))[2])}

    def _flows(self, item: Item, edges: list[EdgeMap]) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each pair's first frame, the frames to its second, and its flow."""
        if len(item.frames) < 2:
            raise InputError("expected two or more frames, got one image")
        matcher, gap = self.pipeline.match, min(_GAP, len(item.frames) - 1)
        for start in np.unique(np.linspace(0, len(item.frames) - 1 - gap, _MOST_PAIRS).astype(int)).tolist():
            frames = item.frames[start], item.frames[start + gap]
            key = "matches", id(matcher), start, gap
            matches = item.once(key, lambda frames=frames: StageRunner(item.cache)("match", matcher, *frames))  # type: ignore[misc]
            yield (
                start,
                gap,
                replace(self.pipeline, match=lambda *_, own=matches: own)(*frames, edges=edges[start]).flow,
            )
