"""The base class of all detectors."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.types import EdgeMap, InputError, IntensityRange, as_image
from crispflow.types.tensors import as_image_batch

if TYPE_CHECKING:
    import torch

BUNDLED = Path(__file__).resolve().parent / "weights"


class Detector:
    """An ``image -> EdgeMap`` callable that takes batches too. A subclass defines `detect_all` or `_strength`."""

    @property
    def batch_pixels(self) -> int:
        """How many pixels a batch needs to keep this detector's GPU busy; 0 on the CPU, where batches gain nothing."""
        return 0

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the output besides the image, for cache keys and saved results."""
        raise NotImplementedError

    def __call__(self, image: Any, *, intensity_range: IntensityRange = None) -> EdgeMap:
        """The edges of one image, at its size. ``intensity_range`` is that of `as_image`."""
        return self.detect_all([as_image(image, intensity_range=intensity_range)])[0]

    def detect_all(self, images: Sequence[np.ndarray]) -> list[EdgeMap]:
        """The edges of ``(H, W, 3)`` uint8 images of one size, which a network takes as one batch."""
        return [EdgeMap(self._strength(image)) for image in images]

    def batch(self, images: "torch.Tensor", *, differentiable: bool | None = None) -> "torch.Tensor":
        """``(N, 3, H, W)`` RGB, float in [0, 1] or uint8, to ``(N, 1, H, W)`` float32 strengths on the same device.

        A detector with K classes gives ``(N, 1 + K, H, W)``, the strength first. With ``differentiable``, gradients
        flow back to the images, as an edge loss needs. Left unset, it warns if the images expect gradients.
        """
        import torch

        images = as_image_batch(images)
        if differentiable:
            return self._differentiable_strengths(images).to(images.device)
        if differentiable is None and images.requires_grad and torch.is_grad_enabled():
            warnings.warn("these edges have no gradient; for a loss, pass differentiable=True", stacklevel=2)
        return self._strengths(images.detach()).to(images.device)

    def _differentiable_strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        raise InputError(
            f"the detector {self.identity['name']!r} is not differentiable; torch networks such as ced are"
        )

    def _strength(self, image: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        import torch

        maps = []
        for batch in images.split(max(1, self.batch_pixels // images.shape[2:].numel())):
            for edges in self.detect_all([as_image(image) for image in batch]):
                maps.append([edges.strength, *(() if edges.classes is None else edges.classes)])
        return torch.from_numpy(np.array(maps))
