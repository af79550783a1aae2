"""The branch of a CED behind ``detail``, which gives sparser or denser edges."""

from collections.abc import Sequence

import torch
from torch import nn

from crispflow.backbones.base import ImageNetScaling, conv_norm_relu
from crispflow.edges.nets.refinement import Refinement, SubPixel

# The branch starts at stride 8: a fine edge needs little context, and the CED's own path brings the rest.
STRIDES = (8, 4, 2, 1)
_STEM_CHANNELS = 16


class DetailBranch(nn.Module):
    """A second backward path over a CED's features, to ``(N, 2, H, W)`` logits.

    The first is the confidence of the sparsest annotator's edges, and the second that of any real edge.

    Args:
        channels: of the CED's features at each of `STRIDES`; 0 at stride 1 if it has none there.
        widths: channels of this path at each of them.
    """

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        coarsest, *skips = *channels[:-1], channels[-1] + _STEM_CHANNELS
        self.stem = nn.Sequential(ImageNetScaling(), conv_norm_relu(3, _STEM_CHANNELS, 3))
        self.top = conv_norm_relu(coarsest, widths[0], 1)
        self.path = nn.ModuleList(map(Refinement, skips, widths, widths[1:], [SubPixel] * len(skips)))
        self.head = nn.Conv2d(widths[-1], 2, 3, padding=1)
        nn.init.constant_(self.head.get_parameter("bias"), -2.5)

    def forward(self, images: torch.Tensor, features: dict[int, list[torch.Tensor]]) -> torch.Tensor:
        """``features`` are the CED's by stride, which this uses up."""
        features.setdefault(1, []).append(self.stem(images))
        above = self.top(torch.cat(features.pop(STRIDES[0]), dim=1))
        for refinement, stride in zip(self.path, STRIDES[1:], strict=True):
            above = refinement(torch.cat(features.pop(stride), dim=1), above)
        return self.head(above).float()
