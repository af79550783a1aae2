"""Another network's result, at any resolution: labels, class scores, one object's probability or instance masks."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from crispflow.ops.outlines import nearest_known
from crispflow.pipelines.segmentation.score_patches import ClassScores, Patch
from crispflow.types import InputError, as_array, as_labels, size_text
from crispflow.types.arrays import RESIZING_OVERSHOOT, drop_unit_axes
from crispflow.types.label_coding import is_black_and_white, looks_soft, probabilities
from crispflow.types.labels import VOID, number_labels

# A thin class, such as a pole, may win no cell. It is kept if it has this share of one.
_LEAST_SHARE = 0.2
# A stack that leaves more than this share of the image to no channel is no one-hot coding of labels with a void.
_MOST_VOID = 0.4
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
    """

    classes: np.ndarray
    present: np.ndarray
    planes: np.ndarray

    @classmethod
    def of(cls, coarse: Any, shape: tuple[int, ...]) -> "Coarse":
        """From ``(h, w)`` labels, or ``(K, h, w)`` probabilities or logits, that span an image of ``shape``.

        Scores outside [0, 1] are logits. A single channel is the foreground's, and gives the labels 0 and 1. So
        does an ``(h, w)`` soft mask, of fractions or of grey levels. A stack that leaves much of the image to no
        channel is read as by `of_instances`.
        """
        array = drop_unit_axes(as_array(coarse, "a coarse segmentation"), 3)
        if array.ndim not in (2, 3) or array.size == 0:
            remedy = "; for several images, use the pipeline's batch" if array.ndim == 4 else ""
            raise InputError(f"expected coarse labels (h, w) or class scores (K, h, w), got {array.shape}{remedy}")
        if array.ndim == 3 and (array.shape[2] == 1 < array.shape[1] or _is_batch_of_labels(array)):
            array = drop_unit_axes(array, 2)
        _require_span(array.shape, shape)
        if array.ndim == 2:
            if not looks_soft(array):
                values, indices = number_labels(as_labels(array, "coarse labels (or scores of shape (K, h, w))"))
                return cls(values, np.arange(len(values)), indices)
            array = _foreground_scores(array)[None]
        if len(array) == 1 or _is_stack_of_masks(array):
            return cls.of_instances(array, shape)
        scores = _as_scores(array)
        return cls._of_probabilities(softmax(scores, axis=0) if _are_logits(scores) else scores.clip(0, 1))

    @classmethod
    def of_instances(cls, masks: Any, shape: tuple[int, ...]) -> "Coarse":
        """From ``(N, h, w)`` masks, probabilities or logits of an object each, which get the labels 1 to N.

        Where masks overlap, the smaller one lies in front.
        """
        array = drop_unit_axes(as_array(masks, "instance masks"), 3)
        if array.ndim != 3 or 0 in array.shape[1:]:
            raise InputError(f"expected instance masks of shape (N, h, w), got {array.shape}")
        _require_span(array.shape, shape)
        if (
            len(array) == 0
            or array.dtype == bool
            or (array.dtype.kind in "iu" and array.min() == 0 <= array.max() <= 1)
        ):
            indices = np.zeros(array.shape[1:], np.int32)
            for number in np.argsort([-np.count_nonzero(mask) for mask in array], kind="stable"):
                np.copyto(indices, number + 1, where=array[number].astype(bool, copy=False), casting="unsafe")
            return cls(np.arange(len(array) + 1, dtype=np.int32), np.flatnonzero(np.bincount(indices.ravel())), indices)
        scores = _as_scores(array, may_be_empty=True)
        scores = expit(scores) if _are_logits(scores, sum_to_one=False) else scores.clip(0, 1)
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


def _as_scores(array: np.ndarray, may_be_empty: bool = False) -> np.ndarray:
    """A float32 copy. A logit may be minus infinity; every channel's at one pixel only if that ``may_be_empty``."""
    scores = np.array(array, np.float32, order="C")
    if array.dtype == np.uint8 and array.max() > 1:
        scores /= 255
    best = scores.max(axis=0)
    if np.isnan(best).any() or np.isposinf(best).any() or (not may_be_empty and np.isneginf(best).any()):
        raise InputError("the coarse scores hold NaN or infinite values")
    return scores


def _are_logits(scores: np.ndarray, sum_to_one: bool = True) -> bool:
    """Whether scores lie outside [0, 1] by more than bicubic resizing of probabilities explains."""
    low, high = scores.min(), scores.max()
    if low >= 0 and high <= 1.001:
        return False
    if low < -RESIZING_OVERSHOOT or not 0.5 < high <= 1 + RESIZING_OVERSHOOT:
        return True
    return sum_to_one and not np.allclose(scores.sum(axis=0), 1, atol=0.02)


def _is_stack_of_masks(array: np.ndarray) -> bool:
    """Whether ``(K, h, w)`` values are of one object each, with no channel for the background."""
    if not array.min() >= 0:
        return False
    best = array.max(axis=0)
    white = 255 if array.dtype == np.uint8 and best.max() > 1 else 1
    is_background = array.sum(axis=0, dtype=np.float32) < 0.05 * white
    # A detector gives no empty masks, whereas most classes are absent from any one picture.
    are_binary_objects = array.dtype.kind != "f" and np.isin(best, (0, white)).all() and array.any(axis=(1, 2)).all()
    return bool(best.max() <= 1.001 * white and is_background.mean() > (0 if are_binary_objects else _MOST_VOID))


def _is_batch_of_labels(array: np.ndarray) -> bool:
    """Whether a 3D array is what ``argmax`` leaves of a batch of one, and not one channel of 8-bit scores."""
    if len(array) > 1 or array.dtype.kind not in "iu" or is_black_and_white(array):
        return False
    return array.dtype != np.uint8 or (array[array != VOID].max() < 128 and not looks_soft(array[0]))


def _foreground_scores(soft: np.ndarray) -> np.ndarray:
    """Fractions are probabilities or logits as they stand. Grey levels are a guess, so the user is told."""
    if soft.dtype.kind == "f" and not (soft.min() >= 0 and soft.max() > 127):
        return soft
    message = "the coarse segmentation is read as a soft mask of one object; if its grey levels are classes, "
    warnings.warn(message + "give scores of shape (K, h, w)", stacklevel=4)
    return probabilities(soft)


def _require_span(coarse: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Networks squash images to squares, so only what is surely a mistake is refused."""
    height, width = shape[:2]
    if len(coarse) == 3 and coarse[:2] == (height, width) != coarse[1:]:
        raise InputError(f"expected class scores of shape (K, h, w), got {coarse}; move the classes to the front")
    rows, columns = coarse[-2:]
    if (rows - columns) * (height - width) < 0 and abs(np.log(rows / columns * width / height)) > 0.2:
        raise InputError(
            f"the coarse segmentation is {size_text((rows, columns))} but the image is {size_text(shape)}; "
            "is one of them turned?"
        )
