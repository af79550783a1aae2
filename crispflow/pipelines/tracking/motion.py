"""The motion between frames, how far it can be trusted, and scene cuts."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.warping import stays_inside, warp
from crispflow.pipelines.flow.outputs import as_dense_flow
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.runner import StageRunner, converted
from crispflow.pipelines.tracking.clips import Frame
from crispflow.types import naming

FlowMethod = Callable[..., Any]
FlowsOf = Callable[[Frame, Frame], tuple[np.ndarray, np.ndarray]]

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


class MotionFinder:
    """Gives each frame's `Motion` since the last: None until `restart_at` is first called, and beyond a scene cut.

    After a cut, each frame is compared with the last one before it. So motion resumes after a flash or a blank frame,
    and when the clip cuts back.
    """

    def __init__(self, flows: FlowsOf) -> None:
        self._flows = flows
        self._reference: Frame | None = None
        self._is_cut = False

    def __call__(self, frame: Frame) -> Motion | None:
        if self._reference is None:
            return None
        motion = Motion(self._reference.work.image, *self._flows(self._reference, frame))
        if not is_scene_cut(frame.work.image, motion):
            self.restart_at(frame)
            return motion
        if not self._is_cut:
            warnings.warn(f"a scene cut at frame {frame.index}: all that was tracked is lost", stacklevel=2)
        self._is_cut = True
        return None

    def restart_at(self, frame: Frame) -> None:
        """Measure the next frame's motion from this one, even if it lies beyond a cut."""
        self._reference, self._is_cut = frame, False


def flows_between(run: StageRunner, flow: FlowMethod, earlier: Frame, later: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The forward and the backward flow, ``(h, w, 2)`` float32 each, from the stage ``flow``."""
    first, second = earlier.work.image, later.work.image
    keywords = {"edges": earlier.edges, "second_edges": later.edges, "backward": True} if _takes_edges(flow) else {}
    to_flow = partial(converted, "flow", partial(as_dense_flow, shape=first.shape))

    def both() -> tuple[np.ndarray, np.ndarray]:
        if not keywords:
            return to_flow(flow(first, second)), to_flow(flow(second, first))
        result = flow(first, second, **keywords)
        if isinstance(result, FlowResult):
            return to_flow(result.flow), to_flow(result.backward)
        swapped = keywords | {"edges": later.edges, "second_edges": earlier.edges}
        return to_flow(result), to_flow(flow(second, first, **swapped))

    with naming(f"frame {later.index}"):
        return run.cache.values(["both ways", flow, first, second, keywords], both)


def _takes_edges(flow: FlowMethod) -> bool:
    """Whether the stage can be called as a `FlowPipeline` is. A compiled function may have no signature."""
    try:
        inspect.signature(flow).bind(None, None, edges=None, second_edges=None, backward=True)
    except (TypeError, ValueError):
        return False
    return True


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
