"""Snapping full-size masks that are a few pixels off to their objects."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.special import expit

from crispflow.ops.kernels import parallel_map
from crispflow.ops.outlines import disc, outline_length
from crispflow.pipelines.segmentation.refining.outline_windows import BLOCK, outline_windows
from crispflow.pipelines.segmentation.refining.refiner_inputs import cut_window
from crispflow.pipelines.segmentation.refining.snapper_inputs import snapper_input
from crispflow.pipelines.segmentation.score_patches import ClassScores, Patch, Window, relative
from crispflow.types.proposals import label_boxes

SNAPPER_ARCHITECTURE = {"kind": "snapper", "inputs": 1}
# From a window's ``(H, W, C)`` input to its ``(H, W)`` logits.
Network = Callable[[np.ndarray], np.ndarray]
_CERTAIN = 12.0
_WINDOWS_AT_ONCE = 4
# An outline that the network is sure to move by less than this on average, in px, is as good as it could draw.
_LEAST_SHIFT, _SURE_LOGIT = 0.35, 1.0
# An outline stays unless an edge of this strength, or a step of so many grey levels, lies within so many px.
_FAINTEST_EDGE, _FAINTEST_STEP, _EVIDENCE_REACH = 0.05, 6, 5


def snapped_classes(network: Network, image: np.ndarray, strength: np.ndarray, given: ClassScores) -> ClassScores:
    """The scores of an image's classes, with those whose outlines are off drawn again.

    The largest class has no outline but the others', so it takes what they leave.
    """
    indices = given.classes.searchsorted(given.labels()).astype(np.int32)
    areas, boxes = np.bincount(indices.ravel()), label_boxes(indices, int(indices.max()) + 1)
    largest, moved = int(areas.argmax()), {}
    for index in (index for index in np.flatnonzero(areas).tolist() if index != largest):
        (x0, y0), (x1, y1) = (boxes[index, :2] - 2 * BLOCK).clip(0), boxes[index, 2:] + 2 * BLOCK
        window = slice(int(y0), min(int(y1), len(indices))), slice(int(x0), min(int(x1), indices.shape[1]))
        logits = snapped_mask(network, image[window], strength[window], indices[window] == index)
        if logits is not None:
            moved[index] = Patch(window, expit(logits))
    if not moved:
        return given
    patches, taken = given.patches | moved, np.zeros(indices.shape, np.float32)
    for patch in (patch for index, patch in patches.items() if index != largest):
        np.maximum(taken[patch.window], patch.scores, out=taken[patch.window])
    # It must not spring up between two others. Only a background may, which is the first class.
    is_near = largest == 0 or cv2.dilate((indices == largest).view(np.uint8), np.ones((2 * BLOCK + 1,) * 2, np.uint8))
    return ClassScores(given.classes, patches | {largest: Patch.of((1 - taken) * is_near)}, given.shape)


def snapped_mask(network: Network, image: np.ndarray, strength: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """``(H, W)`` float32 logits of the object that a bool mask means; None if the mask is good as it is."""
    logits = mask_logits(network, image, strength, mask)
    is_changed = (logits > 0) != mask
    if np.count_nonzero(is_changed & (np.abs(logits) > _SURE_LOGIT)) < _LEAST_SHIFT * outline_length(
        mask.astype(np.float32)
    ):
        return None
    steps = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    is_shown = (strength > _FAINTEST_EDGE) | (steps > _FAINTEST_STEP)
    is_shown = cv2.dilate(is_shown.view(np.uint8), disc(_EVIDENCE_REACH)).view(bool)
    logits = np.where(is_shown, logits, np.where(mask, np.float32(_CERTAIN), np.float32(-_CERTAIN)))
    return logits if (logits > 0).any() else None


def mask_logits(network: Network, image: np.ndarray, strength: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32: the network's, in a band round the outline of the bool mask."""
    logits = np.where(mask, np.float32(_CERTAIN), np.float32(-_CERTAIN))
    windows = outline_windows(mask.astype(np.float32), mask.shape)

    def input_of(window: Window) -> np.ndarray:
        own = cut_window(mask.view(np.uint8), window).view(bool)
        return snapper_input(cut_window(image, window), cut_window(strength, window), own)

    for start in range(0, len(windows), _WINDOWS_AT_ONCE):
        some = windows[start : start + _WINDOWS_AT_ONCE]
        for (part, window), channels in zip(some, parallel_map(input_of, [pair[1] for pair in some]), strict=True):
            logits[part] = network(channels)[relative(part, window)]
    return logits
