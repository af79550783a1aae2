"""HED: Xie and Tu, "Holistically-Nested Edge Detection", ICCV 2015."""

import torch
from torch import nn

from crispflow.backbones.base import Backbone
from crispflow.edges.nets.base import EdgeNetwork, enlarge


class HED(EdgeNetwork):
    """A logit from every stage, and their learned fusion, last. The map is the mean of all their sigmoids.

    Departure: the map is at most three times the fusion. The first sides see too little to rule an edge out, and
    under the class-balanced loss they would lay a haze of 0.1 over flat areas.
    """

    # Its coarsest side goes straight into the map, and sees the zero padding from farther away.
    margin = 32

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.outputs = ("balanced",) * (len(backbone.channels) + 1)
        self.sides = nn.ModuleList(nn.Conv2d(channels, 1, 1) for channels in backbone.channels)
        self.fuse = nn.Conv2d(len(self.sides), 1, 1)
        nn.init.constant_(self.fuse.weight, 1 / len(self.sides))

    def logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        stages = zip(self.sides, self.backbone(images, tokens), self.backbone.strides, strict=True)
        sides = torch.cat([enlarge(side(stage), stride, images.shape[2:]) for side, stage, stride in stages], dim=1)
        return torch.cat([sides, self.fuse(sides).float()], dim=1)

    def presence(self, logits: torch.Tensor) -> torch.Tensor:
        return torch.minimum(super().presence(logits), 3 * logits[:, -1:].sigmoid())
