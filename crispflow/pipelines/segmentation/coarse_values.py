"""What the numbers of coarse results mean, where their dtype and shape leave two readings. A set is decided once."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from crispflow.types import InputError, as_array
from crispflow.types.arrays import RESIZING_OVERSHOOT, drop_unit_axes
from crispflow.types.label_coding import LabelCoding
from crispflow.types.soft_masks import white_of

_LOGITS_OPTION = "logits=True or --logits reads them as logits"


def as_coarse_array(coarse: Any) -> np.ndarray:
    """``(h, w)`` or ``(K, h, w)``. Integers with one channel are what ``argmax`` leaves of a batch, and lose it."""
    array = drop_unit_axes(as_array(coarse, "a coarse segmentation"), 3)
    if array.ndim not in (2, 3) or array.size == 0:
        remedy = "; for several images, use the pipeline's batch" if array.ndim == 4 else ""
        raise InputError(f"expected coarse labels (h, w) or class scores (K, h, w), got {array.shape}{remedy}")
    if array.ndim == 3 and (array.shape[2] == 1 < array.shape[1] or (len(array) == 1 and array.dtype.kind != "f")):
        return drop_unit_axes(array, 2)
    return array


def as_instance_array(masks: Any) -> np.ndarray:
    """``(N, h, w)``, perhaps with no object."""
    array = drop_unit_axes(as_array(masks, "instance masks"), 3)
    if array.ndim != 3 or 0 in array.shape[1:]:
        raise InputError(f"expected instance masks of shape (N, h, w), got {array.shape}")
    return array


def holds_scores(array: np.ndarray) -> bool:
    """Whether it can only be probabilities or logits. ``(h, w)`` whole numbers are labels, even as floats."""
    if array.ndim == 2:
        return array.dtype.kind == "f" and bool((array != np.rint(array)).any())
    return array.size > 0 and (array.dtype.kind == "f" or (array.dtype.kind == "i" and array.min() < 0))


def are_soft(arrays: Iterable[np.ndarray]) -> bool:
    """Whether the integers of a set are grey levels, and not labels or masks.

    A stack has them if one of its 8 or 16-bit channels holds two values above 0. `LabelCoding` decides for planes.
    """
    planes = []
    for array in arrays:
        if array.ndim == 2:
            planes += [] if holds_scores(array) else [array]
        elif array.dtype.kind == "u" and white_of(array) and any(map(_has_two_levels, array)):
            return True
    return bool(planes) and LabelCoding.of(planes, None).kind == "soft"


def _has_two_levels(plane: np.ndarray) -> bool:
    return bool(np.count_nonzero(plane) > np.count_nonzero(plane == plane.max()))


def are_logits(arrays: Iterable[np.ndarray], are_classes: bool) -> bool | None:
    """Whether the scores of a set are logits; None if it has no scores.

    They are if some are more negative than resizing makes probabilities. Large ones alone could be anything.
    """
    found = {_kind(array, are_classes and array.ndim == 3 and len(array) > 1) for array in filter(holds_scores, arrays)}
    if {"logits", "summing to one"} <= found:
        raise InputError("some of the coarse results are probabilities and others logits; refine each kind on its own")
    if "large" in found and "logits" not in found:
        raise InputError(
            f"the coarse scores go above 1 and none is negative, so they may be logits or grey levels; {_LOGITS_OPTION}"
            ". Give masks as integers, and probabilities in [0, 1]"
        )
    return "logits" in found if found else None


def _kind(scores: np.ndarray, are_classes: bool) -> str:
    low, high = float(scores.min()), float(scores.max())
    if not high < np.inf:
        # Whoever converts them reports it.
        return "damaged"
    if not _may_be_probabilities(low, high):
        return "logits" if low < 0 else "large"
    if are_classes and np.abs(scores.sum(axis=0, dtype=np.float32) - 1).max() <= 0.02:
        return "summing to one"
    return "logits" if are_classes and low < 0 else "probabilities"


def _may_be_probabilities(low: float, high: float) -> bool:
    """Bicubic resizing rings on both sides of a step, in proportion to its height."""
    if low >= 0:
        return high <= 1.001
    return high <= 1 + RESIZING_OVERSHOOT and low >= -RESIZING_OVERSHOOT * min(high, 1) - 1e-6


def as_scores(array: np.ndarray, are_logits: bool, may_be_empty: bool) -> np.ndarray:
    """A float32 copy of ``(K, h, w)`` logits, or else probabilities in [0, 1]. Integers are grey levels.

    A logit may be minus infinity; every channel's at one pixel only if that ``may_be_empty``.
    """
    scores = np.array(array, np.float32, order="C")
    best = scores.max(axis=0)
    if np.isnan(best).any() or np.isposinf(best).any() or (not may_be_empty and np.isneginf(best).any()):
        raise InputError("the coarse scores hold NaN or infinite values")
    if are_logits:
        return scores
    if array.dtype.kind != "f":
        scores /= white_of(array) or 255
    if scores.min() < -RESIZING_OVERSHOOT or scores.max() > 1 + RESIZING_OVERSHOOT:
        found = f"{array.min():g} to {array.max():g}"
        raise InputError(
            f"expected probabilities in [0, 1], got {found}; divide grey levels by 255, or {_LOGITS_OPTION}"
        )
    return scores.clip(0, 1, out=scores)
