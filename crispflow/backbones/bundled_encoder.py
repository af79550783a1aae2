"""The encoders of bundled detectors, as frozen sources of features that need no download."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from crispflow.backbones.base import Backbone, fold_batch_norm
from crispflow.backbones.devices import Placement
from crispflow.backbones.resnet import ResNet
from crispflow.io.weights import Weights, read_weights
from crispflow.types import choose

STRIDES = (8, 16)
ENCODERS = {name: Path(__file__).parents[1] / f"edges/weights/{name}.safetensors" for name in ("ced", "ced-open")}


def encoder_features(name: str, image: np.ndarray, placement: Placement) -> list[np.ndarray]:
    """An ``(H, W, 3)`` uint8 image to ResNet-18's second and third stage, each ``(h, w, C)`` float32.

    The cell ``(x, y)`` of a stage is centred on the pixel ``(x, y)`` times its entry in `STRIDES`.
    """
    encoder = _load(name, placement)
    with placement.inference():
        pixels = torch.from_numpy(image).to(placement.device).permute(2, 0, 1)[None] / 255
        stages = encoder(pixels)[-len(STRIDES) :]
        return [stage[0].permute(1, 2, 0).float().cpu().numpy() for stage in stages]


@cache
def encoder_card(name: str) -> dict[str, Any]:
    """The card of the weights file which the encoder is taken from, with its ``checksum``."""
    weights = _read(name)
    return {**weights.card, "checksum": weights.checksum}


def _read(name: str) -> Weights:
    return read_weights(choose(ENCODERS, name, "encoder"))


@cache
def _load(name: str, placement: Placement) -> Backbone:
    tensors = _read(name).tensors
    # Building a network draws its first weights, which must not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        encoder = ResNet((2, 2, 2), (64, 128, 256))
    encoder.load_pretrained({key.removeprefix("backbone."): torch.tensor(tensor) for key, tensor in tensors.items()})
    fold_batch_norm(encoder.eval())
    return encoder.requires_grad_(False).to(placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
