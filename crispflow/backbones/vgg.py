"""VGG16's convolutions (Simonyan and Zisserman 2015), numbered as in the usual ImageNet weights."""

import torch
from torch import nn

from crispflow.backbones.base import Backbone, ImageNetScaling

_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_TOP_CHANNELS = 1024


class VGG16(Backbone):
    """Five stages, each taken before its pooling, which rounds sizes up as Caffe does.

    Args:
        dilated: CASENet's variant: no pooling after the fourth stage, the fifth dilated by 2, and then
            fc6 (3x3, dilated by 4) and fc7 (1x1) as new convolutions.
    """

    pretrained_layers = ("features.",)

    def __init__(self, *, dilated: bool = False) -> None:
        super().__init__()
        self.channels = (64, 128, 256, 512, _TOP_CHANNELS if dilated else 512)
        self.strides = (1, 2, 4, 8, 8 if dilated else 16)
        self.scaling = ImageNetScaling()
        self.features, self.top = nn.Sequential(), nn.Sequential()
        self.stage_ends = []
        inputs = 3
        for stage, (width, depth) in enumerate(_STAGES):
            dilation = 2 if dilated and stage == 4 else 1
            if stage:
                self.features.append(nn.MaxPool2d(2, ceil_mode=True) if dilation == 1 else nn.Identity())
            for _ in range(depth):
                self.features.extend([nn.Conv2d(inputs, width, 3, 1, dilation, dilation), nn.ReLU(inplace=True)])
                inputs = width
            self.stage_ends.append(len(self.features) - 1)
        if dilated:
            self.top.extend([nn.Conv2d(inputs, _TOP_CHANNELS, 3, 1, 4, 4), nn.ReLU(inplace=True)])
            self.top.extend([nn.Conv2d(_TOP_CHANNELS, _TOP_CHANNELS, 1), nn.ReLU(inplace=True)])
        # torch's default would let the signal die out over thirteen layers with no batch norm.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> list[torch.Tensor]:
        stages, features = [], self.scaling(images)
        for index, layer in enumerate(self.features):
            features = layer(features)
            if index in self.stage_ends:
                stages.append(features)
        return [*stages[:-1], self.top(stages[-1])]
