"""The compact encoder: most of a ResNet-18, with a full-resolution stem beside it."""

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, ImageNetScaling, conv_norm_relu
from crispflow.types import InputError

_PRETRAINED_LAYERS = ("conv1.", "bn1.", "layer1.", "layer2.", "layer3.")


class BasicBlock(nn.Module):
    """The two-convolution residual block of He et al. 2016, with the usual layer names."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(projection, nn.BatchNorm2d(outputs))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return residual.add_(self.downsample(features)).relu_()


def _stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(BasicBlock(inputs, outputs, stride), BasicBlock(outputs, outputs, 1))


class CompactEncoder(Backbone):
    """ResNet-18 through its third stage, a new and narrower fourth stage, and a full-resolution stem.

    A ResNet halves the image at once, so the stem supplies the pixel-exact detail that crisp lines need.
    """

    channels = (16, 64, 64, 128, 256, 256)
    strides = (1, 2, 4, 8, 16, 32)

    def __init__(self) -> None:
        super().__init__()
        self.scaling = ImageNetScaling()
        self.stem = nn.Sequential(conv_norm_relu(3, 16, 3), conv_norm_relu(16, 16, 3))
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = _stage(64, 64, 1)
        self.layer2 = _stage(64, 128, 2)
        self.layer3 = _stage(128, 256, 2)
        self.layer4 = _stage(256, 256, 2)

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        scaled = self.scaling(images)
        stages = [self.stem(scaled), self.bn1(self.conv1(scaled)).relu_()]
        features = functional.max_pool2d(stages[-1], 3, stride=2, padding=1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            features = layer(features)
            stages.append(features)
        return stages

    def load_pretrained(self, tensors: dict[str, torch.Tensor]) -> None:
        for name, own in self.state_dict().items():
            if not name.startswith(_PRETRAINED_LAYERS) or name.endswith("num_batches_tracked"):
                continue
            if name not in tensors or tensors[name].shape != own.shape:
                raise InputError(f"expected ResNet-18 weights, with {name} of shape {tuple(own.shape)}")
            own.copy_(tensors[name])
