"""CED: Wang, Zhao and Huang, "Deep Crisp Boundaries", CVPR 2017."""

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, conv_norm_relu
from crispflow.types import InputError

OUTPUTS = ("balanced", "location", "confidence")
# Annotators' lines within this many pixels of each other count as the same edge.
CONFIDENCE_RADIUS = 2


class SubPixel(nn.Sequential):
    """Doubles the resolution by a convolution and a shuffle (Shi et al. 2016)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        convolution = nn.Conv2d(inputs, 4 * outputs, 3, padding=1)
        # The four phases start equal, so that training starts with no checkerboard (Aitken et al. 2017).
        with torch.no_grad():
            for parameter in convolution.parameters():
                parameter.copy_(parameter[::4].repeat_interleave(4, dim=0))
        super().__init__(convolution, nn.PixelShuffle(2))


class Refinement(nn.Module):
    """One step of the backward path: join a skip to the features from above, and fuse them."""

    def __init__(self, skip_channels: int, above_channels: int, width: int) -> None:
        super().__init__()
        self.upsample = SubPixel(above_channels, width)
        self.reduce = conv_norm_relu(skip_channels, width, 1)
        self.fuse = conv_norm_relu(2 * width, width, 3)

    def forward(self, skip: torch.Tensor, above: torch.Tensor) -> torch.Tensor:
        # The encoder rounds sizes up, so the surplus is at the bottom and the right.
        enlarged = self.upsample(above)[..., : skip.shape[2], : skip.shape[3]]
        return self.fuse(torch.cat([self.reduce(skip), enlarged], dim=1))


class CED(nn.Module):
    """An encoder and a backward refinement path that returns to full size by sub-pixel convolutions.

    Departures from the paper: skips are reduced by 1x1 convolutions, the path has batch norm, and two
    outputs join the class-balanced one. Confidence says whether an edge is near, and location where.

    Args:
        backbone: an encoder whose stride starts at 1 and doubles at every stage.
        widths: channels of the backward path at each of its stages, coarsest first.
    """

    def __init__(self, backbone: Backbone, widths: tuple[int, ...]) -> None:
        super().__init__()
        if len(widths) != len(backbone.channels) or min(widths) < 1:
            raise InputError(f"expected {len(backbone.channels)} positive widths, got {list(widths)}")
        self.backbone = backbone
        coarsest, *skips = reversed(backbone.channels)
        self.top = conv_norm_relu(coarsest, widths[0], 1)
        self.path = nn.ModuleList(map(Refinement, skips, widths, widths[1:]))
        self.head = nn.Conv2d(widths[-1], len(OUTPUTS), 3, padding=1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -3.0)

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        """``(N, 3, H, W)`` RGB in [0, 1] to ``(N, 3, H, W)`` float32 logits, in the order of `OUTPUTS`."""
        stages = self.backbone(images)
        features = self.top(stages.pop())
        for refinement in self.path:
            features = refinement(stages.pop(), features)
        return self.head(features).float()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """``(N, 3, H, W)`` RGB in [0, 1] to the crisp map, ``(N, 1, H, W)`` float32 in [0, 1]."""
        location, confidence = self.logits(images)[:, 1:].sigmoid().contiguous().split(1, dim=1)
        return confidence * location / _local_maximum(location, CONFIDENCE_RADIUS).clamp_min(1e-12)


def _local_maximum(maps: torch.Tensor, radius: int) -> torch.Tensor:
    # Shifted maxima vectorise along rows; max_pool2d on one channel does not, and is several times slower.
    height, width = maps.shape[2:]
    padded = functional.pad(maps, [radius] * 4)
    rows = torch.stack([padded[:, :, i : i + height] for i in range(2 * radius + 1)]).amax(0)
    return torch.stack([rows[..., i : i + width] for i in range(2 * radius + 1)]).amax(0)
