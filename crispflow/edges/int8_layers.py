"""Convolutions on 8-bit integers, by oneDNN (the scheme of Jacob et al., CVPR 2018).

Activations are plain ``(N, C, H, W)`` uint8 tensors, channels last. Their scales are fixed when a layer is made.
"""

from dataclasses import dataclass
from functools import cache, reduce

import torch
from torch import nn
from torch.nn import functional

# AVX2 adds two products in 16 bits, which weights of 7 bits cannot overflow. So every CPU gives the same sums.
_LARGEST_WEIGHT = 63
SIGNED_ZERO = 128


@dataclass(frozen=True)
class Quantisation:
    """A real value is ``scale * (stored - zero_point)``. A layer's input may have a ``(C,)`` tensor of scales."""

    scale: float | torch.Tensor
    zero_point: int = 0


class Int8Convolution(nn.Module):
    """A convolution and an optional ReLU, from ``source`` to ``target``, or to float32 if there is no target."""

    def __init__(self, convolution: nn.Conv2d, source: Quantisation, target: Quantisation | None, relu: bool) -> None:
        super().__init__()
        weight = convolution.weight.detach() * torch.as_tensor(source.scale).view(-1, 1, 1)
        steps = weight.abs().amax(dim=(1, 2, 3)).clamp_min(1e-12) / _LARGEST_WEIGHT
        integers = (weight / steps.view(-1, 1, 1, 1)).round().to(torch.int8).contiguous()
        geometry = list(convolution.stride), list(convolution.padding), list(convolution.dilation), 1
        packed = torch.ops.onednn.qconv_prepack(integers, steps, 1.0, source.zero_point, *geometry, None)
        self.channels, self.activation = len(steps), "relu" if relu else "none"
        self.target = target or Quantisation(1.0)
        self._operands = 1.0, source.zero_point, packed, steps, torch.zeros(len(steps), dtype=torch.int64)
        output = self.target.scale, self.target.zero_point, None if target else torch.float32
        assert convolution.bias is not None
        self._settings = convolution.bias.detach().clone(), *geometry, *output

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.ops.onednn.qconv2d_pointwise(features, *self._operands, *self._settings, self.activation, [], "")

    def add_to(self, residual: torch.Tensor, quantisation: Quantisation, features: torch.Tensor) -> torch.Tensor:
        """The ReLU of this layer's output plus ``residual``, which it overwrites."""
        addition: tuple[object, ...] = quantisation.scale, quantisation.zero_point, "sum", None, "relu", [], ""
        return torch.ops.onednn.qconv2d_pointwise.binary(
            features, *self._operands, residual, *self._settings, *addition
        )


class Int8SubPixel(Int8Convolution):
    """A convolution and a pixel shuffle. Its channels are sorted by phase, so that the shuffle moves whole pixels."""

    def __init__(self, convolution: nn.Conv2d, source: Quantisation, target: Quantisation | None) -> None:
        for parameter in convolution.parameters():
            parameter.copy_(parameter.unflatten(0, (-1, 4)).transpose(0, 1).flatten(0, 1).clone())
        super().__init__(convolution, source, target, relu=False)
        self.channels //= 4

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        phases = super().forward(features).permute(0, 2, 3, 1)
        count, height, width, _ = phases.shape
        rows = _as_words(phases.unflatten(3, (2, -1))).transpose(2, 3).contiguous()
        return rows.view(phases.dtype).view(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def concatenate(parts: list[torch.Tensor]) -> torch.Tensor:
    """``torch.cat(parts, dim=1)`` of channels-last tensors of one shape."""
    words = torch.cat([_as_words(part.permute(0, 2, 3, 1)) for part in parts], dim=3)
    return words.view(parts[0].dtype).permute(0, 3, 1, 2)


def _as_words(values: torch.Tensor) -> torch.Tensor:
    """View bytes as int64 where the length allows, since torch copies short runs one element at a time."""
    return values.view(torch.int64) if values.shape[-1] * values.element_size() % 8 == 0 else values


def max_pool(features: torch.Tensor) -> torch.Tensor:
    """A 3x3 maximum at stride 2 of uint8 features, for which torch has no kernel."""
    _, _, height, width = features.shape
    padded = functional.pad(features, [1, 1, 1, 1])
    rows = reduce(torch.maximum, (padded[:, :, offset : offset + height : 2] for offset in range(3)))
    return reduce(torch.maximum, (rows[..., offset : offset + width : 2] for offset in range(3)))


@cache
def is_available() -> bool:
    """Whether this build of torch computes these layers rightly. Its operators differ between releases."""
    convolution = nn.utils.skip_init(nn.Conv2d, 1, 1, 1).requires_grad_(False)
    convolution.weight.fill_(2)
    convolution.bias.fill_(1)
    features, residual = (torch.full((1, 1, 1, 1), value, dtype=torch.uint8) for value in (10, SIGNED_ZERO - 4))
    try:
        layer = Int8Convolution(convolution, Quantisation(0.5), Quantisation(0.25), relu=False)
        results = layer(features), layer.add_to(residual, Quantisation(1.5, SIGNED_ZERO), features)
    except (AttributeError, RuntimeError):
        return False
    return [int(result) for result in results] == [44, 20]
