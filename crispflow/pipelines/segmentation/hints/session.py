"""Cutting objects out of one image, again and again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from crispflow.ops.kernels import kernel
from crispflow.ops.label_scaling import enlarge_labels
from crispflow.pipelines.runner import StageRunner
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.hints.hint_scaling import cropped, obeying, shrunken, surroundings
from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.pipelines.segmentation.hints.prediction import Prediction, Predictor
from crispflow.pipelines.segmentation.result import Objects, SegmentationResult
from crispflow.pipelines.segmentation.score_patches import Patch, Window, resize_scores
from crispflow.pipelines.working_size import WorkingSize
from crispflow.types import EdgeMap, InputError

# A box whose longer side has fewer working pixels than this is worked on alone, at its own size.
_SMALL_BOX = 64


@dataclass(frozen=True, eq=False)
class Session:
    """An image whose edges and candidates are ready. It keeps no state between calls; see `prepare`.

    Attributes:
        work: the image at the working size, with its edges there, ``small_edges``.
        predictor: gives the function of hints at that size, which is made once.
        zoom: makes the session of a window of the full-size image.
        timings: the seconds of each stage that prepared it.
    """

    work: WorkingSize
    small_edges: EdgeMap
    predictor: Callable[[], Predictor]
    zoom: Callable[[Window], "Session"]
    timings: dict[str, float]

    @cached_property
    def edges(self) -> EdgeMap:
        """At the image's own size."""
        return self.work.full_edges(self.small_edges)

    def __call__(
        self,
        *,
        clicks: Any = None,
        scribbles: Any = None,
        box: Any = None,
        coarse: Any = None,
        soft: bool | None = None,
        logits: bool | None = None,
        framing: str | None = None,
    ) -> SegmentationResult:
        """The object that the hints mean, with the label 1. Pass all clicks so far.

        Args:
            clicks: rows of ``x, y`` on the object, or ``x, y, 0`` beside it.
            scribbles: ``(H, W)``: 1 on the object, 2 on the background, else 0.
            box: ``x0, y0, x1, y1`` round it, the ends exclusive; or ``(N, 4)`` for the objects 1 to N.
            coarse: a mask, a probability or an earlier result to start from.
            soft: as for the pipeline's ``coarse``, and so are ``logits`` and ``framing``.
        """
        hints = Hints.of_objects(self.edges.shape, clicks, scribbles, box, coarse is not None)
        return self.answer(hints, as_start(coarse, self.edges.shape, soft, logits, framing))

    def answer(self, prompts: list[Hints], coarse: Coarse | Objects | None) -> SegmentationResult:
        """The same from checked hints, one for each object, and what `as_start` gave."""
        run, start = StageRunner(), None if coarse is None else self._start(coarse)
        found = [self._object(run, hints, start) for hints in prompts]
        masks, probabilities = tuple(mask for mask, _ in found), tuple(Patch.of(each.probability) for _, each in found)
        alternatives = found[0][1].alternatives if len(found) == 1 else ()
        objects = Objects(masks, probabilities, alternatives, self.small_edges.shape)
        return SegmentationResult(objects.labels(self.edges.shape), self.edges, None, run.timings, objects)

    def _start(self, coarse: Coarse | Objects) -> np.ndarray:
        """``(h, w)`` float32 at the working size."""
        shape = self.small_edges.shape
        if isinstance(coarse, Objects):
            if coarse.shape == shape:
                return coarse.probabilities[0].dense(shape)
            coarse = Coarse.of(coarse.labels(self.edges.shape), self.edges.shape)
        planes = [resize_scores(coarse.plane(index), shape) for index in coarse.present if coarse.classes[index] != 0]
        return planes[-1] if planes else np.zeros(shape, np.float32)

    def _object(self, run: StageRunner, hints: Hints, start: np.ndarray | None) -> tuple[Patch, Prediction]:
        """The mask at full size, and the prediction at the working size."""
        shape, small_hints = self.edges.shape, shrunken(hints, self.small_edges.shape)
        if self.work.is_shrunken and start is None and small_hints.box is not None:
            x0, y0, x1, y1 = small_hints.box
            window = surroundings(hints, self.small_edges.shape)
            if max(x1 - x0, y1 - y0) < _SMALL_BOX and self.edges.strength[window].shape != shape:
                return run.timed_alone("zoom", lambda: self._zoomed(hints, window))
        prediction = run("pick", self.predictor(), small_hints, start)
        is_object = prediction.probability > 0.5
        if not is_object.any() and hints.box is not None:
            x0, y0, x1, y1 = hints.box
            mask = Patch((slice(y0, y1), slice(x0, x1)), np.ones((y1 - y0, x1 - x0), bool))
        else:
            mask = self._enlarged(is_object, prediction.superpixels) if self.work.is_shrunken else Patch.of(is_object)
        return obeying(hints, mask), prediction

    def _zoomed(self, hints: Hints, window: Window) -> tuple[Patch, Prediction]:
        local = self.zoom(window)._object(StageRunner(), cropped(hints, window), None)[0]
        rows, columns = (
            slice(outer.start + inner.start, outer.start + inner.stop)
            for outer, inner in zip(window, local.window, strict=True)
        )
        mask = Patch((rows, columns), local.scores)
        shares = resize_scores(255 * mask.dense(self.edges.shape).view(np.uint8), self.small_edges.shape)
        return mask, Prediction(shares / np.float32(255))

    def _enlarged(self, is_object: np.ndarray, superpixels: np.ndarray | None) -> Patch:
        """A mask at full size, along the full-size edges. The work is confined to a window round it."""
        if not is_object.any():
            return Patch.of(is_object)
        left, top, width, height = cv2.boundingRect(is_object.view(np.uint8))
        small, full = [], []
        for first, length, side, full_side in zip(
            (top, left), (height, width), is_object.shape, self.edges.shape, strict=True
        ):
            small.append(slice(max(first - 3, 0), min(first + length + 3, side)))
            full.append(slice(round(small[-1].start * full_side / side), round(small[-1].stop * full_side / side)))
        window = full[0], full[1]
        if superpixels is None:
            return Patch(window, enlarge_labels(is_object[*small].view(np.uint8), self.edges.strength[window]) > 0)
        is_chosen = np.zeros(superpixels.max() + 1, bool)
        is_chosen[superpixels[is_object]] = True
        return Patch(window, _looked_up(is_chosen, self.work.full_labels(superpixels, self.small_edges)[window]))


def as_start(
    coarse: Any, shape: tuple[int, ...], soft: bool | None, logits: bool | None, framing: str | None
) -> Coarse | Objects | None:
    """The one object that hints on an image of ``shape`` go on from, if any."""
    if coarse is None:
        return None
    if isinstance(coarse, SegmentationResult):
        if coarse.labels.shape != shape[:2]:
            raise InputError("the result to start from is of another image")
        if isinstance(coarse.source, Objects) and len(coarse.source.masks) == 1:
            return coarse.source
        coarse, soft, logits = coarse.labels, False, None
    rough = Coarse.of(coarse, shape, soft, logits, framing)
    if len(rough.classes) > 2:
        raise InputError(f"expected one object's mask to start from, got {len(rough.classes)} classes")
    return rough


@kernel
def _looked_up(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """``table[labels]``, without numpy's copy of the labels as 64-bit indices."""
    found = np.empty(labels.shape, np.bool_)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            found[y, x] = table[np.uint32(labels[y, x])]
    return found
