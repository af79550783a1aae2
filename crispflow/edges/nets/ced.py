"""CED: Wang, Zhao and Huang, "Deep Crisp Boundaries", CVPR 2017."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, conv_norm_relu
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.types import InputError, choose

CRISP_OUTPUTS = ("balanced", "location", "confidence")
# Annotators' lines within this many pixels of each other count as the same edge.
CONFIDENCE_RADIUS = 2
# Chosen on BSDS val: more raises the score with no NMS, and slowly lowers the one with it.
_SHARPNESS = 1.25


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
    """Raise unless the backbone has so many stages, whose stride starts at ``first`` and doubles."""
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


class CED(EdgeNetwork):
    """An encoder and a backward refinement path that returns to full size by sub-pixel convolutions.

    Departures from the paper: skips are reduced by 1x1 convolutions, the path has batch norm, and two
    outputs join the class-balanced one. Confidence says whether an edge is near, and location where.

    Args:
        backbone: an encoder whose stride starts at 1 or 2 and doubles at every stage.
        widths: channels of the backward path at each of its stages, coarsest first.
        upsampling: ``sub-pixel`` or ``deconvolution``.
        crisp: if false, the class-balanced output is the only one, as in the paper.
    """

    def __init__(
        self, backbone: Backbone, widths: Sequence[int] = (), upsampling: str = "sub-pixel", crisp: bool = True
    ) -> None:
        super().__init__()
        widths = widths or (96, 64, 48, 32, 16, 16)[-len(backbone.channels) :]
        if len(widths) != len(backbone.channels) or min(widths) < 1:
            raise InputError(f"expected {len(backbone.channels)} positive widths, got {list(widths)}")
        require_doubling(backbone, stages=len(widths), first=min(backbone.strides[0], 2))
        upsampler = choose(UPSAMPLERS, upsampling, "upsampling")
        self.backbone, self.crisp = backbone, crisp
        self.outputs = CRISP_OUTPUTS if crisp else CRISP_OUTPUTS[:1]
        coarsest, *skips = reversed(backbone.channels)
        self.top = conv_norm_relu(coarsest, widths[0], 1)
        self.path = nn.ModuleList(map(Refinement, skips, widths, widths[1:], [upsampler] * len(skips)))
        sizes = widths[-1], len(self.outputs)
        self.head = nn.Conv2d(*sizes, 3, padding=1) if backbone.strides[0] == 1 else upsampler(*sizes)
        for name, parameter in self.head.named_parameters():
            if crisp and name.endswith("bias"):
                nn.init.constant_(parameter, -3.0)

    def logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        return self.decode(self.backbone(images, tokens), images.shape[2:])

    def decode(self, stages: list[torch.Tensor], size: Sequence[int]) -> torch.Tensor:
        """The backward path. It empties ``stages``, so that each is freed once it has been used."""
        features = self.top(stages.pop())
        for refinement in self.path:
            features = refinement(stages.pop(), features)
        return self.head(features)[..., : size[0], : size[1]].contiguous().float()

    def presence(self, logits: torch.Tensor) -> torch.Tensor:
        return logits[:, -1:].sigmoid()

    def sharpen(self, presence: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if not self.crisp:
            return presence
        location = logits[:, 1:2].sigmoid()
        # A wider window than 3x3 would also suppress the second of two close lines.
        return presence * (location / _local_maximum(location, 1).clamp_min(1e-12)) ** _SHARPNESS


def _local_maximum(maps: torch.Tensor, radius: int) -> torch.Tensor:
    # Shifted maxima vectorise along rows; max_pool2d on one channel does not, and is several times slower.
    height, width = maps.shape[2:]
    padded = functional.pad(maps, [radius] * 4)
    rows = reduce(torch.maximum, (padded[:, :, i : i + height] for i in range(2 * radius + 1)))
    return reduce(torch.maximum, (rows[..., i : i + width] for i in range(2 * radius + 1)))
