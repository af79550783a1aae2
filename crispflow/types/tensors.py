"""The checks on batches of images that come as torch tensors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.types.arrays import RESIZING_OVERSHOOT, require_unit_range
from crispflow.types.errors import InputError

if TYPE_CHECKING:
    import torch


def as_image_batch(images: Any, what: str = "the batch") -> "torch.Tensor":
    """``(N, 3, H, W)`` float RGB in [0, 1], from such a tensor or one of uint8. It keeps its device and gradients.

    Values a little outside the range, as resizing leaves them, are clipped.
    """
    import torch

    _require_layout(images, what)
    if images.dtype == torch.uint8:
        return images / 255
    # One transfer, since each makes the CPU wait for a GPU.
    low, high = torch.stack(images.detach().aminmax()).tolist()
    require_unit_range(np.array([low, high]), what, RESIZING_OVERSHOOT)
    return images if low >= 0 and high <= 1 else images.clamp(0, 1)


def as_batch_pair(first: Any, second: Any) -> "tuple[torch.Tensor, torch.Tensor]":
    """`as_image_batch` of two batches, which must have one shape and one device."""
    for images, what in ((first, "the first batch"), (second, "the second batch")):
        _require_layout(images, what)
    if first.shape != second.shape:
        shapes = f"the first batch is {tuple(first.shape)} but the second is {tuple(second.shape)}"
        raise InputError(f"sizes differ: {shapes}")
    require_same_device("the first batch", first, "the second", second)
    return as_image_batch(first, "the first batch"), as_image_batch(second, "the second batch")


def require_same_device(first_name: str, first: "torch.Tensor", second_name: str, second: "torch.Tensor") -> None:
    """Raise unless two tensors are on one device."""
    if first.device != second.device:
        raise InputError(f"devices differ: {first_name} is on {first.device} but {second_name} is on {second.device}")


def _require_layout(images: Any, what: str) -> None:
    import torch

    if not (isinstance(images, torch.Tensor) and (images.is_floating_point() or images.dtype == torch.uint8)):
        found = images.dtype if isinstance(images, torch.Tensor) else type(images).__name__
        raise InputError(f"expected {what} as a float tensor or one of uint8, got {found}")
    if images.ndim != 4 or images.shape[1] != 3 or images.numel() == 0:
        raise InputError(f"expected {what} of shape (N, 3, H, W), got {tuple(images.shape)}")
