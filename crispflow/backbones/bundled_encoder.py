"""The encoder of the bundled ``ced``, as a frozen source of features that needs no download."""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from crispflow.backbones.base import Backbone, fold_batch_norm
from crispflow.backbones.devices import Placement
from crispflow.backbones.resnet import ResNet
from crispflow.io.weights import read_weights

STRIDES = (8, 16)
_WEIGHTS = Path(__file__).parents[1] / "edges" / "weights" / "ced.safetensors"


def encoder_features(image: np.ndarray, placement: Placement) -> list[np.ndarray]:
    """An ``(H, W, 3)`` uint8 image to ResNet-18's second and third stage, each ``(h, w, C)`` float32.

    The cell ``(x, y)`` of a stage is centred on the pixel ``(x, y)`` times its entry in `STRIDES`.
    """
    encoder = _load(placement)
    with placement.inference():
        pixels = torch.from_numpy(image).to(placement.device).permute(2, 0, 1)[None] / 255
        stages = encoder(pixels)[-len(STRIDES) :]
        return [stage[0].permute(1, 2, 0).float().cpu().numpy() for stage in stages]


@cache
def encoder_checksum() -> str:
    """That of the weights file which the encoder is taken from."""
    return read_weights(_WEIGHTS).checksum


@cache
def _load(placement: Placement) -> Backbone:
    tensors = read_weights(_WEIGHTS).tensors
    # Building a network draws its first weights, which must not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        encoder = ResNet((2, 2, 2), (64, 128, 256))
    encoder.load_pretrained({name.removeprefix("backbone."): torch.tensor(tensor) for name, tensor in tensors.items()})
    fold_batch_norm(encoder.eval())
    return encoder.requires_grad_(False).to(placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
