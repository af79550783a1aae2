"""The tracking pipeline and its presets."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from crispflow.pipelines.flow import FlowPipeline
from crispflow.pipelines.flow.outputs import as_found_matches
from crispflow.pipelines.flow.pipeline import Matcher
from crispflow.pipelines.normalisation import require_edge_scale
from crispflow.pipelines.outputs import as_finite
from crispflow.pipelines.runner import converted, require_stages
from crispflow.pipelines.tracking.features import Dinov2Features, EncoderFeatures
from crispflow.pipelines.tracking.inputs import (
    ObjectNumbers,
    as_corrections,
    as_first_labels,
    as_points,
    as_user_labels,
)
from crispflow.pipelines.tracking.masks import Describer, MaskTracker
from crispflow.pipelines.tracking.points import PointTracker, TrackedPoints
from crispflow.pipelines.tracking.steps import FlowMethod, Step, Steps
from crispflow.pipelines.working_size import MaxSize, longer_side
from crispflow.types import (
    EdgeDetector,
    EdgesLike,
    InputError,
    IntensityRange,
    Matches,
    as_array,
    as_images,
    choose,
    naming,
)
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels

_FAST_FLOW = FlowPipeline.from_preset("fast", None)
PRESETS: dict[str, dict[str, Any]] = {"default": {}, "accurate": {"describe": Dinov2Features()}}


@dataclass(frozen=True)
class TrackingPipeline:
    """Follows objects and points through a clip, a frame at a time and in constant memory. Swap a stage by keyword.

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges for masks; by default each map's values are replaced by their ranks.
        flow: a `FlowPipeline`, which is given this pipeline's edges; or any ``(first, second) -> flow``, which is
            called in both directions.
        describe: ``(image, (N, 2) positions) -> (N, C) features``, or a list of such, by which masks remember their
            objects. Colour is always added. None uses colour alone.
        rematch: ``(first, second) -> Matches``, from the first frame to a later one, by which hidden points are found
            again anywhere in it. None searches only near where they are expected.
        device: where our own ``describe`` runs its networks: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        precision: their ``fp32``, ``bf16`` or ``fp16``.
        max_size: larger frames are shrunk to this longer side, and results return at full size. ``auto`` is
            0.45 megapixels, and None is no bound. Stages see the shrunken frames.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    flow: FlowMethod = _FAST_FLOW
    describe: Describer | None = EncoderFeatures()
    rematch: Matcher | None = _FAST_FLOW.match
    device: str = "auto"
    precision: str = "auto"
    max_size: MaxSize = "auto"

    cacheable = True

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "TrackingPipeline":
        """The preset ``default``, or ``accurate``, whose masks use DINOv2; with any field replaced by keyword."""
        return cls(detector, **{**choose(PRESETS, name, "tracking preset"), **changes})

    def masks(
        self,
        frames: Iterable[Any],
        labels: Any,
        *,
        corrections: Mapping[int, Any] | None = None,
        edges: Iterable[EdgesLike] | None = None,
        intensity_range: IntensityRange = None,
    ) -> Iterator[np.ndarray]:
        """Yield the ``(H, W)`` labels of each frame, the first included, with the values of ``labels``.

        An object is absent from the frames in which it is hidden. At a scene cut all are lost, with a warning.

        Args:
            frames: images of one size, such as `read_frames` gives.
            labels: the first frame's: 0 for the background, and any other value for each of up to 255 objects.
            corrections: true labels for some frames, by their index from 0. They may bring in new objects. The
                mapping may be added to during the loop, for the frame that was just yielded or a later one.
            edges: a map for each frame, which skips the detector.
            intensity_range: as in `as_images`.
        """
        require_stages(self, optional=("describe",))
        require_edge_scale(self.edge_scale)
        steps, shape = self._steps(frames, edges, intensity_range)
        return self._masks(steps, as_first_labels(labels, shape), as_corrections(corrections, shape))

    def points(
        self,
        frames: Iterable[Any],
        points: Any,
        *,
        edges: Iterable[EdgesLike] | None = None,
        intensity_range: IntensityRange = None,
    ) -> Iterator[TrackedPoints]:
        """Yield the points' ``positions`` and whether they are ``visible`` in each frame, the first included.

        At a scene cut, they stay where they were and stop being visible, with a warning.

        Args:
            points: ``(N, 2)`` ``(x, y)`` in the first frame, with pixel centres at integers.
        """
        require_stages(self, optional=("rematch",))
        steps, shape = self._steps(frames, edges, intensity_range)
        return self._points(steps, as_points(points, shape), shape)

    def _steps(
        self, frames: Iterable[Any], edges: Iterable[EdgesLike] | None, intensity_range: IntensityRange
    ) -> tuple[Steps, tuple[int, ...]]:
        """The clip and its shape. The first frame is read at once, so that bad input fails in the call."""
        require_stages(self, "flow")
        if self.detector is None and edges is None:
            raise InputError("this pipeline has no detector, so it needs edges=")
        if isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
            raise InputError(f"expected frames, such as read_frames(path) gives, got {type(frames).__name__}")
        images = as_images(frames, intensity_range=intensity_range)
        first = next(images, None)
        if first is None:
            raise InputError("expected at least one frame, got none")
        require_pixels(first.shape, PIPELINE_PIXELS, "tracking")
        max_size = longer_side(self.max_size, first.shape)
        return Steps(chain([first], images), edges, self.detector, self.flow, max_size), first.shape

    def _masks(self, steps: Steps, first: np.ndarray, corrections: Mapping[int, Any]) -> Iterator[np.ndarray]:
        tracker, numbers = MaskTracker(self._features, self.edge_scale), ObjectNumbers(first.dtype)

        def take(step: Step, given: Any) -> np.ndarray:
            with naming(f"the labels of frame {step.index}"):
                labels = as_user_labels(given, first.shape)
                numbered = numbers.encode(labels, step.work.image.shape)
            tracker.set_labels(step.work.image, step.edges, numbered, len(numbers))
            steps.restart_at(step)
            return labels.astype(numbers.dtype)

        for step in steps:
            given = corrections.get(step.index, first if step.index == 0 else None)
            if given is not None:
                yield take(step, given)
            elif step.motion is None:
                yield np.zeros(first.shape, numbers.dtype)
            else:
                tracked = tracker.step(step.work.image, step.edges, step.motion)
                yield numbers.decode(step.work.full_labels(tracked, step.edges))
            # The caller may have corrected the frame on seeing it.
            if (late := corrections.get(step.index)) is not None and late is not given:
                take(step, late)
        if unused := [index for index in corrections if index > step.index]:
            warnings.warn(f"the clip ends at frame {step.index}, before the correction of {min(unused)}", stacklevel=2)

    def _points(self, steps: Steps, given: np.ndarray, shape: tuple[int, ...]) -> Iterator[TrackedPoints]:
        positions = given
        for step in steps:
            scale = np.divide(step.work.image.shape[1::-1], shape[1::-1], dtype=np.float32)
            visible = np.full(len(given), step.index == 0)
            if step.index == 0:
                tracker = PointTracker(step.work.image, (given + 0.5) * scale - 0.5, self.rematch and self._matches)
            elif step.motion is not None:
                found = tracker.step(step.work.image, step.motion)
                positions, visible = (found.positions + 0.5) / scale - 0.5, found.visible
            yield TrackedPoints(positions.copy(), visible)

    def _matches(self, first: np.ndarray, second: np.ndarray) -> Matches:
        assert self.rematch is not None
        return converted("rematch", partial(as_found_matches, shape=first.shape), self.rematch(first, second))

    def _features(self, image: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
        """The stage ``describe``, on this pipeline's device and with its output checked."""
        describe = self.describe
        if describe is None:
            return []
        if isinstance(describe, EncoderFeatures | Dinov2Features):
            chosen = {name: getattr(self, name) for name in ("device", "precision") if getattr(self, name) != "auto"}
            describe = replace(describe, **chosen)
        return converted("describe", partial(_as_features, count=len(positions)), describe(image, positions))


def _as_features(output: Any, count: int) -> list[np.ndarray]:
    parts = [as_array(part, "features") for part in (output if isinstance(output, Sequence) else [output])]
    if any(part.ndim != 2 for part in parts):
        raise InputError(f"expected features of shape ({count}, C), got {[part.shape for part in parts]}")
    return [as_finite(part, "features", (count, part.shape[1])) for part in parts]
