"""Backward warping of torch tensors: batched, differentiable, and on their own device."""

from typing import Any

import torch
from torch.nn import functional

from crispflow.types import InputError, as_array, require_same_size
from crispflow.types.tensors import require_same_device

_VALUES, _FLOW = "what to warp", "the flow"
_INTENSITIES = (torch.uint8, torch.uint16)


def warp_tensor(values: torch.Tensor, flow: Any, fill: float | None) -> torch.Tensor:
    """`warp`, for values that are a tensor."""
    if not isinstance(flow, torch.Tensor):
        flow = torch.tensor(as_array(flow, "a flow field").astype("float32"), device=values.device)
    require_same_device(_VALUES, values, _FLOW, flow)
    flows = _as_flows(flow, values.shape)
    if values.ndim not in (2, 3, 4) or values.numel() == 0:
        raise InputError(f"expected (N, C, H, W), (C, H, W) or (H, W) values to warp, got {tuple(values.shape)}")
    if values.ndim == 4:
        return _warp_batch(values, flows, fill)
    if values.ndim == 2:
        return _warp_batch(values[None, None], flows, fill)[0, 0]
    if len(flows) > 1:
        return _warp_batch(values[:, None], flows, fill)[:, 0]
    if values.shape[:2] == flows.shape[2:] != values.shape[1:]:
        return _warp_batch(values.permute(2, 0, 1)[None], flows, fill)[0].permute(1, 2, 0)
    return _warp_batch(values[None], flows, fill)[0]


def _as_flows(flow: torch.Tensor, values_shape: torch.Size) -> torch.Tensor:
    """Convert a flow to ``(N, 2, H, W)``. Channels may come last; if that is ambiguous, the values' size decides."""
    flows = flow[None] if flow.ndim == 3 else flow
    if flows.ndim != 4 or 2 not in (flows.shape[1], flows.shape[3]):
        raise InputError(f"expected a flow of shape (N, 2, H, W), (2, H, W) or (H, W, 2), got {tuple(flow.shape)}")
    is_channels_first = flows.shape[1] == 2 and (flows.shape[3] != 2 or flows.shape[2:] == values_shape[-2:])
    return flows if is_channels_first else flows.permute(0, 3, 1, 2)


def _warp_batch(values: torch.Tensor, flows: torch.Tensor, fill: float | None) -> torch.Tensor:
    require_same_size(_VALUES, values.shape[2:], _FLOW, flows.shape[2:])
    if len(values) != len(flows):
        raise InputError(f"batches differ: {_VALUES} has {len(values)} items but {_FLOW} has {len(flows)}")
    # Half precision cannot tell apart the pixels of a wide frame.
    dtype = torch.float64 if torch.float64 in (values.dtype, flows.dtype) else torch.float32
    count, _, height, width = values.shape
    columns, rows = (torch.arange(side, dtype=dtype, device=values.device) for side in (width, height))
    dx, dy = flows.to(dtype).nan_to_num().unbind(1)
    free_x, free_y = columns + dx, rows[:, None] + dy
    x, y = free_x.clamp(0, width - 1), free_y.clamp(0, height - 1)
    if values.is_floating_point() or values.dtype in _INTENSITIES:
        grid = torch.stack([2 * x / max(width - 1, 1) - 1, 2 * y / max(height - 1, 1) - 1], dim=3)
        # On a clamped grid, reflection repeats the border. Not every torch has the mode "border" on mps.
        warped = functional.grid_sample(values.to(dtype), grid, padding_mode="reflection", align_corners=True)
        warped = warped if values.is_floating_point() else warped.round()
    else:
        items = torch.arange(count, device=values.device)[:, None, None]
        warped = values[items, :, y.round().long(), x.round().long()].permute(0, 3, 1, 2)
    if fill is not None:
        is_inside = (free_x >= -0.5) & (free_y >= -0.5) & (free_x < width - 0.5) & (free_y < height - 0.5)
        is_known = ~flows.isnan().any(dim=1)
        warped = warped.masked_fill(~(is_inside & is_known)[:, None], fill)
    return warped.to(values.dtype)
