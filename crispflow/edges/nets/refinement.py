"""The layers of CED's backward refinement path."""

from collections.abc import Callable

import torch
from torch import nn

from crispflow.backbones.base import Backbone, conv_norm_relu
from crispflow.types import InputError


class SubPixel(nn.Sequential):
    """Doubles the resolution by a convolution and a shuffle (Shi et al. 2016)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        convolution = nn.Conv2d(inputs, 4 * outputs, 3, padding=1)
        # The four phases start equal, so that training starts with no checkerboard (Aitken et al. 2017).
        with torch.no_grad():
            for parameter in convolution.parameters():
                parameter.copy_(parameter[::4].repeat_interleave(4, dim=0))
        super().__init__(convolution, nn.PixelShuffle(2))


Upsampler = Callable[[int, int], nn.Module]
UPSAMPLERS: dict[str, Upsampler] = {
    "sub-pixel": SubPixel,
    "deconvolution": lambda inputs, outputs: nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1),
}


def require_doubling(backbone: Backbone, *, stages: int, first: int) -> None:
    """Raise unless the backbone has ``stages`` stages, whose stride starts at ``first`` and doubles."""
    expected = tuple(first * 2**stage for stage in range(stages))
    if backbone.strides != expected:
        raise InputError(f"this network needs stages at the strides {expected}; the backbone has {backbone.strides}")


class Refinement(nn.Module):
    """One step of the backward path: join a skip to the features from above, and fuse them."""

    def __init__(self, skip_channels: int, above_channels: int, width: int, upsampler: Upsampler) -> None:
        super().__init__()
        self.upsample = upsampler(above_channels, width)
        self.reduce = conv_norm_relu(skip_channels, width, 1)
        self.fuse = conv_norm_relu(2 * width, width, 3)

    def forward(self, skip: torch.Tensor, above: torch.Tensor) -> torch.Tensor:
        # The encoder rounds sizes up, so the surplus is at the bottom and the right.
        enlarged = self.upsample(above)[..., : skip.shape[2], : skip.shape[3]]
        return self.fuse(torch.cat([self.reduce(skip), enlarged], dim=1))
