"""The interface between an encoder and the networks built on it."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """Maps ``(N, 3, H, W)`` RGB in [0, 1] to one feature map a stage, finest first.

    Stage ``i`` has shape ``(N, channels[i], ceil(H / strides[i]), ceil(W / strides[i]))``.
    """

    channels: tuple[int, ...]
    strides: tuple[int, ...]

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        raise NotImplementedError

    def load_pretrained(self, tensors: dict[str, torch.Tensor]) -> None:
        """Take the layers that this encoder has from an ImageNet classifier's tensors."""
        raise NotImplementedError


class ImageNetScaling(nn.Module):
    """From RGB in [0, 1] to the range that ImageNet classifiers expect."""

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


def fold_batch_norm(network: nn.Module) -> None:
    """Merge each batch norm of a network in eval mode into the convolution declared just before it."""
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
