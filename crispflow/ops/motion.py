"""Operations on flows: the forward-backward check, composition, forward splatting and frame interpolation."""

from numbers import Real
from typing import Any

import cv2
import numpy as np
from scipy.sparse import coo_array

from crispflow.ops.outlines import nearest_known
from crispflow.ops.warping import stays_inside, targets, warp
from crispflow.types import InputError, as_array, as_flow, as_images, require_same_size

# In frame interpolation, the weight of a pixel that only one frame shows, against one that both show.
_OCCLUDED_WEIGHT = 1e-3


def forward_backward_occlusion(flow: Any, backward: Any) -> np.ndarray:
    """The forward-backward check (Sundaram et al., ECCV 2010), on two ``(H, W, 2)`` flows in opposite directions.

    Returns ``(H, W)`` bool, True for the pixels that fail it: those that do not come back to where they started,
    that leave the frame, or whose flow is unknown. Swap the arguments for the pixels of the second frame.
    """
    flow, backward = _flow_pair(flow, backward, "the backward flow")
    back = warp(backward, flow)
    squared_error = _squared_lengths(flow + back)
    tolerance = 0.01 * (_squared_lengths(flow) + _squared_lengths(back)) + 0.5
    return ~(stays_inside(flow) & (squared_error <= tolerance))


def compose_flows(first: Any, second: Any, *, fill: float | None = None) -> np.ndarray:
    """Compose flows: ``(H, W, 2)`` float32 from frame A to C, given the ``first`` from A to B and ``second`` B to C.

    A pixel that is outside frame B moves on as the nearest pixel inside does, or else gets ``fill``, such as NaN.
    Occlusion is ignored: a pixel that is occluded in B moves on with whatever occludes it.
    """
    first, second = _flow_pair(first, second, "the second flow")
    composed = first + warp(second, first)
    if fill is not None:
        composed[~stays_inside(first)] = fill
    return composed


def splat(values: Any, flow: Any, *, weights: Any = None, fill: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Forward splatting: push each pixel along its flow, so that ``splat(first, flow)[0]`` resembles the second frame.

    A pixel is shared bilinearly among the four around its end, and each of those takes the weighted mean of what
    it receives. With ``weights=np.exp(z)`` this is softmax splatting (Niklaus and Liu, CVPR 2020).

    Args:
        values: ``(H, W)`` or ``(H, W, C)``. Floats, uint8 and uint16 are averaged. For bool and other integers, being
            labels, the largest share wins.
        flow: ``(H, W, 2)``. A pixel whose flow is unknown goes nowhere.
        weights: ``(H, W)``, 0 or more; by default 1.
        fill: for the pixels that receive nothing.

    Returns:
        splatted: of the shape and type of ``values``.
        coverage: ``(H, W)`` float32, the weight that each pixel received. It is 0 in the holes.
    """
    array, flow = as_array(values, "what to splat"), as_flow(flow)
    if array.ndim not in (2, 3):
        raise InputError(f"expected (H, W) or (H, W, C) values to splat, got {array.shape}")
    require_same_size("what to splat", array.shape, "the flow", flow.shape)
    is_averaged = array.dtype.kind == "f" or array.dtype in (np.uint8, np.uint16)
    if array.dtype.kind != "f" and not np.isfinite(fill):
        raise InputError(f"values of type {array.dtype} cannot be filled with {fill}; convert them to float")
    shares = _bilinear_shares(flow, _as_weights(weights, flow.shape[:2]))
    rows = array.reshape(shares.shape[1], -1)
    coverage = np.bincount(shares.row, shares.data, len(rows))
    is_hole = coverage == 0
    if is_averaged:
        means = shares @ rows / np.where(is_hole, 1, coverage)[:, None]
        splatted = (means if array.dtype.kind == "f" else np.rint(means)).astype(array.dtype)
    else:
        # Of several writes to one pixel the last stays, so the largest shares go last.
        order = np.argsort(shares.data, kind="stable")
        splatted = np.empty_like(rows)
        splatted[shares.row[order]] = rows[shares.col[order]]
    splatted[is_hole] = fill
    return splatted.reshape(array.shape), coverage.reshape(array.shape[:2]).astype(np.float32)


def interpolate_frame(first: Any, second: Any, flow: Any, backward: Any, time: float = 0.5) -> np.ndarray:
    """Frame interpolation: the ``(H, W, 3)`` uint8 frame at ``time``, with the ``first`` at 0 and ``second`` at 1.

    As in Baker et al. (IJCV 2011), the flows are splatted to that time, and both frames are sampled along the result.
    A pixel that one frame does not show takes its colour from the other.
    """
    first, second = as_images([first, second])
    flow, backward = (np.nan_to_num(field) for field in _flow_pair(flow, backward, "the backward flow"))
    require_same_size("the first frame", first.shape, "the second", second.shape)
    require_same_size("each frame", first.shape, "the flow", flow.shape)
    if not (isinstance(time, Real) and 0 <= time <= 1):
        raise InputError(f"expected a time from 0 to 1, got {time!r}")
    if time in (0, 1):
        return (second if time else first).copy()

    # Each pixel carries its motion, and whether the first and the second frame show it.
    sums, coverage = np.zeros((*flow.shape[:2], 4), np.float32), np.zeros(flow.shape[:2], np.float32)
    for own, other, is_first in ((flow, backward, True), (backward, flow, False)):
        in_both = ~forward_backward_occlusion(own, other)
        in_own = np.ones_like(in_both)
        carried = np.dstack([own, in_own, in_both] if is_first else [-own, in_both, in_own])
        # Pixels that stay visible lie in front of those that become occluded.
        weights = np.where(in_both, 1, _OCCLUDED_WEIGHT)
        means, received = splat(carried, own * (time if is_first else 1 - time), weights=weights)
        sums += means * received[..., None]
        coverage += received
    arrived = (sums / np.maximum(coverage, 1e-20)[..., None])[nearest_known(coverage == 0)]

    motion = arrived[..., :2]
    from_first, from_second = warp(first, -time * motion), warp(second, (1 - time) * motion)
    first_weight = (1 - time) * (arrived[..., 2] + _OCCLUDED_WEIGHT)
    second_weight = time * (arrived[..., 3] + _OCCLUDED_WEIGHT)
    share = (second_weight / (first_weight + second_weight)).astype(np.float32)
    return cv2.blendLinear(from_first, from_second, 1 - share, share)


def _squared_lengths(flow: np.ndarray) -> np.ndarray:
    return np.einsum("yxc,yxc->yx", flow, flow)


def _flow_pair(first: Any, second: Any, second_name: str) -> tuple[np.ndarray, np.ndarray]:
    first, second = as_flow(first), as_flow(second)
    require_same_size("the flow", first.shape, second_name, second.shape)
    return first, second


def _as_weights(weights: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.ones(shape) if weights is None else as_array(weights, "weights").astype(np.float64)
    if array.shape != shape:
        raise InputError(f"expected weights of shape {shape}, got {array.shape}")
    if not (array.min() >= 0 and np.isfinite(array.max())):
        raise InputError(f"expected finite weights of 0 or more, got {array.min():g} to {array.max():g}")
    return array


def _bilinear_shares(flow: np.ndarray, weights: np.ndarray) -> coo_array:
    """The sparse ``(H * W, H * W)`` splatting matrix: the bilinear weight from each source (column) to each target."""
    height, width = flow.shape[:2]
    # Unknown and distant ends are put just outside the frame, where they give nothing.
    x, y = np.nan_to_num(targets(flow), nan=-2).clip(-2, max(height, width) + 1).reshape(-1, 2).T
    left, top = np.floor(x).astype(np.int64), np.floor(y).astype(np.int64)
    shares, target_pixels, sources = [], [], []
    for row, column in ((top, left), (top, left + 1), (top + 1, left), (top + 1, left + 1)):
        share = weights.ravel() * (1 - np.abs(x - column)) * (1 - np.abs(y - row))
        valid = np.flatnonzero((share > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height))
        shares.append(share[valid])
        target_pixels.append(row[valid] * width + column[valid])
        sources.append(valid)
    places = np.concatenate(target_pixels), np.concatenate(sources)
    return coo_array((np.concatenate(shares), places), shape=(height * width,) * 2)
