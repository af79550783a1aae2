"""What the segmentation pipeline returns."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from crispflow.pipelines.segmentation.score_patches import ClassScores, Patch, resize_scores
from crispflow.types import EdgeMap, Hierarchy


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects that hints meant.

    Attributes:
        masks: bool, at the image's size.
        probabilities: at the working size.
        alternatives: ``(h, w)`` bool, other readings of an ambiguous click.
        shape: the working size.
    """

    masks: tuple[Patch, ...]
    probabilities: tuple[Patch, ...]
    alternatives: tuple[np.ndarray, ...]
    shape: tuple[int, ...]

    @property
    def classes(self) -> np.ndarray:
        """0 for the background, and the objects' numbers."""
        return np.arange(len(self.masks) + 1, dtype=np.uint8 if len(self.masks) < 255 else np.int32)

    def labels(self, shape: tuple[int, ...]) -> np.ndarray:
        """``(H, W)``. Where masks overlap, the smaller one lies in front."""
        classes = self.classes
        labels = np.zeros(shape, classes.dtype)
        if len(self.masks) == 1:
            labels[self.masks[0].window] = self.masks[0].scores
            return labels
        for index in np.argsort([-np.count_nonzero(mask.scores) for mask in self.masks], kind="stable"):
            np.copyto(labels[self.masks[index].window], classes[index + 1], where=self.masks[index].scores)
        return labels

    def dense(self, labels: np.ndarray) -> np.ndarray:
        """As `ClassScores.dense`."""
        background = np.ones(self.shape, np.float32)
        for patch in self.probabilities:
            np.minimum(background[patch.window], 1 - patch.scores, out=background[patch.window])
        patches = dict(enumerate([Patch.of(background), *self.probabilities]))
        return ClassScores(self.classes, patches, self.shape).dense(labels)


@dataclass(frozen=True, eq=False)
class SegmentationResult:
    """Labels and what led to them. The arrays that are properties are made on first use.

    Attributes:
        labels: ``(H, W)`` integers: regions from 0, the coarse result's labels or channels, or objects from 1.
        edges: at scale 1.
        hierarchy: for regions, the tree that was cut, with heights on the detector's own scale; else None.
        timings: each stage's seconds.
    """

    labels: np.ndarray
    edges: EdgeMap
    hierarchy: Hierarchy | None
    timings: dict[str, float]
    source: ClassScores | Objects | None = field(default=None, repr=False)

    @cached_property
    def scores(self) -> np.ndarray | None:
        """``(K, H, W)`` float32 probabilities that sum to 1; None for regions.

        ``classes[scores.argmax(axis=0)]`` is ``labels``.
        """
        return None if self.source is None else self.source.dense(self.labels)

    @property
    def classes(self) -> np.ndarray | None:
        """``(K,)``: the label that each plane of ``scores`` stands for, in rising order."""
        return None if self.source is None else self.source.classes

    @property
    def probability(self) -> np.ndarray | None:
        """``(H, W)`` float32: the chance that a pixel is not of the first class, which is the background."""
        return None if self.scores is None else 1 - self.scores[0]

    @cached_property
    def masks(self) -> np.ndarray | None:
        """``(N, H, W)`` bool, one for each class but the first. Only the objects of several boxes may overlap."""
        if not isinstance(self.source, Objects):
            return None if self.source is None else self.labels == self.source.classes[1:, None, None]
        masks = np.zeros((len(self.source.masks), *self.labels.shape), bool)
        for mask, patch in zip(masks, self.source.masks, strict=True):
            mask[patch.window] = patch.scores
        return masks

    @cached_property
    def alternatives(self) -> np.ndarray | None:
        """``(3, H, W)`` bool for a lone click, else None: the answer and two other readings, nested in one another."""
        if not (isinstance(self.source, Objects) and self.source.alternatives):
            return None
        readings = [self.labels > 0]
        for small in self.source.alternatives:
            mask = resize_scores(cv2.multiply(small.view(np.uint8), 255), self.labels.shape) > 127
            area = np.count_nonzero(mask)
            for earlier in readings:
                mask = mask & earlier if area < np.count_nonzero(earlier) else mask | earlier
            readings.append(mask)
        return np.stack(readings)
