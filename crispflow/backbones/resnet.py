"""Residual encoders (He et al. 2016) with the usual layer names: whole, dilated, or cut down."""

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, ImageNetScaling, conv_norm_relu

_STEM_CHANNELS = 16


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if stride == 1 and inputs == outputs:
        return nn.Identity()
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    """Two 3x3 convolutions and a shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, dilation, dilation, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return residual.add_(self.downsample(features)).relu_()


class Bottleneck(nn.Module):
    """1x1, 3x3 and 1x1 convolutions. The 3x3 has the stride, as in today's ImageNet weights; Caffe's had the 1x1."""

    def __init__(self, inputs: int, outputs: int, stride: int, dilation: int) -> None:
        super().__init__()
        width = outputs // 4
        self.conv1 = nn.Conv2d(inputs, width, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, stride, dilation, dilation, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, outputs, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_())).relu_()
        return self.bn3(self.conv3(residual)).add_(self.downsample(features)).relu_()


class ResNet(Backbone):
    """A first convolution and up to four residual stages.

    Args:
        depths: blocks in each stage.
        widths: each stage's channels. Stages of 256 and more at the start mean bottleneck blocks.
        stem: add two convolutions at full resolution. A ResNet halves the image at once, so they supply the
            pixel-exact detail that crisp lines need.
        dilated: CASENet's variant, with an output stride of 8 and its first convolution at stride 1.
        pretrained_stages: how many stages take ImageNet weights; the others are new.
    """

    def __init__(
        self,
        depths: tuple[int, ...],
        widths: tuple[int, ...],
        *,
        stem: bool = False,
        dilated: bool = False,
        pretrained_stages: int = 4,
    ) -> None:
        super().__init__()
        block = Bottleneck if widths[0] >= 256 else BasicBlock
        steps, dilations = ((1, 2, 2, 1), (2, 2, 2, 4)) if dilated else ((1, 2, 2, 2), (1, 1, 1, 1))
        self.stage_names = [f"layer{number + 1}" for number in range(len(depths))]
        self.pretrained_layers = ("conv1.", "bn1.", *self.stage_names[:pretrained_stages])
        self.channels = (_STEM_CHANNELS,) * stem + (64, *widths)
        self.strides = (1,) * stem + ((1, 2, 4, 8, 8) if dilated else (2, 4, 8, 16, 32))[: len(depths) + 1]
        self.scaling = ImageNetScaling()
        self.stem = None
        if stem:
            self.stem = nn.Sequential(*(conv_norm_relu(inputs, _STEM_CHANNELS, 3) for inputs in (3, _STEM_CHANNELS)))
        self.conv1 = nn.Conv2d(3, 64, 7, stride=1 if dilated else 2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        for name, depth, inputs, outputs, step, dilation in zip(
            self.stage_names, depths, (64, *widths), widths, steps, dilations, strict=False
        ):
            rest = (block(outputs, outputs, 1, dilation) for _ in range(depth - 1))
            self.add_module(name, nn.Sequential(block(inputs, outputs, step, dilation), *rest))

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> list[torch.Tensor]:
        scaled = self.scaling(images)
        stages = [] if self.stem is None else [self.stem(scaled)]
        stages.append(self.bn1(self.conv1(scaled)).relu_())
        features = functional.max_pool2d(stages[-1], 3, stride=2, padding=1)
        for name in self.stage_names:
            features = getattr(self, name)(features)
            stages.append(features)
        return stages
