"""The wrapper that turns a trained network into a detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from crispflow.backbones.base import fold_batch_norm
from crispflow.backbones.devices import place
from crispflow.backbones.dinov2 import Dinov2Tokens
from crispflow.edges.detector import Detector
from crispflow.edges.ensembles import averaged
from crispflow.edges.nets import network_from_weights
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.tiling import run_tiled
from crispflow.io.files import PathLike
from crispflow.io.weights import read_weights
from crispflow.types import EdgeMap, InputError, as_image, naming


class WithTokens(nn.Module):
    """A network together with the frozen DINOv2 that feeds it, as one ``images -> maps`` module."""

    def __init__(self, tokens: Dinov2Tokens, layers: EdgeNetwork) -> None:
        super().__init__()
        self.tokens, self.layers = tokens, layers

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images, self.tokens(images))


class LearnedDetector(Detector):
    """A network with its device, precision and tiling. It takes any size from 1x1 up and never resizes.

    Attributes:
        network: the `torch.nn.Module`, in eval mode with batch norm folded into its convolutions.
        layers: the part of it that the weights file holds, which is all but DINOv2.
        card: the weights' name, version, training data, terms and recipe.
        tile: images of more than ``tile`` squared pixels run in overlapping tiles, which bounds memory.
    """

    def __init__(
        self,
        weights: PathLike,
        *,
        device: str = "auto",
        precision: str = "auto",
        scales: Sequence[float] = (1,),
        mirror: bool = False,
    ) -> None:
        if not (len(scales) and all(1 / 8 <= scale <= 4 for scale in scales)):
            raise InputError(f"expected one or more scales from 0.125 to 4, got {list(scales)}")
        self.scales, self.mirror = tuple(map(float, scales)), mirror
        self.placement = place(device, precision)
        stored = read_weights(weights)
        with naming(weights):
            self.layers = network_from_weights(stored)
        fold_batch_norm(self.layers)
        self.layers.requires_grad_(False)
        self.layers.to(self.placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        stride = self.layers.backbone.token_stride
        self.tokens = None if stride is None else Dinov2Tokens(self.placement, stride)
        self.network = self.layers if self.tokens is None else WithTokens(self.tokens, self.layers).eval()
        self.card = stored.card
        self.checksum = stored.checksum
        # Attention takes time with the square of a tile's area.
        self.tile = 1024 if self.tokens is None else 640

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "name": self.card["name"],
            "version": self.card["version"],
            "checksum": self.checksum,
            "device": self.placement.device.type,
            "precision": self.placement.precision,
            "tile": self.tile,
            "scales": self.scales,
            "mirror": self.mirror,
        }

    def __call__(self, image: Any) -> EdgeMap:
        """The edges of one image, at its size."""
        maps = self._strengths(self.pixels(image))[0].cpu().numpy()
        names = self.layers.class_names
        return EdgeMap(maps[0], maps[1:] if names else None, names)

    def pixels(self, image: Any) -> torch.Tensor:
        """One image as the network takes it: ``(1, 3, H, W)`` in [0, 1], on its device."""
        return torch.from_numpy(np.asarray(as_image(image))).to(self.placement.device).permute(2, 0, 1)[None] / 255

    def _strengths(self, images: torch.Tensor) -> torch.Tensor:
        with torch.no_grad(), self.placement.autocast():
            return run_tiled(self._run, images.to(self.placement.device, torch.float32), self.tile)

    def _run(self, images: torch.Tensor) -> torch.Tensor:
        if self.scales == (1,) and not self.mirror:
            return self.network(images.contiguous(memory_format=torch.channels_last))
        tokens = None if self.tokens is None else self.tokens(images)
        return self.layers.sharpen(*averaged(self.layers, images, tokens, self.scales, self.mirror))
