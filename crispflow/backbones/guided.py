"""Encoders that take DINOv2's tokens."""

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, conv_norm_relu, resample_to_stride
from crispflow.backbones.dinov2 import TOKEN_CHANNELS
from crispflow.backbones.resnet import ResNet

_WIDTH = 128


def token_reduction(width: int) -> nn.Sequential:
    """Reduce the tokens' channels by a 1x1 convolution. Dropout keeps it from memorising the training images."""
    return nn.Sequential(nn.Dropout2d(0.25), *conv_norm_relu(TOKEN_CHANNELS, width, 1))


class BareTokens(Backbone):
    """DINOv2's tokens as the only stage, with no trainable layers."""

    channels, strides, pretrained_layers, token_stride = (TOKEN_CHANNELS,), (8,), (), 8

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> list[torch.Tensor]:
        assert tokens is not None
        return [resample_to_stride(tokens, images.shape[2:], 8)]


class TokensOnTop(ResNet):
    """A stem and ResNet-18 down to stride 4, with convolved DINOv2 tokens in place of all deeper stages."""

    token_stride = 8

    def __init__(self) -> None:
        super().__init__((1,), (64,), stem=True)
        self.channels, self.strides = (*self.channels, _WIDTH), (*self.strides, 8)
        self.reduce_tokens, self.mix_tokens = token_reduction(_WIDTH), conv_norm_relu(_WIDTH, _WIDTH, 3)

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> list[torch.Tensor]:
        stages = super().forward(images)
        reduced = resample_to_stride(self.reduce_tokens(tokens), images.shape[2:], 8)
        return [*stages, self.mix_tokens(reduced)]


class GuidedEncoder(ResNet):
    """The ``compact`` encoder, with reduced DINOv2 tokens concatenated to its stages at strides 8 and 16."""

    token_stride = 8

    def __init__(self) -> None:
        super().__init__((2, 2, 2, 2), (64, 128, 256, 256), stem=True, pretrained_stages=3)
        joined = zip(self.channels, self.strides, strict=True)
        self.channels = tuple(channels + _WIDTH * (stride in (8, 16)) for channels, stride in joined)
        self.reduce_tokens, self.mix_tokens = token_reduction(_WIDTH), conv_norm_relu(_WIDTH, _WIDTH, 3)

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> list[torch.Tensor]:
        stages = super().forward(images)
        fine = self.mix_tokens(resample_to_stride(self.reduce_tokens(tokens), images.shape[2:], 8))
        for stride, features in ((8, fine), (16, functional.avg_pool2d(fine, 2, ceil_mode=True))):
            index = self.strides.index(stride)
            stages[index] = torch.cat([stages[index], features], dim=1)
        return stages
