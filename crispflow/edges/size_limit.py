"""Running any detector at a bounded size, with its edges enlarged to the full image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.edges.detector import Detector
from crispflow.ops.resizing import require_max_size, shrink
from crispflow.types import EdgeMap, InputError, size_text
from crispflow.types.limits import detector_pixels, require_pixels
from crispflow.types.stages import declares

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class SizeLimited(Detector):
    """Runs a detector at a longer side of ``max_size``, and redraws its edges on the full-size image's contours.

    Other attributes, such as ``card`` and ``class_names``, are the detector's.
    """

    detector: Detector
    max_size: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_size", require_max_size(self.max_size))

    @property
    def cacheable(self) -> bool:
        return declares(self.detector, "cacheable")

    @property
    def thread_safe(self) -> bool:
        return declares(self.detector, "thread_safe")

    @property
    def identity(self) -> dict[str, Any]:
        return {**self.detector.identity, "max_size": self.max_size}

    @property
    def batch_pixels(self) -> int:
        return self.detector.batch_pixels

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for special methods before there is a detector.
        if name.startswith("_") or name == "detector":
            raise AttributeError(name)
        return getattr(self.detector, name)

    def finest(self) -> "SizeLimited":
        """With the detector's own ``finest``, if it has that method."""
        return replace(self, detector=self.detector.finest()) if hasattr(self.detector, "finest") else self

    def detect_all(self, images: Sequence[np.ndarray]) -> list[EdgeMap]:
        if max(images[0].shape[:2]) <= self.max_size:
            return self.detector.detect_all(images)
        return detected_at(self.detector, images, self.max_size)

    def _strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        return (
            self.detector._strengths(images) if max(images.shape[2:]) <= self.max_size else super()._strengths(images)
        )

    def _differentiable_strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        if max(images.shape[2:]) > self.max_size:
            size = size_text(images.shape[2:])
            raise InputError(f"edges are not differentiable above max_size={self.max_size}, and the images are {size}")
        return self.detector._differentiable_strengths(images)


def detected_at(detector: Detector, images: Sequence[np.ndarray], max_size: int | None) -> list[EdgeMap]:
    """The edges of the shrunken images, drawn again at full size."""
    return list(map(_enlarged, detector.detect_all([shrink(image, max_size) for image in images]), images))


def _enlarged(small: EdgeMap, image: np.ndarray) -> EdgeMap:
    from crispflow.ops.edge_scaling import enlarge_edges

    require_pixels(image.shape[:2], detector_pixels(small.planes), "this detector")
    return enlarge_edges(small, np.asarray(image))
