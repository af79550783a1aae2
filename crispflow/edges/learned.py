"""The wrapper that turns a trained network into a detector."""

from typing import Any

import numpy as np
import torch

from crispflow.backbones.base import fold_batch_norm
from crispflow.backbones.devices import place
from crispflow.edges.detector import Detector
from crispflow.edges.nets import network_from_weights
from crispflow.edges.tiling import run_tiled
from crispflow.io.files import PathLike
from crispflow.io.weights import read_weights
from crispflow.types import naming


class LearnedDetector(Detector):
    """A network with its device, precision and tiling. It takes any size from 1x1 up and never resizes.

    Attributes:
        network: the `torch.nn.Module`, in eval mode with batch norm folded into its convolutions.
        card: the weights' name, version, training data, terms and recipe.
        tile: images of more than ``tile`` squared pixels run in overlapping tiles, which bounds memory.
    """

    def __init__(self, weights: PathLike, *, device: str = "auto", precision: str = "auto") -> None:
        self.placement = place(device, precision)
        stored = read_weights(weights)
        with naming(weights):
            self.network = network_from_weights(stored)
        fold_batch_norm(self.network)
        self.network.requires_grad_(False)
        self.network.to(self.placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.card = stored.card
        self.checksum = stored.checksum
        self.tile = 1024

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "name": self.card["name"],
            "version": self.card["version"],
            "checksum": self.checksum,
            "device": self.placement.device.type,
            "precision": self.placement.precision,
            "tile": self.tile,
        }

    def _strength(self, image: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(image).to(self.placement.device).permute(2, 0, 1)[None]
        return self._strengths(pixels / 255)[0, 0].cpu().numpy()

    def _strengths(self, images: torch.Tensor) -> torch.Tensor:
        with torch.no_grad(), self.placement.autocast():
            return run_tiled(self._run, images.to(self.placement.device, torch.float32), self.tile)

    def _run(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images.contiguous(memory_format=torch.channels_last))
