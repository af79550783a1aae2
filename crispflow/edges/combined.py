"""The mean of several detectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.edges.detector import Detector
from crispflow.types import EdgeMap
from crispflow.types.stages import declares

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Combined(Detector):
    """The mean of its parts' strengths, with the classes of the first part that has any."""

    parts: tuple[Detector, ...]

    @property
    def cacheable(self) -> bool:
        return all(declares(part, "cacheable") for part in self.parts)

    @property
    def thread_safe(self) -> bool:
        return all(declares(part, "thread_safe") for part in self.parts)

    @property
    def identity(self) -> dict[str, Any]:
        parts = [part.identity for part in self.parts]
        return {"name": "+".join(part["name"] for part in parts), "parts": parts}

    @property
    def batch_pixels(self) -> int:
        return max(part.batch_pixels for part in self.parts)

    def detect_all(self, images: Sequence[np.ndarray]) -> list[EdgeMap]:
        by_part = [part.detect_all(images) for part in self.parts]
        return [_mean(maps) for maps in zip(*by_part, strict=True)]

    def _strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        return _mean_strength([part._strengths(images).to(images.device) for part in self.parts])

    def _differentiable_strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        return _mean_strength([part._differentiable_strengths(images).to(images.device) for part in self.parts])


def _mean(maps: Sequence[EdgeMap]) -> EdgeMap:
    semantic = next((each for each in maps if each.classes is not None), maps[0])
    return replace(semantic, strength=np.mean([each.strength for each in maps], axis=0))


def _mean_strength(batches: Sequence["torch.Tensor"]) -> "torch.Tensor":
    import torch

    return torch.stack([batch[:, :1] for batch in batches]).mean(dim=0)
