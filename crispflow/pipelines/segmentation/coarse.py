"""Another network's result, at any resolution: labels, class scores, one object's probability or instance masks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import binary_erosion
from scipy.special import expit, softmax

from crispflow.ops.outlines import nearest_known
from crispflow.pipelines.segmentation.coarse_values import (
    are_logits,
    are_soft,
    as_coarse_array,
    as_instance_array,
    as_scores,
    holds_scores,
)
from crispflow.pipelines.segmentation.framing import spanning
from crispflow.pipelines.segmentation.score_patches import ClassScores, Patch
from crispflow.types import InputError, as_labels
from crispflow.types.labels import number_labels

# A thin class, such as a pole, may win no cell. It is kept if it has this share of one.
_LEAST_SHARE = 0.2
# The shares of an image that class scores may leave to no class: exactly, as the void of one-hot labels does, and
# nearly. Beyond them, the nearest class would fill what is plainly a background.
_MOST_VOID, _MOST_UNCLAIMED = 0.25, 0.02
# Label smoothing leaves each class at most about this probability, and evenly: its first decile is over this share of
# its median. A weak network's doubt varies far more.
_HIGHEST_FLOOR, _LEAST_EVENNESS = 0.02, 0.4


@dataclass(frozen=True, eq=False)
class Coarse:
    """A checked coarse result.

    Attributes:
        classes: ``(K,)`` sorted labels, or the numbers of all channels.
        present: the indices into ``classes`` of those that occur.
        planes: ``(h, w)`` indices into ``classes``, or the present ones' ``(k, h, w)`` float32 probabilities.
        is_own_resolution: the caller says that it was not enlarged.
        is_from_detector: these are the class scores that came with the edges.
    """

    classes: np.ndarray
    present: np.ndarray
    planes: np.ndarray
    is_own_resolution: bool = False
    is_from_detector: bool = False

    @classmethod
    def of(
        cls,
        coarse: Any,
        shape: tuple[int, ...],
        soft: bool | None = None,
        logits: bool | None = None,
        framing: str | None = None,
    ) -> "Coarse":
        """From ``(h, w)`` labels, or ``(K, h, w)`` probabilities, logits or masks of classes, over ``shape``.

        One channel of scores, or an ``(h, w)`` soft mask, is the foreground's, and gives the labels 0 and 1.
        """
        array = spanning(as_coarse_array(coarse), shape, framing)
        is_scores, logits = _meaning(array, soft, logits, are_classes=True)
        if array.ndim == 2 and not is_scores:
            return cls._of_labels(array)
        if array.ndim == 2 or len(array) == 1:
            return cls._of_objects(as_scores(array.reshape(1, *array.shape[-2:]), logits, may_be_empty=True), logits)
        scores = as_scores(array if is_scores else array != 0, logits, may_be_empty=False)
        if not logits:
            _require_classes(scores)
        return cls._of_probabilities(softmax(scores, axis=0) if logits else scores)

    @classmethod
    def of_instances(
        cls,
        masks: Any,
        shape: tuple[int, ...],
        soft: bool | None = None,
        logits: bool | None = None,
        framing: str | None = None,
    ) -> "Coarse":
        """From ``(N, h, w)`` masks, probabilities or logits of an object each, which get the labels 1 to N.

        Where masks overlap, the smaller one lies in front.
        """
        array = spanning(as_instance_array(masks), shape, framing)
        is_scores, logits = _meaning(array, soft, logits, are_classes=False)
        if is_scores and len(array):
            return cls._of_objects(as_scores(array, logits, may_be_empty=True), logits)
        indices = np.zeros(array.shape[1:], np.int32)
        for number in np.argsort([-np.count_nonzero(mask) for mask in array], kind="stable"):
            np.copyto(indices, number + 1, where=array[number].astype(bool, copy=False), casting="unsafe")
        return cls(np.arange(len(array) + 1, dtype=np.int32), np.flatnonzero(np.bincount(indices.ravel())), indices)

    @classmethod
    def _of_labels(cls, array: np.ndarray) -> "Coarse":
        values, indices = number_labels(as_labels(array, "coarse labels"))
        # A mask has a background and an object, even if it is empty or full.
        if array.dtype == bool:
            return cls(np.arange(2, dtype=np.uint8), values.astype(int), array.astype(np.int32))
        return cls(values, np.arange(len(values)), indices)

    @classmethod
    def _of_objects(cls, scores: np.ndarray, are_logits: bool) -> "Coarse":
        scores = expit(scores) if are_logits else scores
        scores[[_is_faint(plane) for plane in scores]] = 0
        planes = np.concatenate([1 - scores.max(axis=0, keepdims=True), scores])
        # Only a confident mask hides those behind it: two that fade into each other meet half way.
        covered = np.zeros(scores.shape[1:], np.float32)
        for number in np.argsort(scores.sum(axis=(1, 2)), kind="stable"):
            np.minimum(planes[number + 1], 1 - covered, out=planes[number + 1])
            np.maximum(covered, 2 * planes[number + 1] - 1, out=covered)
        return cls._of_probabilities(planes)

    @classmethod
    def _of_probabilities(cls, scores: np.ndarray) -> "Coarse":
        is_void = scores.sum(axis=0) == 0
        if is_void.any():
            rows, columns = nearest_known(is_void)
            scores = np.ascontiguousarray(scores[:, rows, columns])
        scores /= scores.sum(axis=0).clip(1e-20)
        is_present = scores.max(axis=(1, 2)) >= _LEAST_SHARE
        is_present[scores.argmax(axis=0)] = True
        planes = scores if is_present.all() else scores[is_present]
        planes /= planes.sum(axis=0).clip(1e-20)
        return cls(np.arange(len(scores), dtype=np.int32), np.flatnonzero(is_present), planes)

    @property
    def shape(self) -> tuple[int, ...]:
        """``(h, w)``."""
        return self.planes.shape[-2:]

    def plane(self, index: int) -> np.ndarray:
        """``(h, w)`` float32 probabilities of a present class."""
        if self.planes.ndim == 2:
            return (self.planes == index).astype(np.float32)
        return self.planes[self.present.searchsorted(index)]

    def without_floor(self) -> "Coarse":
        """Less an even probability that each class has far from its objects, which the refiner takes for noise."""
        if self.planes.ndim == 2:
            return self
        median, decile = min(np.quantile(plane, (0.5, 0.1)).tolist() for plane in self.planes)
        if decile <= _LEAST_EVENNESS * median:
            return self
        floor = min(median, _HIGHEST_FLOOR, 0.5 / len(self.planes))
        planes = (self.planes - np.float32(floor)).clip(0)
        planes /= planes.sum(axis=0)
        return replace(self, planes=planes)

    def enlarged(self, shape: tuple[int, ...]) -> ClassScores:
        """The scores, resized bilinearly to ``(H, W)``."""
        patches = {index: Patch.enlarged(self.plane(index), shape) for index in self.present.tolist()}
        return ClassScores(self.classes, patches, shape[:2])


def _meaning(array: np.ndarray, soft: bool | None, logits: bool | None, are_classes: bool) -> tuple[bool, bool]:
    """Whether the array holds scores, and whether those are logits. What is not stated is decided for it alone."""
    if holds_scores(array):
        return True, bool(are_logits([array], are_classes) if logits is None else logits)
    if logits or (logits is not None and array.dtype.kind == "f"):
        return True, logits
    return are_soft([array]) if soft is None else soft, False


def _is_faint(probability: np.ndarray) -> bool:
    """Whether an object wins nowhere, and is too broad to be a thin one that covers a part of each cell."""
    peak = probability.max()
    return bool(_LEAST_SHARE <= peak < 0.5 and binary_erosion(probability > peak / 2, np.ones((3, 3))).any())


def _require_classes(probabilities: np.ndarray) -> None:
    """Refuse ``(K, h, w)`` channels that lack one for the background."""
    total = probabilities.sum(axis=0)
    is_unclaimed = total < 0.05
    if is_unclaimed.mean() > _MOST_VOID or (is_unclaimed & (total > 0)).mean() > _MOST_UNCLAIMED:
        raise InputError(
            f"no channel of the coarse classes claims {is_unclaimed.mean():.0%} of the image; add one for the "
            "background, or if each has its own mask or sigmoid, pass them as instances= or --instances"
        )
