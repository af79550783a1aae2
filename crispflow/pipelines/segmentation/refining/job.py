"""The job of moving a coarse result's outlines onto the edges."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

import cv2
import numpy as np

from crispflow.ops.outlines import distance_to
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.refining.filters import Refinement, Refiner, filtered
from crispflow.pipelines.segmentation.result import SegmentationResult
from crispflow.pipelines.segmentation.score_patches import ClassScores, Patch
from crispflow.pipelines.segmentation.working_image import Source, WorkingImage
from crispflow.pipelines.working_size import AUTO_PIXELS
from crispflow.types import EdgeMap, InputError
from crispflow.types.edge_map import checked_already
from crispflow.types.instances import Cutout

# A coarse result is refined at so many times its own size, up to that of a Cityscapes frame.
_STRIDE, _MOST_PIXELS = 8, 2048 * 1024
# At least so many px round a mask are looked at.
_SURROUNDINGS = 48


@dataclass(frozen=True)
class RefiningJob:
    """Runs the stage ``refine``, and changes no pixel further than ``reach`` px from the input's outlines."""

    refine: Refiner
    reach: float | None = None

    def __post_init__(self) -> None:
        if self.reach is not None and not (isinstance(self.reach, Real) and self.reach >= 0):
            raise InputError(f"expected a reach of 0 or more pixels, got {self.reach!r}")

    def refined(self, source: Source, coarse: Coarse) -> SegmentationResult:
        """Another network's result. A fine one gets a larger working size, since it would lose its detail."""
        rows, columns = coarse.shape
        pixels = min(max(AUTO_PIXELS, rows * columns * _STRIDE**2), _MOST_PIXELS)
        return self._result(source.at_working_size(pixels), coarse)

    def each(self, source: Source, masks: Mapping[int, Cutout]) -> dict[int, Cutout]:
        """Each full-size mask refined in its own surroundings. One that would vanish stays as it is."""
        # In a larger image the detector sees each object's surroundings alone, so that small ones keep their detail.
        if masks and source.image[..., 0].size <= _MOST_PIXELS:
            whole = replace(source, max_size=None).at_working_size()
            source = replace(source, edges=checked_already(whole.normalised(self.refine)), edge_scale=1.0)
        found = {}
        for number, (x, y, mask) in masks.items():
            margin = max(_SURROUNDINGS, max(mask.shape) // 16)
            top, left = max(y - margin, 0), max(x - margin, 0)
            part = source.cropped(np.s_[top : y + len(mask) + margin, left : x + mask.shape[1] + margin])
            given = Cutout(x - left, y - top, mask)
            rough = replace(Coarse.of(given.drawn(part.image.shape), part.image.shape), is_own_resolution=True)
            refined = Cutout.of(self.refined(part, rough).labels > 0) or given
            found[number] = Cutout(left + refined.x, top + refined.y, refined.mask.copy())
        return found

    def detected_classes(self, work: WorkingImage) -> SegmentationResult:
        """The class scores that the detector gave with the edges."""
        return self._result(work, _detected(work.edges))

    def classes(self, work: WorkingImage) -> np.ndarray:
        """The same as ``(h, w)`` labels, at the working size."""
        return work.run("refine", self._scores_and_labels, work, _detected(work.edges))[1]

    def _result(self, work: WorkingImage, coarse: Coarse) -> SegmentationResult:
        scores, labels = work.run("refine", self._scores_and_labels, work, coarse)
        if work.size.is_shrunken:
            labels = work.run("enlarge", self._at_full_size, work, coarse, labels)
        return SegmentationResult(labels, work.size.full_edges(work.edges), None, work.run.timings, scores)

    def _scores_and_labels(self, work: WorkingImage, coarse: Coarse) -> tuple[ClassScores, np.ndarray]:
        shape = work.edges.shape
        if len(coarse.present) == 1:
            found = Refinement(coarse.enlarged(shape))
        else:
            found = filtered(self.refine(work.size.image, work.normalised(self.refine)), coarse, shape)
        if self.reach is None:
            return found.scores, found.to_labels(found.scores)
        enlarged = coarse.enlarged(shape)
        given = enlarged.labels()
        may_change = _near_outlines(given, self.reach * shape[1] / work.source.image.shape[1])
        scores = _scores_within(may_change, found.scores, enlarged)
        return scores, np.where(may_change, found.to_labels(scores), given)

    def _at_full_size(self, work: WorkingImage, coarse: Coarse, small: np.ndarray) -> np.ndarray:
        """The ``small`` labels enlarged, with the input's own outlines where refinement left them alone."""
        labels, is_finer = work.size.full_labels(small, work.edges), np.prod(coarse.shape) > small.size
        if not is_finer and self.reach is None:
            return labels
        given = coarse.enlarged(labels.shape).labels()
        may_change = np.ones(labels.shape, bool) if self.reach is None else _near_outlines(given, self.reach)
        if is_finer:
            changed = (small != coarse.enlarged(small.shape).labels()).view(np.uint8)
            changed = cv2.dilate(changed, np.ones((3, 3), np.uint8))
            may_change &= cv2.resize(changed, labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
        return np.where(may_change, labels, given)


def _detected(edges: EdgeMap) -> Coarse:
    """The scores of the classes that are present, under their own numbers."""
    assert edges.class_scores is not None
    count = len(edges.class_scores)
    if edges.classes is None or count != 1 + len(edges.classes) or not edges.present:
        return replace(Coarse.of(edges.class_scores, edges.shape), is_from_detector=True)
    numbers = np.array([0, *(index + 1 for index in edges.present)])
    coarse = Coarse.of(edges.class_scores[numbers], edges.shape)
    return Coarse(np.arange(count, dtype=np.int32), numbers[coarse.present], coarse.planes, is_from_detector=True)


def _scores_within(is_near: np.ndarray, refined: ClassScores, enlarged: ClassScores) -> ClassScores:
    shape = refined.shape
    patches = {
        index: Patch.of(np.where(is_near, patch.dense(shape), enlarged.patches[index].dense(shape)))
        for index, patch in refined.patches.items()
    }
    return ClassScores(refined.classes, patches, shape)


def _near_outlines(labels: np.ndarray, reach: float) -> np.ndarray:
    """``(H, W)`` bool: the pixels that have another label within ``reach`` px."""
    on_outline = np.zeros(labels.shape, bool)
    for marked, own in ((on_outline, labels), (on_outline.T, labels.T)):
        differs = own[1:] != own[:-1]
        marked[1:] |= differs
        marked[:-1] |= differs
    return on_outline.any() & (distance_to(on_outline) + 1 <= reach)
