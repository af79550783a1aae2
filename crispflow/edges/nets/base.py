"""What edge networks share."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone


class EdgeNetwork(nn.Module):
    """``(N, 3, H, W)`` RGB in [0, 1] to ``(N, 1 + K, H, W)`` float32 in [0, 1]: the strength, then any classes.

    ``tokens`` are DINOv2's, for the backbones that take them.

    Attributes:
        outputs: for each channel of `logits`, the target that it learns.
        has_regions: 1 + K more channels follow the classes' edges: the background's and each class's area.
    """

    backbone: Backbone
    outputs: tuple[str, ...]
    class_names: tuple[str, ...] = ()
    has_regions = False

    def logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        """``(N, len(outputs), H, W)`` float32."""
        raise NotImplementedError

    def presence(self, logits: torch.Tensor) -> torch.Tensor:
        """How likely an edge is near: the part of the map that can be averaged over scales."""
        return logits.sigmoid().mean(dim=1, keepdim=True)

    def sharpen(self, presence: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """The final map."""
        return presence

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        logits = self.logits(images, tokens)
        return self.sharpen(self.presence(logits), logits)


def enlarge(maps: torch.Tensor, stride: int, size: Sequence[int]) -> torch.Tensor:
    """A stage's maps at full ``size``, bilinearly. Encoders round sizes up, so the surplus is cut off."""
    if stride > 1:
        maps = functional.interpolate(maps.float(), scale_factor=stride, mode="bilinear")
    return maps[..., : size[0], : size[1]].float()
