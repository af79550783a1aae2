"""Following what the user gave through a whole clip: back to its first frame, then forwards to its last."""

import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from crispflow.pipelines.flow.pipeline import Matcher
from crispflow.pipelines.tracking.clips import Clip, Frame
from crispflow.pipelines.tracking.inputs import ObjectNumbers, as_user_labels
from crispflow.pipelines.tracking.masks import MaskTracker
from crispflow.pipelines.tracking.motion import FlowsOf, MotionFinder
from crispflow.pipelines.tracking.points import PointTracker, TrackedPoints
from crispflow.types import naming


def follow_objects(
    clip: Clip, first: np.ndarray, corrections: Mapping[int, Any], flows: FlowsOf, tracker: Callable[[], MaskTracker]
) -> Iterator[np.ndarray]:
    """Each frame's labels, from ``first`` on the clip's start. An object's backward pass ends where it was given."""

    def labels_of(frame: Frame, objects: _Objects, correction: Any) -> np.ndarray:
        objects.follow(frame)
        for given in (first if frame is clip.start else None, correction):
            objects.take(frame, given)
        return objects.labels

    earlier = []
    if clip.start.index > 0:
        objects = _Objects(first, MotionFinder(flows), tracker())
        passed = (labels_of(frame, objects, corrections.get(frame.index)) for frame in clip.backwards())
        # Labels shrink a thousandfold, so a long clip's can wait for their turn in memory.
        earlier = [(zlib.compress(labels.tobytes()), labels.dtype) for labels in islice(passed, 1, None)]
    objects = _Objects(first, MotionFinder(flows), tracker())
    for frame in clip.forwards():
        correction = corrections.get(frame.index)
        labels = labels_of(frame, objects, correction)
        if earlier:
            packed, dtype = earlier.pop()
            backward = np.frombuffer(zlib.decompress(packed), dtype).reshape(first.shape)
            labels = np.where((labels == 0) & ~np.isin(backward, objects.numbers.labels), backward, labels)
        yield labels.copy()
        # The caller may have corrected the frame on seeing it.
        if (late := corrections.get(frame.index)) is not correction:
            objects.take(frame, late)
    if unused := [index for index in corrections if index > frame.index]:
        warnings.warn(f"the clip ends at frame {frame.index}, before the correction of {min(unused)}", stacklevel=2)


class _Objects:
    """The objects of one pass, in the user's values and at full size.

    Attributes:
        labels: those of the latest frame.
    """

    def __init__(self, like: np.ndarray, motion: MotionFinder, tracker: MaskTracker) -> None:
        self.labels, self.numbers = np.zeros_like(like), ObjectNumbers(like.dtype)
        self._motion, self._tracker = motion, tracker

    def follow(self, frame: Frame) -> None:
        if (motion := self._motion(frame)) is None:
            self.labels = np.zeros_like(self.labels)
        else:
            tracked = self._tracker.step(frame.work.image, frame.edges, motion)
            self.labels = self.numbers.decode(frame.work.full_labels(tracked, frame.edges))

    def take(self, frame: Frame, given: Any) -> None:
        """A mask that holds only new objects adds them. Any other is all the labels of its frame."""
        if given is None:
            return
        with naming(f"the labels of frame {frame.index}"):
            labels = as_user_labels(given, self.labels.shape)
            held = set(np.unique(labels).tolist()) - {0}
            if held and held.isdisjoint(self.numbers.labels):
                labels = np.where(labels > 0, labels, self.labels)
            elif held and (dropped := set(np.unique(self.labels).tolist()) - held - {0}):
                left_out = f"leave out object {', '.join(map(str, sorted(dropped)))}, which is now taken to be hidden"
                warnings.warn(f"the labels of frame {frame.index} {left_out}", stacklevel=2)
            numbered = self.numbers.encode(labels, frame.work.image.shape)
        self.labels = labels.astype(self.numbers.dtype)
        if self.numbers.labels:
            self._tracker.set_labels(frame.work.image, frame.edges, numbered, len(self.numbers.labels))
            self._motion.restart_at(frame)


def follow_points(
    clip: Clip, points: np.ndarray, starts: np.ndarray, flows: FlowsOf, match: Matcher | None
) -> Iterator[TrackedPoints]:
    """Each frame's points, from their ``(N, 2)`` positions in the ``(N,)`` frames ``starts``."""
    earlier = list(_points_one_way(clip.backwards(), points, starts, flows, match))[1:] if starts.any() else []
    for index, found in enumerate(_points_one_way(clip.forwards(), points, starts, flows, match)):
        if earlier:
            backward, is_early = earlier.pop(), index < starts
            found.positions[is_early], found.visible[is_early] = (
                backward.positions[is_early],
                backward.visible[is_early],
            )
        yield found


def _points_one_way(
    frames: Iterator[Frame], points: np.ndarray, starts: np.ndarray, flows: FlowsOf, match: Matcher | None
) -> Iterator[TrackedPoints]:
    """A point is not visible until its frame comes. The points of one frame share a tracker."""
    find_motion, positions = MotionFinder(flows), points.copy()
    trackers: list[tuple[np.ndarray, PointTracker]] = []
    for frame in frames:
        image, motion, visible = frame.work.image, find_motion(frame), starts == frame.index
        scale = np.divide(image.shape[1::-1], frame.image.shape[1::-1], dtype=np.float32)
        rows = np.flatnonzero(visible)
        if motion is not None:
            for own, tracker in trackers:
                found = tracker.step(image, motion)
                positions[own], visible[own] = (found.positions + 0.5) / scale - 0.5, found.visible
        if len(rows):
            # Points that begin beyond a scene cut end those before it, since motion is then measured in the new scene.
            trackers = [] if motion is None else trackers
            trackers.append((rows, PointTracker(image, (points[rows] + 0.5) * scale - 0.5, match)))
            find_motion.restart_at(frame)
        yield TrackedPoints(positions.copy(), visible)
