"""Operations on flows: the forward-backward check, composition and forward splatting."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array

from crispflow.ops.warping import stays_inside, targets, warp
from crispflow.types import InputError, as_array, as_flow, require_same_size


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
