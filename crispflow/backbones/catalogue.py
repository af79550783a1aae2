"""Encoders by name."""

from collections.abc import Callable
from functools import partial

from crispflow.backbones.base import Backbone
from crispflow.backbones.guided import BareTokens, GuidedEncoder, TokensOnTop
from crispflow.backbones.resnet import ResNet
from crispflow.backbones.vgg import VGG16

_NARROW, _WIDE = (64, 128, 256, 512), (256, 512, 1024, 2048)
_RESNETS = {
    "resnet18": ((2, 2, 2, 2), _NARROW),
    "resnet34": ((3, 4, 6, 3), _NARROW),
    "resnet50": ((3, 4, 6, 3), _WIDE),
    "resnet101": ((3, 4, 23, 3), _WIDE),
    "resnet152": ((3, 8, 36, 3), _WIDE),
}

BACKBONES: dict[str, Callable[[], Backbone]] = {
    # These five start from ResNet-18.
    "compact": partial(ResNet, (2, 2, 2, 2), (64, 128, 256, 256), stem=True, pretrained_stages=3),
    "compact-dinov2": GuidedEncoder,
    "shallow": partial(ResNet, (2, 2, 2), (64, 128, 256), stem=True),
    "shallow-dinov2": TokensOnTop,
    "tiny": partial(ResNet, (1, 1, 1, 1), (64, 64, 64, 64), pretrained_stages=1),
    "dinov2": BareTokens,
    "vgg16": VGG16,
    "vgg16-dilated": partial(VGG16, dilated=True),
    **{name: partial(ResNet, *shape) for name, shape in _RESNETS.items()},
    **{f"{name}-dilated": partial(ResNet, *shape, dilated=True) for name, shape in _RESNETS.items()},
}
