"""A clip as a stream of frames, each with its edges and its motion since the last; and scene cuts."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.warping import stays_inside, warp
from crispflow.pipelines.flow import FlowPipeline, PatchMatcher
from crispflow.pipelines.flow.match.matching import MatchTracker
from crispflow.pipelines.flow.outputs import as_dense_flow
from crispflow.pipelines.runner import StageRunner, converted
from crispflow.pipelines.working_size import WorkingSize
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, InputError, naming, require_same_size

FlowMethod = FlowPipeline | Callable[[np.ndarray, np.ndarray], Any]

# Across a cut, the warped frames' fine and coarse structure correlate less than this, and the coarse differs by more
# grey levels. Noise spoils only the first test, and a change of light only the last.
_CUT_FINE, _CUT_COARSE, _CUT_RESIDUAL = 0.25, 0.9, 4.0
# Each divides the trust in a pixel's flow by e: a forward-backward error in px, which grows with speed, and a
# photometric error in grey levels.
_ROUND_TRIP, _ROUND_TRIP_SLOPE, _RESIDUAL = 1.0, 0.05, 25.0


@dataclass(frozen=True, eq=False)
class Motion:
    """What joins a frame to an earlier one.

    Attributes:
        earlier: that frame, ``(h, w, 3)`` uint8.
        forward: ``(h, w, 2)`` float32, the flow from it.
        backward: the flow to it.
    """

    earlier: np.ndarray
    forward: np.ndarray
    backward: np.ndarray


@dataclass(frozen=True, eq=False)
class Step:
    """One frame at the working size.

    Attributes:
        index: its place in the clip, from 0.
        work: the frame, and the way back to its full size.
        edges: its own.
        motion: None for the first frame, and for those after a scene cut.
    """

    index: int
    work: WorkingSize
    edges: EdgeMap
    motion: Motion | None


class Steps:
    """Iterates over the `Step` of each frame, and holds two frames at a time.

    After a scene cut, each frame is compared with the last one before it. So motion resumes after a flash or a blank
    frame, and when the clip cuts back.
    """

    def __init__(
        self,
        frames: Iterable[np.ndarray],
        given_edges: Iterable[EdgesLike] | None,
        detector: EdgeDetector | None,
        flow: FlowMethod,
        max_size: int | None,
    ) -> None:
        if isinstance(flow, FlowPipeline) and isinstance(flow.match, PatchMatcher):
            flow = replace(flow, match=MatchTracker(flow.match))
        self._frames, self._given_edges = frames, None if given_edges is None else iter(given_edges)
        self._detector, self._flow, self._max_size = detector, flow, max_size
        self._reference: Step | None = None
        self._is_cut = False

    def __iter__(self) -> Iterator[Step]:
        shape: tuple[int, ...] = ()
        for index, frame in enumerate(self._frames):
            shape = shape or frame.shape
            require_same_size("the first frame", shape, f"frame {index}", frame.shape)
            with naming(f"frame {index}"):
                # The caller may fill the same array with the next frame.
                step = self._step(index, np.array(frame))
            yield step

    def restart_at(self, step: Step) -> None:
        """Measure the next frame's motion from this one, even if it lies beyond a cut."""
        self._reference, self._is_cut = step, False

    def _step(self, index: int, frame: np.ndarray) -> Step:
        work = WorkingSize(frame, self._next_edges(), self._max_size)
        step = Step(index, work, StageRunner().edges(self._detector, work.image, work.edges), None)
        if self._reference is not None:
            motion = self._motion(self._reference, step)
            if is_scene_cut(work.image, motion):
                if not self._is_cut:
                    warnings.warn(f"a scene cut at frame {index}: all that was tracked is lost", stacklevel=2)
                self._is_cut = True
                return step
            step = replace(step, motion=motion)
        self.restart_at(step)
        return step

    def _next_edges(self) -> EdgesLike | None:
        if self._given_edges is None:
            return None
        for edges in self._given_edges:
            return edges
        raise InputError("expected an edge map for each frame, but they have run out")

    def _motion(self, earlier: Step, later: Step) -> Motion:
        first, second = earlier.work.image, later.work.image
        if isinstance(self._flow, FlowPipeline):
            result = self._flow(first, second, edges=earlier.edges, second_edges=later.edges, backward=True)
            assert result.backward is not None
            return Motion(first, result.flow, result.backward)
        to_flow = partial(converted, "flow", partial(as_dense_flow, shape=first.shape))
        return Motion(first, to_flow(self._flow(first, second)), to_flow(self._flow(second, first)))


def flow_trust(first: np.ndarray, second: np.ndarray, flow: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """A soft forward-backward and photometric check: ``(h, w)`` float32 in [0, 1] for the pixels of ``first``."""
    round_trip = cv2.magnitude(*cv2.split(flow + warp(backward, flow)))
    tolerance = _ROUND_TRIP + _ROUND_TRIP_SLOPE * cv2.magnitude(*cv2.split(flow))
    residual = cv2.blur(cv2.absdiff(first, warp(second, flow)).mean(axis=2, dtype=np.float32), (3, 3))
    return np.exp(-np.square(round_trip / tolerance) - np.square(residual / _RESIDUAL)) * stays_inside(flow)


def is_scene_cut(frame: np.ndarray, motion: Motion) -> bool:
    """Whether the earlier frame, warped by the flow, still differs from this one in both structure and brightness."""
    inside = stays_inside(motion.backward)
    if not inside.any():
        return True
    smooth = [blur(image.astype(np.float32), 1.0) for image in (frame, warp(motion.earlier, motion.backward))]
    coarse = [blur(image, 3.0) for image in smooth]
    fine = [image - blurred for image, blurred in zip(smooth, coarse, strict=True)]
    return (
        _correlation(fine[0][inside], fine[1][inside]) < _CUT_FINE
        and _correlation(coarse[0][inside], coarse[1][inside]) < _CUT_COARSE
        and float(np.abs(coarse[0] - coarse[1])[inside].mean()) > _CUT_RESIDUAL
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of ``(N, 3)`` colours, each about its mean; near 0 if either is flat."""
    first, second = (colours - colours.mean(axis=0, dtype=np.float64) for colours in (first, second))
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-3 * first.size))
