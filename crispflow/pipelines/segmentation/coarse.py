"""Another network's result, as labels or as class scores at any resolution."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy.special import softmax

from crispflow.types import InputError, as_array, as_labels, size_text
from crispflow.types.axes import drop_unit_axes
from crispflow.types.label_coding import is_black_and_white, looks_soft, probabilities
from crispflow.types.labels import VOID, number_labels

# So many classes are enlarged and smoothed at a time, which bounds memory whatever their number.
_CLASSES_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Coarse:
    """The classes that win somewhere in a coarse result.

    Attributes:
        values: ``(K,)``, the label or the channel that each stands for.
        planes: ``(h, w)`` indices into ``values``, or ``(K, h, w)`` float32 probabilities.
    """

    values: np.ndarray
    planes: np.ndarray

    @classmethod
    def of(cls, coarse: Any, shape: tuple[int, ...]) -> "Coarse":
        """From ``(h, w)`` labels, or ``(K, h, w)`` probabilities or logits, that span an image of ``shape``.

        Scores outside [0, 1] are logits. A single channel is the foreground's, and gives the labels 0 and 1. So
        does an ``(h, w)`` soft mask, of fractions or of grey levels.
        """
        array = drop_unit_axes(as_array(coarse, "a coarse segmentation"), 3)
        if array.ndim not in (2, 3) or array.size == 0:
            raise InputError(f"expected coarse labels (h, w) or class scores (K, h, w), got {array.shape}")
        if array.ndim == 3 and (array.shape[2] == 1 < array.shape[1] or _is_batch_of_labels(array)):
            array = drop_unit_axes(array, 2)
        _require_span(array.shape, shape)
        if array.ndim == 2:
            if not looks_soft(array):
                return cls(*number_labels(as_labels(array, "coarse labels (or scores of shape (K, h, w))")))
            array = _foreground_scores(array)[None]
        scores = array.astype(np.float32) / (255 if array.dtype == np.uint8 and array.max() > 1 else 1)
        if np.isnan(scores).any() or not np.isfinite(scores.max(axis=0)).all():
            raise InputError("the coarse scores hold NaN or infinite values")
        are_logits = scores.min() < 0 or scores.max() > 1.001
        if len(scores) == 1:
            scores = np.concatenate([0 * scores if are_logits else 1 - scores, scores])
        winners = np.unique(scores.argmax(axis=0)).astype(np.int32)
        return cls(winners, (softmax(scores, axis=0) if are_logits else scores)[winners])

    def labels(self, shape: tuple[int, ...], smooth: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """``(H, W)``: the value whose enlarged probability is highest after ``smooth``, of ``(k, H, W)`` planes."""
        best, winner = np.full(shape[:2], -np.inf, np.float32), np.zeros(shape[:2], np.int32)
        for start in range(0, len(self.values), _CLASSES_AT_ONCE):
            classes = range(start, min(start + _CLASSES_AT_ONCE, len(self.values)))
            own = (self.planes[k] if self.planes.ndim == 3 else np.float32(self.planes == k) for k in classes)
            enlarged = np.stack([cv2.resize(plane, shape[1::-1]) for plane in own])
            for index, plane in zip(classes, smooth(enlarged), strict=True):
                winner[plane > best] = index
                np.maximum(best, plane, out=best)
        return self.values[winner]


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
