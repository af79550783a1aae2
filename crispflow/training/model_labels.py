"""Ground truth for photographs that have none: SAM 2.1's masks, as segmentations and as objects."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from crispflow.backbones.devices import Placement
from crispflow.backbones.sam2_grid import Sam2Grid
from crispflow.io.cache import Cache
from crispflow.ops.outlines import disc, distance_to, nearest_known
from crispflow.training.engine.reporting import Report
from crispflow.types import InputError, choose

# Half of what SAM was trained at, for a quarter of the time. A smaller side loses thin parts.
_SIDE = 512
_CLICKS_A_SIDE = 10
# Each segmentation has the masks that cover this share of the photograph, so larger objects get more votes.
_LEAST_SHARES = (0.04, 0.008, 0.0)
# As shares of the photograph's diagonal: half the width by which neighbouring masks miss or overlap each other, and
# how far beyond a mask its outline is still known to be the only one.
_SLIVER_RADIUS, _KNOWN_MARGIN = 0.005, 0.012
# A mask is the ground if more than these shares of its outline lie on the frame, or of the photograph in it.
_MOST_ON_FRAME, _LARGEST_OBJECT = 0.27, 0.6


class ModelLabeller:
    """Labels photographs by SAM 2.1, and keeps its answers in the folder ``cache``, so that a run resumes."""

    def __init__(self, cache: Path, placement: Placement, report: Report) -> None:
        self._cache, self._placement, self.report = Cache(cache, code="backbones"), placement, report

    @cached_property
    def _sam(self) -> Sam2Grid:
        return Sam2Grid(self._placement, _SIDE)

    def masks(self, image: np.ndarray) -> np.ndarray:
        """``(N, H, W)`` bool objects, parts and stretches of ground in an ``(H, W, 3)`` uint8 image; they overlap."""
        # With no device in the key, a run that moves to another machine keeps its labels.
        key = ["masks", self._sam.checksum, _SIDE, _CLICKS_A_SIDE, image]
        logits = self._cache.mapped(key, lambda: self._sam(image, _CLICKS_A_SIDE))
        masks = np.empty((len(logits), *image.shape[:2]), bool)
        for mask, plane in zip(masks, logits, strict=True):
            mask[:] = cv2.resize(plane.astype(np.float32), image.shape[1::-1], interpolation=cv2.INTER_CUBIC) > 0
        return masks

    def objects(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """`whole_objects` of each image."""
        found = []
        for image in images:
            found.append(whole_objects(self.masks(image)))
            self.report(len(found), len(images), "model labels")
        return found


def require_labeller(name: str | None, images: Path | None, *truths: Path | None) -> None:
    """Check the key ``labeller`` against the recipe's folders of photographs and of their ground truth."""
    if name is not None:
        choose({"sam2": None}, name, "labeller")
        if images is None or any(truths):
            raise InputError("the key labeller needs images, and takes the place of their ground truth")


def segmentations(masks: np.ndarray) -> list[np.ndarray]:
    """Three ``(H, W)`` uint16 label images, from coarse to fine, which stand for three annotators."""
    shares = masks.mean(axis=(1, 2))
    return [painted(masks[shares >= least]) for least in _LEAST_SHARES]


def unlabelled(masks: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool: where no mask is near. Outlines are as common there as anywhere, so none is ruled out."""
    return distance_to(np.asarray(masks.any(axis=0))) > _KNOWN_MARGIN * math.hypot(*masks.shape[1:])


def whole_objects(masks: np.ndarray) -> np.ndarray:
    """``(H, W)`` int32: the masks that are neither the ground nor a part of a larger object, from 0, and else -1."""
    objects, count = np.full(masks.shape[1:], -1, np.int32), 0
    for mask in _largest_first(masks):
        outline = mask & ~cv2.erode(mask.view(np.uint8), disc(1), borderValue=0).view(bool)
        is_ground = outline[1:-1, 1:-1].sum() <= (1 - _MOST_ON_FRAME) * outline.sum() or mask.mean() > _LARGEST_OBJECT
        if not is_ground and (objects[mask] < 0).mean() > 0.5:
            objects[mask & (objects < 0)], count = count, count + 1
    return objects


def painted(masks: np.ndarray) -> np.ndarray:
    """``(N, H, W)`` bool masks as ``(H, W)`` uint16 labels, with small masks over large ones and 0 for none.

    Slivers go to their nearest neighbour, or each outline that two masks share would be drawn twice. A thin
    mask is no sliver: only what is left of one beside the others is.
    """
    labels = np.zeros(masks.shape[1:], np.uint16)
    is_thin = np.zeros(labels.shape, bool)
    brush = disc(max(_SLIVER_RADIUS * math.hypot(*labels.shape), 1))

    def opened(mask: np.ndarray) -> np.ndarray:
        return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, brush).astype(bool)

    for label, mask in enumerate(_largest_first(masks), 1):
        labels[mask], is_thin[mask] = label, ~opened(mask)[mask]
    is_kept = is_thin
    for label in np.unique(labels):
        is_kept |= opened(labels == label)
    return labels[nearest_known(~is_kept)]


def _largest_first(masks: np.ndarray) -> np.ndarray:
    return masks[np.argsort(-masks.sum(axis=(1, 2)), kind="stable")]
