"""The tracking pipeline and its presets."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.flow import FlowPipeline
from crispflow.pipelines.flow.outputs import as_found_matches
from crispflow.pipelines.flow.pipeline import Matcher
from crispflow.pipelines.normalisation import require_edge_scale
from crispflow.pipelines.outputs import as_finite
from crispflow.pipelines.runner import StageRunner, converted, ready
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.pipelines.tracking.clips import Clip, Frame
from crispflow.pipelines.tracking.features import Dinov2Features, EncoderFeatures
from crispflow.pipelines.tracking.following import follow_objects, follow_points
from crispflow.pipelines.tracking.inputs import as_corrections, as_first_labels, as_points, as_starts
from crispflow.pipelines.tracking.masks import Describer, MaskTracker
from crispflow.pipelines.tracking.motion import FlowMethod, flows_between
from crispflow.pipelines.tracking.points import TrackedPoints
from crispflow.pipelines.working_size import MaxSize
from crispflow.types import EdgeDetector, EdgesLike, InputError, IntensityRange, as_array, choose

_FAST_FLOW = FlowPipeline.from_preset("fast", None, recover=None)
PRESETS: dict[str, dict[str, Any]] = {"default": {}, "accurate": {"describe": Dinov2Features()}}


@dataclass(frozen=True)
class TrackingPipeline:
    """Follows objects and points through a clip, a frame at a time and in constant memory. Swap a stage by keyword.

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges for masks; by default each map's strong edges are scaled to 1.
        flow: ``(first, second) -> flow``, which is called in both directions. If it takes the keywords ``edges``,
            ``second_edges`` and ``backward``, as a `FlowPipeline` does, it is given this pipeline's edges, and may
            return both directions in one `FlowResult`.
        describe: ``(image, (N, 2) positions) -> (N, C) features``, or a list of such, by which masks remember their
            objects. Colour is always added. None uses colour alone.
        rematch: ``(first, second) -> Matches``, from a point's own frame to another, by which hidden points are found
            again anywhere in it. None searches only near where they are expected.
        segment: ``(image, edges=, box=, clicks=) -> labels``, or a result that has ``labels``: the objects of boxes
            and clicks. Any preset of `SegmentationPipeline` serves. It sees the frame at full size.
        max_size: larger frames are shrunk to this longer side, and results return at full size. ``auto`` is
            0.45 megapixels, and None is no bound. The other stages see the shrunken frames.
        cache: a folder in which the edges, flows and matches of cacheable stages are kept.
        device: where the stages' networks run, unless a stage names its own: ``auto``, ``cpu``, ``cuda``, ``cuda:N``
            or ``mps``. The detector has its own.
        precision: their ``fp32``, ``bf16`` or ``fp16``.
    """

    cacheable = True

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    flow: FlowMethod = _FAST_FLOW
    describe: Describer | None = EncoderFeatures()
    rematch: Matcher | None = _FAST_FLOW.match
    segment: Callable[..., Any] = SegmentationPipeline.from_preset("open", None)
    max_size: MaxSize = "auto"
    cache: PathLike | None = None
    device: str = "auto"
    precision: str = "auto"

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "TrackingPipeline":
        """The preset ``default``, or ``accurate``, whose masks use DINOv2; with any field replaced by keyword."""
        return cls(detector, **{**choose(PRESETS, name, "tracking preset"), **changes})

    def masks(
        self,
        frames: Iterable[Any],
        labels: Any = None,
        *,
        box: Any = None,
        clicks: Any = None,
        start: int = 0,
        corrections: Mapping[int, Any] | None = None,
        edges: Iterable[EdgesLike] | None = None,
        intensity_range: IntensityRange = None,
    ) -> Iterator[np.ndarray]:
        """Yield the ``(H, W)`` labels of each frame, from the first, with the values of ``labels``.

        An object is absent from the frames in which it is hidden. At a scene cut all are lost, with a warning.

        Args:
            frames: images of one size, such as `read_frames` gives.
            labels: 0 for the background, and any other value for each of up to 255 objects.
            box: in place of labels, ``x0, y0, x1, y1`` round an object; or ``(N, 4)`` for the objects 1 to N.
            clicks: rows of ``x, y`` on one object, or ``x, y, 0`` beside it; alone, or with one box.
            start: the index of the frame that those belong to. Objects are followed both ways from it. The frames
                before it are held in memory, unless they come from `read_frames`; so are their ``edges``.
            corrections: labels of other frames, by their index. One that holds only new objects adds them, and any
                other is all the labels of its frame. Objects that are new after ``start`` are followed forwards only.
                The mapping may be added to during the loop, for the frame that was just yielded or a later one.
            edges: a map for each frame, which skips the detector.
            intensity_range: as in `as_images`.
        """
        if (labels is None) == (box is None and clicks is None):
            raise InputError("expected one thing to track: labels, or box= and clicks=")
        require_edge_scale(self.edge_scale)
        if len(starts := as_starts(start)) > 1:
            raise InputError("expected start as one frame's index; give the objects of other frames as corrections")
        stages, run = ready(self, "flow", optional=("describe",)), StageRunner(self.cache)
        clip = Clip(frames, edges, intensity_range, int(starts[0]), self.detector, self.max_size, run)
        corrections = as_corrections(corrections, clip.start.image.shape)
        if labels is None:
            first = self._segmented(clip.start, box, clicks)
        else:
            first = as_first_labels(labels, clip.start.image.shape)
        tracker = partial(MaskTracker, partial(_features, stages.describe), self.edge_scale)
        return follow_objects(clip, first, corrections, partial(flows_between, run, stages.flow), tracker)

    def points(
        self,
        frames: Iterable[Any],
        points: Any,
        *,
        start: Any = 0,
        edges: Iterable[EdgesLike] | None = None,
        intensity_range: IntensityRange = None,
    ) -> Iterator[TrackedPoints]:
        """Yield the points' ``positions`` and whether they are ``visible`` in each frame, from the first.

        At a scene cut, they stay where they were and stop being visible, with a warning.

        Args:
            points: ``(N, 2)`` ``(x, y)``, with pixel centres at integers.
            start: the index of their frame, or ``(N,)`` with each point's own. They are followed both ways from it.
        """
        stages, run, starts = ready(self, "flow", optional=("rematch",)), StageRunner(self.cache), as_starts(start)
        clip = Clip(frames, edges, intensity_range, int(starts.max()), self.detector, self.max_size, run)
        given = as_points(points, clip.start.image.shape)
        if len(starts) not in (1, len(given)):
            raise InputError(f"expected one start, or one for each of the {len(given)} points, got {len(starts)}")
        to_matches = partial(as_found_matches, shape=clip.start.work.image.shape)
        match = None if stages.rematch is None else partial(run.checked, "rematch", stages.rematch, convert=to_matches)
        flows = partial(flows_between, run, stages.flow)
        return follow_points(clip, given, np.broadcast_to(starts, len(given)), flows, match)

    def map(self, clips: Iterable[Any], **options: Any) -> Iterator[Iterator[Any]]:
        """What `masks` gives for each clip, or `points` if that is among the options; lazily and in order.

        A clip is its frames, or a mapping of one call's arguments, such as ``{"frames": frames, "box": box}``.
        """
        for clip in clips:
            call = options | (dict(clip) if isinstance(clip, Mapping) else {"frames": clip})
            yield self.points(**call) if "points" in call else self.masks(**call)

    def _segmented(self, frame: Frame, box: Any, clicks: Any) -> np.ndarray:
        segment = ready(self, "segment").segment
        found = segment(frame.image, edges=frame.work.full_edges(frame.edges), box=box, clicks=clicks)
        labels = converted(
            "segment", partial(as_first_labels, shape=frame.image.shape), getattr(found, "labels", found)
        )
        boxes = 0 if box is None else as_array(box, "box").size // 4
        if missing := np.setdiff1d(np.arange(1, boxes + 1), labels).tolist() if boxes > 1 else []:
            warnings.warn(f"the objects of other boxes cover that of box {missing[0]}, counted from 1", stacklevel=3)
        return labels


def _features(describe: Describer | None, image: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    """The checked output of the stage ``describe``."""
    if describe is None:
        return []
    return converted("describe", partial(_as_features, count=len(positions)), describe(image, positions))


def _as_features(output: Any, count: int) -> list[np.ndarray]:
    parts = [as_array(part, "features") for part in (output if isinstance(output, Sequence) else [output])]
    if any(part.ndim != 2 for part in parts):
        raise InputError(f"expected features of shape ({count}, C), got {[part.shape for part in parts]}")
    return [as_finite(part, "features", (count, part.shape[1])) for part in parts]
