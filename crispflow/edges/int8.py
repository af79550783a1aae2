"""Static post-training quantisation of a CED, for CPUs that have no bf16."""

from copy import deepcopy
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from crispflow.backbones.base import IMAGENET_MEAN, IMAGENET_STD
from crispflow.backbones.resnet import BasicBlock, ResNet
from crispflow.edges.int8_layers import (
    SIGNED_ZERO,
    Int8Convolution,
    Int8SubPixel,
    Quantisation,
    concatenate,
    max_pool,
)
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.nets.ced import CED
from crispflow.edges.nets.detail import STRIDES
from crispflow.edges.nets.refinement import SubPixel

# The least and the largest output of each convolution and residual block.
Ranges = dict[nn.Module, tuple[float, float]]
# Calibrated ranges are widened by this factor, since photographs may give larger activations.
_HEADROOM = 1.2
# The grey level that stands for the convolutions' zero padding.
_MEAN_GREY = round(255 * sum(IMAGENET_MEAN) / 3)


def can_quantise(network: EdgeNetwork) -> bool:
    """True of a CED with sub-pixel upsampling, on a ResNet of basic blocks."""
    return (
        type(network) is CED
        and type(network.backbone) is ResNet
        and isinstance(network.backbone.get_submodule("layer1.0"), BasicBlock)
        and isinstance(network.get_submodule("path.0.upsample"), SubPixel)
    )


@torch.no_grad()
def quantised(network: EdgeNetwork) -> EdgeNetwork:
    """A copy that computes in int8, of a network on the CPU whose batch norms are folded."""
    # Each layer is replaced by one of another class, so the copy has no static type.
    model: Any = deepcopy(network)
    ranges, strides = _calibrate(model), model.backbone.strides
    model.backbone = encoder = _Encoder(model.backbone, ranges)
    kept: dict[int, list[Int8Convolution]] = {}
    above = model.top = _conv_relu(model.top[0], _concatenated_quantisation([encoder.last_layers[-1]]), ranges)
    for step, (skip, stride) in enumerate(zip(encoder.last_layers[-2::-1], strides[-2::-1], strict=True)):
        model.path[step] = refinement = _Refinement(model.path[step], [skip], above, ranges)
        above = refinement.fuse
        kept[stride] = [skip, above]
    model.head = _head(model.head, above)

    if model.detail is not None and (branch := model.detail_branch) is not None:
        branch.stem = stem = _FirstLayer(branch.stem[1][0], ranges)
        kept.setdefault(1, []).append(stem)
        above = branch.top = _conv_relu(branch.top[0], _concatenated_quantisation(kept[STRIDES[0]]), ranges)
        for step, stride in enumerate(STRIDES[1:]):
            branch.path[step] = refinement = _Refinement(branch.path[step], kept[stride], above, ranges)
            above = refinement.fuse
        branch.head = _head(branch.head, above)
    return model


def _calibrate(network: CED) -> Ranges:
    ranges: Ranges = {}

    def record(layer: nn.Module, _: object, output: torch.Tensor) -> None:
        ranges[layer] = _HEADROOM * float(output.min()), _HEADROOM * float(output.max())

    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | BasicBlock)]
    hooks = [layer.register_forward_hook(record) for layer in layers]
    network.logits(torch.from_numpy(_calibration_picture()).permute(2, 0, 1)[None] / 255)
    for hook in hooks:
        hook.remove()
    return ranges


def _calibration_picture() -> np.ndarray:
    """Discs and lines of all sizes in vivid colours. They excite every layer, so no photographs need be shipped."""
    rng, side = np.random.RandomState(0), 192
    picture = np.zeros((side, side, 3), np.uint8)
    for size in np.geomspace(side / 2, 1, 90):
        start, end = rng.randint(side, size=(2, 2)).tolist()
        colour = (rng.randint(-150, 400) + rng.randint(-150, 150, 3)).clip(0, 255).tolist()
        cv2.line(picture, start, end if rng.rand() < 0.15 else start, colour, round(size), cv2.LINE_AA)
    return picture


def _unsigned(layer: nn.Module, ranges: Ranges) -> Quantisation:
    return Quantisation(max(ranges[layer][1], 1e-6) / 255)


def _signed(layer: nn.Module, ranges: Ranges) -> Quantisation:
    lowest, highest = ranges[layer]
    return Quantisation(max(-lowest, highest, 1e-6) / 127, SIGNED_ZERO)


def _concatenated_quantisation(layers: list[Int8Convolution]) -> Quantisation:
    """The per-channel quantisation of these layers' concatenated outputs, which share a zero point."""
    scales = [torch.full((layer.channels,), float(layer.target.scale)) for layer in layers]
    return Quantisation(torch.cat(scales), layers[0].target.zero_point)


def _conv_relu(convolution: Any, source: Quantisation, ranges: Ranges) -> Int8Convolution:
    return Int8Convolution(convolution, source, _unsigned(convolution, ranges), relu=True)


def _head(head: Any, above: Int8Convolution) -> Int8Convolution:
    if isinstance(head, nn.Conv2d):
        return Int8Convolution(head, above.target, None, relu=False)
    return Int8SubPixel(head[0], above.target, None)


class _FirstLayer(Int8Convolution):
    """Takes float RGB in [0, 1]. ImageNet's scaling is folded into the weights."""

    def __init__(self, convolution: Any, ranges: Ranges) -> None:
        mean, deviation = torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_STD)
        convolution.bias += convolution.weight.sum(dim=(2, 3)) @ ((_MEAN_GREY / 255 - mean) / deviation)
        source = Quantisation(1 / (255 * deviation), _MEAN_GREY)
        super().__init__(convolution, source, _unsigned(convolution, ranges), relu=True)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return super().forward((images * 255).round_().to(torch.uint8))


class _Block(nn.Module):
    def __init__(self, block: Any, source: Quantisation, ranges: Ranges) -> None:
        super().__init__()
        self.first = _conv_relu(block.conv1, source, ranges)
        self.second = Int8Convolution(block.conv2, self.first.target, _unsigned(block, ranges), relu=True)
        self.shortcut, self.residual = torch.clone, source
        if not isinstance(block.downsample, nn.Identity):
            self.residual = _signed(block.downsample[0], ranges)
            self.shortcut = Int8Convolution(block.downsample[0], source, self.residual, relu=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.second.add_to(self.shortcut(features), self.residual, self.first(features))


class _Encoder(nn.Module):
    """A `ResNet`. ``last_layers`` has each stage's, finest first."""

    token_stride = None

    def __init__(self, resnet: Any, ranges: Ranges) -> None:
        super().__init__()
        self.strides, self.stem = resnet.strides, None
        self.last_layers: list[Int8Convolution] = []
        if resnet.stem is not None:
            first = _FirstLayer(resnet.stem[0][0], ranges)
            self.last_layers.append(_conv_relu(resnet.stem[1][0], first.target, ranges))
            self.stem = nn.Sequential(first, self.last_layers[0])
        self.first = _FirstLayer(resnet.conv1, ranges)
        last: Int8Convolution = self.first
        self.last_layers.append(last)
        self.stages = nn.ModuleList()
        for name in resnet.stage_names:
            self.stages.append(blocks := nn.Sequential())
            for block in resnet.get_submodule(name).children():
                blocks.append(int8_block := _Block(block, last.target, ranges))
                last = int8_block.second
            self.last_layers.append(last)

    def forward(self, images: torch.Tensor, tokens: None = None) -> list[torch.Tensor]:
        outputs = [] if self.stem is None else [self.stem(images)]
        outputs.append(self.first(images))
        features = max_pool(outputs[-1])
        for stage in self.stages:
            outputs.append(features := stage(features))
        return outputs


class _Refinement(nn.Module):
    def __init__(self, step: Any, skip: list[Int8Convolution], above: Int8Convolution, ranges: Ranges) -> None:
        super().__init__()
        self.upsample = Int8SubPixel(step.upsample[0], above.target, _signed(step.upsample[0], ranges))
        # Never negative, but it must share a zero point with what it is concatenated to.
        reduced = Quantisation(2 * _unsigned(step.reduce[0], ranges).scale, SIGNED_ZERO)
        self.reduce = Int8Convolution(step.reduce[0], _concatenated_quantisation(skip), reduced, relu=True)
        self.fuse = _conv_relu(step.fuse[0], _concatenated_quantisation([self.reduce, self.upsample]), ranges)

    def forward(self, skip: torch.Tensor, above: torch.Tensor) -> torch.Tensor:
        return self.fuse(concatenate([self.reduce(skip), self.upsample(above)]))
