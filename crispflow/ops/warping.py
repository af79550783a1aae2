"""Backward warping by a flow."""

from typing import Any

import cv2
import numpy as np
from PIL import Image

from crispflow.types import InputError, as_array, as_flow, as_image, require_same_size
from crispflow.types.limits import require_warpable

_NATIVE = (np.uint8, np.uint16, np.float32, np.float64)


def warp(values: Any, flow: Any, *, fill: float | None = None) -> Any:
    """Backward warping: sample ``values`` where each pixel's flow ends. ``warp(second, flow)`` resembles the first.

    Args:
        values: ``(H, W)`` or ``(H, W, C)``, whose shape and type the result keeps. Floats, uint8 and uint16
            are sampled bilinearly, to a 32nd of a pixel; bool and other integers, being labels, by nearest pixel.
            A tensor gives a tensor on its device, with gradients for the values and the flow. It may also be
            ``(N, C, H, W)``, ``(N, H, W)`` or ``(C, H, W)``, and is not rounded to a 32nd.
        flow: ``(H, W, 2)`` or ``(2, H, W)``; for a batch ``(N, 2, H, W)``.
        fill: for pixels whose flow is unknown or leaves the frame. By default the border is repeated, and an
            unknown flow counts as none.
    """
    if hasattr(values, "detach"):
        from crispflow.ops.tensor_warping import warp_tensor

        return warp_tensor(values, flow, fill)
    array = as_image(values) if isinstance(values, Image.Image) else as_array(values, "what to warp")
    field = as_flow(flow)
    if array.ndim not in (2, 3):
        raise InputError(f"expected (H, W) or (H, W, C) values to warp, got {array.shape}")
    require_warpable(array.shape)
    require_same_size("what to warp", array.shape, "the flow", field.shape)
    ends = targets(np.nan_to_num(field)).clip(0, np.array(field.shape[1::-1], np.float32) - 1)
    if array.dtype.kind == "f" or array.dtype in _NATIVE:
        planes = np.atleast_3d(array if array.dtype in _NATIVE else array.astype(np.float32))
        parts = (np.ascontiguousarray(planes[..., start : start + 4]) for start in range(0, planes.shape[2], 4))
        moved = np.dstack(
            [cv2.remap(part, ends, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for part in parts]
        )
        moved = moved.reshape(array.shape).astype(array.dtype, copy=False)
    else:
        x, y = np.rint(ends).astype(np.intp).transpose(2, 0, 1)
        moved = array[y, x]
    if fill is not None:
        moved[~stays_inside(field)] = fill
    return moved


def targets(flow: np.ndarray) -> np.ndarray:
    """``(H, W, 2)`` float32: the ``(x, y)`` that each pixel moves to."""
    ends = flow.copy()
    ends[..., 0] += np.arange(flow.shape[1], dtype=np.float32)
    ends[..., 1] += np.arange(flow.shape[0], dtype=np.float32)[:, None]
    return ends


def stays_inside(flow: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool: the pixels whose flow is known and ends on a pixel of the frame."""
    x, y = targets(flow).transpose(2, 0, 1)
    return (x >= -0.5) & (y >= -0.5) & (x < flow.shape[1] - 0.5) & (y < flow.shape[0] - 0.5)
