"""The interface between an encoder and the networks built on it."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from crispflow.types import InputError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """Maps ``(N, 3, H, W)`` RGB in [0, 1] to one feature map per stage, finest first.

    Stage ``i`` has shape ``(N, channels[i], ceil(H / strides[i]), ceil(W / strides[i]))``.

    Attributes:
        pretrained_layers: the name prefixes of the layers that are loaded from an ImageNet classifier.
        token_stride: if set, the encoder also takes DINOv2's ``tokens``, at this stride in pixels.
    """

    channels: tuple[int, ...]
    strides: tuple[int, ...]
    pretrained_layers: tuple[str, ...]
    token_stride: float | None = None

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> list[torch.Tensor]:
        raise NotImplementedError

    def pretrained_names(self) -> list[str]:
        """The tensors that `load_pretrained` fills."""
        names = (name for name in self.state_dict() if not name.endswith("num_batches_tracked"))
        return [name for name in names if name.startswith(self.pretrained_layers)]

    def load_pretrained(self, tensors: dict[str, torch.Tensor]) -> None:
        """Load this encoder's layers from an ImageNet classifier's state dict."""
        own = self.state_dict()
        for name in self.pretrained_names():
            if name not in tensors or tensors[name].shape != own[name].shape:
                raise InputError(f"expected this backbone's weights, with {name} of shape {tuple(own[name].shape)}")
            own[name].copy_(tensors[name])


class ImageNetScaling(nn.Module):
    """ImageNet normalisation of RGB in [0, 1]: subtract the mean, divide by the standard deviation."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (images - self.mean) / self.std


def conv_norm_relu(inputs: int, outputs: int, size: int) -> nn.Sequential:
    """A convolution that keeps the resolution, batch norm and ReLU."""
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def resample_to_stride(maps: torch.Tensor, size: Sequence[int], stride: int) -> torch.Tensor:
    """Resample maps that cover an image of ``size`` exactly to the grid of ``stride``, which may overhang it."""
    if all(cells * stride == side for cells, side in zip(maps.shape[2:], size, strict=True)):
        return maps
    centres = (torch.arange(0, side, stride, device=maps.device) + stride / 2 for side in size)
    y, x = (centre * 2 / side - 1 for centre, side in zip(centres, size, strict=True))
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2).expand(len(maps), -1, -1, -1)
    # On a clamped grid, reflection repeats the border. Not every torch has the mode "border" on mps.
    sampled = functional.grid_sample(maps.float(), grid.clamp(-1, 1), padding_mode="reflection", align_corners=False)
    return sampled.contiguous(memory_format=torch.channels_last)


def fold_batch_norm(network: nn.Module) -> None:
    """Batch-norm folding: merge each one into the convolution declared just before it. Needs eval mode."""
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
