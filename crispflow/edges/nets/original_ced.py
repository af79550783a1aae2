"""CED with the layers of its authors' release."""

import torch
from torch import nn

from crispflow.backbones.base import Backbone
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.nets.refinement import UPSAMPLERS, require_doubling
from crispflow.types import choose

# For each stage below the top, coarsest first: the skip's reduced channels, and those of the fusion.
_PATH = ((256, 128), (128, 64), (64, 32), (32, 1))


class OriginalCED(EdgeNetwork):
    """3x3 convolutions throughout, no batch norm and one logit: 21 million parameters on VGG16.

    Departures: convolutions pad by 1 and not by 35, and channels are shuffled in torch's order.
    """

    outputs = ("balanced",)

    def __init__(self, backbone: Backbone, upsampling: str = "sub-pixel") -> None:
        super().__init__()
        require_doubling(backbone, stages=len(_PATH) + 1, first=1)
        upsampler = choose(UPSAMPLERS, upsampling, "upsampling")
        coarsest, *skips = reversed(backbone.channels)
        self.top = nn.Conv2d(coarsest, _PATH[0][0], 3, padding=1)
        self.upsample = nn.ModuleList(upsampler(width, width) for width, _ in _PATH)
        self.reduce = nn.ModuleList(
            nn.Conv2d(skip, width, 3, padding=1) for skip, (width, _) in zip(skips, _PATH, strict=True)
        )
        self.fuse = nn.ModuleList(nn.Conv2d(2 * width, fused, 3, padding=1) for width, fused in _PATH)
        for name, parameter in self.named_parameters():
            nn.init.normal_(parameter, std=0.0 if name.endswith("bias") else 0.01)
        self.backbone = backbone

    def logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        stages = self.backbone(images, tokens)
        features = self.top(stages.pop())
        for upsample, reduce, fuse in zip(self.upsample, self.reduce, self.fuse, strict=True):
            skip = reduce(stages.pop()).relu_()
            enlarged = upsample(features.relu_())[..., : skip.shape[2], : skip.shape[3]]
            features = fuse(torch.cat([skip, enlarged], dim=1))
        return features.float()
