"""What every detector of the registry offers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.types import EdgeMap, InputError, IntensityRange, as_image
from crispflow.types.arrays import require_unit_range

if TYPE_CHECKING:
    import torch

BUNDLED = Path(__file__).resolve().parent / "weights"


class Detector:
    """An ``image -> EdgeMap`` callable that also takes batches and can say what it is."""

    cacheable = True

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the output besides the image, for cache keys and saved results."""
        raise NotImplementedError

    def __call__(self, image: Any, *, intensity_range: IntensityRange = None) -> EdgeMap:
        """The edges of one image, at its size. ``intensity_range`` is that of `as_image`."""
        return EdgeMap(self._strength(as_image(image, intensity_range=intensity_range)))

    def batch(self, images: "torch.Tensor") -> "torch.Tensor":
        """``(N, 3, H, W)`` float RGB in [0, 1] to ``(N, 1, H, W)`` float32 strengths on the same device.

        A detector with K classes gives ``(N, 1 + K, H, W)``, the strength first.
        """
        import torch

        if not (isinstance(images, torch.Tensor) and images.is_floating_point()):
            raise InputError(f"expected a float tensor, got {getattr(images, 'dtype', type(images))}")
        if images.ndim != 4 or images.shape[1] != 3 or images.numel() == 0:
            raise InputError(f"expected a batch of shape (N, 3, H, W), got {tuple(images.shape)}")
        require_unit_range(np.array([bound.item() for bound in images.detach().aminmax()]), "the batch")
        return self._strengths(images.detach()).to(images.device)

    def _strength(self, image: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        import torch

        return torch.from_numpy(np.stack([self(image).strength[None] for image in images]))
