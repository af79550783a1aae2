"""Distillation: a stronger detector's outputs as soft targets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from crispflow.backbones.devices import Placement
from crispflow.edges.learned import LearnedDetector
from crispflow.edges.multiscale import multiscale_average
from crispflow.edges.nets.ced import CRISP_OUTPUTS
from crispflow.edges.registry import weights_file
from crispflow.training.engine.feature_cache import cached_array, cached_tokens
from crispflow.training.recipes import Source
from crispflow.types import InputError


@dataclass(frozen=True)
class Teacher:
    """A detector with location and confidence outputs, run once on every whole photograph.

    Attributes:
        weights: a detector's name or a weights file; ``none`` for no teacher.
        scales: its confidence is averaged over these.
        mirror: and over the mirrored photograph.
        share: its part in the targets of photographs that also have annotators.
    """

    weights: Source = Source("none")
    scales: tuple[float, ...] = (0.5, 1.0, 2.0)
    mirror: bool = True
    share: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise InputError(f"teacher.share must lie in [0, 1], got {self.share}")

    def load(self, cache: Path, placement: Placement) -> Callable[[np.ndarray], np.ndarray]:
        """A function from an image to ``(2, H, W)`` float16: the teacher's location and confidence."""
        options: dict[str, Any] = {"device": str(placement.device), "precision": placement.precision}
        detector = LearnedDetector(weights_file(self.weights), scales=self.scales, mirror=self.mirror, **options)
        if detector.layers.outputs != CRISP_OUTPUTS:
            raise InputError(f"the teacher {self.weights} has no location and confidence outputs")

        def predict(image: np.ndarray) -> np.ndarray:
            tokens = None
            if stride := detector.layers.backbone.token_stride:
                tokens = torch.tensor(cached_tokens(cache, image, stride, placement), device=placement.device)
                tokens = tokens.float().permute(2, 0, 1)[None]
            with placement.inference():
                confidence, logits = multiscale_average(
                    detector.layers, detector.pixels(image), tokens, self.scales, self.mirror
                )
            return torch.stack([logits[0, 1].sigmoid(), confidence[0, 0]]).half().cpu().numpy()

        return lambda image: cached_array(cache, detector.identity, image, predict)
