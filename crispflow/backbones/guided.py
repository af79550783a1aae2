"""A convolutional encoder whose middle stages also get DINOv2's tokens."""

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import conv_norm_relu, on_grid
from crispflow.backbones.dinov2 import TOKEN_CHANNELS
from crispflow.backbones.resnet import ResNet

_WIDTH = 128


class GuidedEncoder(ResNet):
    """The compact encoder, with reduced tokens joined to its stages at strides 8 and 16."""

    token_stride = 8

    def __init__(self) -> None:
        super().__init__((2, 2, 2, 2), (64, 128, 256, 256), stem=True, pretrained_stages=3)
        joined = zip(self.channels, self.strides, strict=True)
        self.channels = tuple(channels + _WIDTH * (stride in (8, 16)) for channels, stride in joined)
        # Tokens all but name their photograph, so without dropout a small set is learned by heart.
        self.reduce_tokens = nn.Sequential(nn.Dropout2d(0.25), *conv_norm_relu(TOKEN_CHANNELS, _WIDTH, 1))
        self.mix_tokens = conv_norm_relu(_WIDTH, _WIDTH, 3)

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> list[torch.Tensor]:
        stages = super().forward(images)
        fine = self.mix_tokens(on_grid(self.reduce_tokens(tokens), images.shape[2:], 8))
        for stride, features in ((8, fine), (16, functional.avg_pool2d(fine, 2, ceil_mode=True))):
            index = self.strides.index(stride)
            stages[index] = torch.cat([stages[index], features], dim=1)
        return stages
