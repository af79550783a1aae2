"""The items of a comparison. Each reads its files when first asked, and keeps them while it is worked on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from crispflow.eval.flow_scores import motion_boundaries
from crispflow.eval.semantic_truth import without_void
from crispflow.io.cache import digest, item_digest
from crispflow.io.images import read_image, read_images
from crispflow.ops.filters import blur
from crispflow.ops.outlines import label_boundaries
from crispflow.types import Annotation, InputError, IntensityRange


@dataclass(frozen=True, eq=False)
class Case:
    """An item of a data set.

    Attributes:
        item: what `crispflow.datasets` gives.
        tasks: those that its truth can score.
        group: items of one group are not independent, like the frames of a sequence.
        split: the official one that it belongs to, if any.
        intensity_range: as in `read_image`.
    """

    kind: ClassVar[str]

    dataset: str
    item: Any
    tasks: tuple[str, ...]
    group: str
    split: str = ""
    intensity_range: IntensityRange = None

    @property
    def name(self) -> str:
        """Unique in its data set."""
        return self.item.name

    @cached_property
    def digest(self) -> str:
        """SHA-256 of all its files, and of how they are read."""
        return digest([item_digest(self.item), getattr(self.item, "coding", None), self.intensity_range])

    @cached_property
    def image(self) -> np.ndarray:
        """What detectors see."""
        if self.item.image_path is None:
            raise InputError(f"{self.name}: this ground truth comes with no photograph")
        return read_image(self.item.image_path, intensity_range=self.intensity_range)

    def true_edges(self) -> np.ndarray:
        """``(H, W)`` float32: the truth's own boundaries, as soft as a crisp detector's."""
        soft = blur(self._lines().astype(np.float32), 0.6)
        return soft / max(soft.max(), np.float32(1e-6))

    def _lines(self) -> np.ndarray:
        raise NotImplementedError


class DrawnCase(Case):
    """A photograph with annotators' boundaries."""

    kind = "drawn"

    @cached_property
    def lines(self) -> list[np.ndarray]:
        """One ``(H, W)`` bool map an annotator."""
        return self.item.boundaries()

    def _lines(self) -> np.ndarray:
        return np.mean(self.lines, axis=0)


class RegionsCase(DrawnCase):
    """A photograph with label images, whose boundaries are the lines."""

    kind = "regions"

    @cached_property
    def lines(self) -> list[np.ndarray]:
        return [label_boundaries(labels) for labels in self.item.segmentations()]


class MotionCase(Case):
    """Two frames with true flow."""

    kind = "motion"

    @cached_property
    def frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the second, read with one range."""
        first, second = read_images([self.item.first_path, self.item.second_path], intensity_range=self.intensity_range)
        return first, second

    @cached_property
    def image(self) -> np.ndarray:
        return self.frames[0]

    @cached_property
    def flow(self) -> np.ndarray:
        """The truth."""
        return self.item.flow()

    def _lines(self) -> np.ndarray:
        return motion_boundaries(self.flow)


class ObjectsCase(Case):
    """A photograph with class and instance masks."""

    kind = "objects"

    @cached_property
    def annotation(self) -> Annotation:
        """The truth."""
        return self.item.annotation()

    @cached_property
    def filled(self) -> Annotation:
        """The truth with no void."""
        return without_void(self.annotation)

    def _lines(self) -> np.ndarray:
        return label_boundaries(self.filled.classes if self.filled.instances is None else self.filled.instances)
