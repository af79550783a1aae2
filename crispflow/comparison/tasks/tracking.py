"""Following objects through video, with the edges steering both the flow and the outlines."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crispflow import eval as scores
from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, PipelineTask
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.tracking import TrackingPipeline
from crispflow.types import EdgeMap, InputError
from crispflow.types.label_coding import LabelCoding, Void
from crispflow.viz.track_pictures import objects_picture


@dataclass(frozen=True)
class Tracking(PipelineTask):
    """DAVIS's J and F, as means over all objects. The ground truth ``tracks`` is a label image for each frame."""

    pipeline: TrackingPipeline = TrackingPipeline(None)
    void: Void = "auto"
    soft: bool | None = None

    name = "tracking"
    needs = ("tracks",)
    method = "the default tracking preset, given the first frame's ground truth"
    every_frame = True
    # A clip costs as much as dozens of images, so only the automatic scale is run. It suits any detector.
    scale_factors = ()
    metrics: ClassVar = {"j_and_f": Metric("J&F"), "j": Metric("J"), "f": Metric("F")}

    cacheable = thread_safe = True

    def run(self, item: Item, edges: list[EdgeMap]) -> dict[str, Any]:
        rows = scores.tracking(self._masks(item, edges), self._ground_truth(item), names=[item.name]).per_image
        return {key: [sum(row[key] for row in rows), len(rows)] for key in self.metrics}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return label_boundaries(self._ground_truth(item)[frame])

    def pictures(self, item: Item, edges: list[EdgeMap]) -> dict[str, np.ndarray]:
        *_, last = self._masks(item, edges)
        return {"last frame": objects_picture(item.frames[-1], last)}

    def _masks(self, item: Item, edges: list[EdgeMap]) -> Any:
        return self.pipeline.masks(item.frames, self._ground_truth(item)[0], edges=edges)

    def _ground_truth(self, item: Item) -> list[np.ndarray]:
        return objects_of_frames(item, self.void, self.soft)


def objects_of_frames(item: Item, void: Void, soft: bool | None) -> list[np.ndarray]:
    """A clip's ground truth: ``(H, W)`` objects for each frame, with 0 for the background."""

    def objects() -> list[np.ndarray]:
        frames = list(item["tracks"])
        if len(frames) != len(item.images):
            raise InputError(f"expected ground truth for each of the {len(item.images)} frames, got {len(frames)}")
        coding = LabelCoding.of(frames, void, soft)
        return [coding.objects(frame) for frame in frames]

    return item.once(("objects of each frame", void, soft), objects)
