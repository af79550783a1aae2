"""Convolutions without TF32, for one thread.

torch's switches for TF32 are global, and once set they cannot be put back: their first state, in which they follow
``torch.backends.fp32_precision``, has no name. The operator beneath ``conv2d`` takes the choice as an argument.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_Size = int | tuple[int, int]


class ExactConvolutions(TorchFunctionMode):
    """A context that passes ``allow_tf32=False`` to each ``conv2d`` and ``conv_transpose2d``."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _EXACT.get(func, func)(*args, **(kwargs or {}))


def _convolve(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: _Size = 1,
    padding: _Size = 0,
    dilation: _Size = 1,
    groups: int = 1,
    output_padding: _Size | None = None,
) -> torch.Tensor:
    """``conv2d``, or with an ``output_padding`` its transpose."""
    cudnn = torch.backends.cudnn
    sizes = (stride, padding, dilation, output_padding or 0)
    steps, pads, gaps, extra = ((size, size) if isinstance(size, int) else size for size in sizes)
    deterministic = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
    settings = {"benchmark": cudnn.benchmark, "deterministic": deterministic, "cudnn_enabled": cudnn.enabled}
    transposed = output_padding is not None
    return torch._convolution(
        input, weight, bias, steps, pads, gaps, transposed, extra, groups, **settings, allow_tf32=False
    )


def _convolve_transposed(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: _Size = 1,
    padding: _Size = 0,
    output_padding: _Size = 0,
    groups: int = 1,
    dilation: _Size = 1,
) -> torch.Tensor:
    return _convolve(input, weight, bias, stride, padding, dilation, groups, output_padding)


_EXACT: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.conv2d: _convolve,
    torch.conv_transpose2d: _convolve_transposed,
}
