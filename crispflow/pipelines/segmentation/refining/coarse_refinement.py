"""A coarse result through the stage ``refine``, and back at the image's size."""

from collections.abc import Callable
from functools import partial
from numbers import Real

import cv2
import numpy as np

from crispflow.ops.outlines import distance_to
from crispflow.pipelines.outputs import as_finite
from crispflow.pipelines.runner import converted
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.refining.learned_refiner import LearnedRefiner
from crispflow.pipelines.segmentation.refining.own_resolution import at_own_resolution
from crispflow.pipelines.segmentation.refining.refinement import Smoother
from crispflow.pipelines.segmentation.refining.specks import without_specks
from crispflow.pipelines.segmentation.score_patches import ClassScores, Patch, resize_scores
from crispflow.types import InputError

Refiner = Callable[[np.ndarray, np.ndarray], Smoother]
# A filter gets so many classes at a time, which bounds memory whatever their number.
_CLASSES_AT_ONCE = 8


def require_reach(reach: float | None) -> None:
    """Raise unless this is None or a distance."""
    if reach is not None and not (isinstance(reach, Real) and reach >= 0):
        raise InputError(f"expected a reach of 0 or more pixels, got {reach!r}")


def stage_input(refine: Refiner, strength: np.ndarray, coarse: Coarse) -> Coarse:
    """The learned refiner judges its input by its resolution and its certainty, so it gets the true ones."""
    if isinstance(refine, LearnedRefiner) and strength.min() < strength.max():
        return at_own_resolution(coarse).without_floor()
    return coarse


def refined_scores(refine: Refiner, image: np.ndarray, strength: np.ndarray, coarse: Coarse) -> ClassScores:
    """The scores that a stage gives, for an image and its edges on the common scale."""
    present, shape = coarse.present.tolist(), strength.shape
    if len(present) == 1:
        return coarse.enlarged(shape)
    if isinstance(refine, LearnedRefiner):
        patches = refine.patches(image, strength, map(coarse.plane, present))
        return ClassScores(coarse.classes, dict(zip(present, patches, strict=True)), shape)
    smooth, patches = refine(image, strength), []
    if not callable(smooth):
        raise InputError(f"the stage 'refine': expected a filter of class scores, got {type(smooth).__name__}")
    for start in range(0, len(present), _CLASSES_AT_ONCE):
        planes = np.stack([resize_scores(coarse.plane(k), shape) for k in present[start : start + _CLASSES_AT_ONCE]])
        to_scores = partial(as_finite, what="filtered scores", shape=planes.shape)
        patches += map(Patch.of, converted("refine", to_scores, smooth(planes)))
    return ClassScores(coarse.classes, dict(zip(present, patches, strict=True)), shape)


def refined_labels(
    refine: Refiner, scores: ClassScores, strength: np.ndarray, coarse: Coarse, original: Coarse, reach: float | None
) -> tuple[ClassScores, np.ndarray]:
    """A stage's scores, confined to ``reach`` px from the input's outlines, and their ``(h, w)`` labels.

    The stage was given ``coarse``, the `stage_input` of the ``original``.
    """
    may_change: np.ndarray | bool = True
    if reach is not None:
        enlarged = original.enlarged(strength.shape)
        may_change = near_outlines(enlarged.labels(), reach)
        scores = _scores_within(may_change, scores, enlarged)
    labels = scores.labels()
    if isinstance(refine, LearnedRefiner) and coarse.planes.ndim == 3:
        winners, confidence = coarse.classes[coarse.present[coarse.planes.argmax(axis=0)]], coarse.planes.max(axis=0)
        labels = np.where(may_change, without_specks(labels, scores.margins(), strength, winners, confidence), labels)
    return scores, labels


def _scores_within(is_near: np.ndarray, refined: ClassScores, enlarged: ClassScores) -> ClassScores:
    shape = refined.shape
    patches = {
        index: Patch.of(np.where(is_near, patch.dense(shape), enlarged.patches[index].dense(shape)))
        for index, patch in refined.patches.items()
    }
    return ClassScores(refined.classes, patches, shape)


def near_outlines(labels: np.ndarray, reach: float) -> np.ndarray:
    """``(H, W)`` bool: the pixels that have another label within ``reach`` px."""
    on_outline = np.zeros(labels.shape, bool)
    for marked, own in ((on_outline, labels), (on_outline.T, labels.T)):
        differs = own[1:] != own[:-1]
        marked[1:] |= differs
        marked[:-1] |= differs
    return on_outline.any() & (distance_to(on_outline) + 1 <= reach)


def with_given_detail(
    labels: np.ndarray, small_labels: np.ndarray, coarse: Coarse, full_reach: float | None
) -> np.ndarray:
    """Labels that were refined at a smaller size, with the input's own outlines where refinement left them alone.

    Args:
        labels: ``(H, W)``, the enlargement of ``small_labels``.
        full_reach: None, or how far from the input's outlines ``labels`` may differ from it.
    """
    is_finer = np.prod(coarse.shape) > small_labels.size
    if not is_finer and full_reach is None:
        return labels
    given = coarse.enlarged(labels.shape).labels()
    may_change = np.ones(labels.shape, bool) if full_reach is None else near_outlines(given, full_reach)
    if is_finer:
        changed = (small_labels != coarse.enlarged(small_labels.shape).labels()).view(np.uint8)
        changed = cv2.dilate(changed, np.ones((3, 3), np.uint8))
        may_change &= cv2.resize(changed, labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    return np.where(may_change, labels, given)
