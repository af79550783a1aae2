"""Validation and conversion of what stages return, by the same rules as a caller's input."""

from typing import Any

import numpy as np

from crispflow.types import Hierarchy, InputError, Proposals, as_array, as_labels, require_same_size


def as_finite(values: Any, what: str, shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """A float array of exactly this shape, with no NaN or infinite values."""
    array: np.ndarray = as_array(values, what).astype(dtype, copy=False)
    if array.shape != shape:
        raise InputError(f"expected {what} of shape {shape}, got {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"got NaN or infinite values in {what}")
    return array


def as_hierarchies(output: Any, shape: tuple[int, ...]) -> tuple[Hierarchy, ...]:
    """One or more hierarchies of an image of this shape, from one or a sequence, each perhaps as a ``ucm2``."""
    listed = output if isinstance(output, list | tuple) else [output]
    if not listed:
        raise InputError("expected one or more hierarchies, got none")
    trees = []
    for entry in listed:
        if not isinstance(entry, Hierarchy):
            ucm2_shape = (2 * shape[0] + 1, 2 * shape[1] + 1)
            found = getattr(entry, "shape", type(entry).__name__)
            if found != ucm2_shape:
                raise InputError(f"expected a Hierarchy, or a ucm2 of shape {ucm2_shape}, got {found}")
            entry = Hierarchy.from_ucm2(entry)
        require_same_size("the hierarchy", entry.superpixels.shape, "the image", shape)
        trees.append(entry)
    return tuple(trees)


def as_embedding(output: Any, leaves: int) -> np.ndarray:
    """``(S, D)`` finite float32, a row for each of this many superpixels."""
    array = as_array(output, "an embedding")
    if array.ndim != 2 or len(array) != leaves or array.size == 0:
        raise InputError(f"expected an embedding of shape ({leaves}, D), got {array.shape}")
    return as_finite(array, "the embedding", array.shape)


def as_candidates(output: Any, superpixels: np.ndarray) -> Proposals:
    """Convert `Proposals` or ``(N, H, W)`` masks to `Proposals`, over ``superpixels`` if they are unions of them."""
    if not isinstance(output, Proposals):
        masks = as_array(output, "Proposals, or (N, H, W) masks,")
        if masks.ndim != 3:
            raise InputError(f"expected Proposals, or masks of shape (N, H, W), got {masks.shape}")
        output = Proposals.from_masks(masks)
    require_same_size("each proposal", output.superpixels.shape, "the image", superpixels.shape)
    if np.array_equal(output.superpixels, superpixels):
        return output
    containing = np.zeros(superpixels.max() + 1, np.int32)
    containing[superpixels] = output.superpixels
    if not np.array_equal(containing[superpixels], output.superpixels):
        return output
    members = np.packbits(output.membership(slice(None))[:, containing], axis=1, bitorder="little")
    return Proposals(superpixels, members, output.scores, output.classes, output.confidences, output.class_names)


def as_mask(output: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W)`` uint8, 1 on the object, from a mask that is 0 off it and has one other value on it."""
    labels = as_labels(output, "a mask")
    require_same_size("the mask", labels.shape, "the image", shape)
    mask = labels != 0
    if labels.min() < 0 or (labels[mask] != labels.max()).any():
        raise InputError(f"expected a mask of 0 and one positive value, got {len(np.unique(labels))} values")
    return mask.astype(np.uint8)
