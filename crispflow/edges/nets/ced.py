"""CED: Wang, Zhao and Huang, "Deep Crisp Boundaries", CVPR 2017."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, conv_norm_relu
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.nets.detail import STRIDES, DetailBranch
from crispflow.edges.nets.refinement import UPSAMPLERS, Refinement, require_doubling
from crispflow.types import InputError, choose

CRISP_OUTPUTS = ("balanced", "location", "confidence")
# Annotators' lines within this many pixels of each other count as the same edge.
CONFIDENCE_RADIUS = 2
# Chosen on BSDS val: more of the first, or less of the second, raises the score with no NMS and slowly lowers the one
# with it.
_SHARPNESS, _CONFIDENCE_POWER = 1.25, 0.6
# The value of ``detail`` that gives the annotators' mean. 0 is the outlines of objects, and 1 is every edge.
DEFAULT_DETAIL = 0.5


class CED(EdgeNetwork):
    """An encoder and a backward refinement path that returns to full size by sub-pixel convolutions.

    Departures from the paper: skips are reduced by 1x1 convolutions, the path has batch norm, and two
    outputs join the class-balanced one. Confidence says whether an edge is near, and location where.

    Args:
        backbone: an encoder whose stride starts at 1 or 2 and doubles at every stage.
        widths: channels of the backward path at each of its stages, coarsest first.
        upsampling: ``sub-pixel`` or ``deconvolution``.
        crisp: if false, the class-balanced output is the only one, as in the paper.
        mixed: the class-balanced output joins the confidence, which gives a cleaner map where no NMS follows.
        detail_widths: those of a `DetailBranch`, if there is to be one.

    Attributes:
        detail: None, or from 0 to 1: runs that branch, whose two logits then follow the others.
    """

    detail: float | None = None

    def __init__(
        self,
        backbone: Backbone,
        widths: Sequence[int] = (),
        upsampling: str = "sub-pixel",
        crisp: bool = True,
        mixed: bool = False,
        detail_widths: Sequence[int] = (),
    ) -> None:
        super().__init__()
        widths = widths or (96, 64, 48, 32, 16, 16)[-len(backbone.channels) :]
        if len(widths) != len(backbone.channels) or min(widths) < 1:
            raise InputError(f"expected {len(backbone.channels)} positive widths, got {list(widths)}")
        require_doubling(backbone, stages=len(widths), first=min(backbone.strides[0], 2))
        upsampler = choose(UPSAMPLERS, upsampling, "upsampling")
        self.backbone, self.crisp, self.mixed = backbone, crisp, mixed
        self.outputs = CRISP_OUTPUTS if crisp else CRISP_OUTPUTS[:1]
        coarsest, *skips = reversed(backbone.channels)
        self.top = conv_norm_relu(coarsest, widths[0], 1)
        self.path = nn.ModuleList(map(Refinement, skips, widths, widths[1:], [upsampler] * len(skips)))
        sizes = widths[-1], len(self.outputs)
        self.head = nn.Conv2d(*sizes, 3, padding=1) if backbone.strides[0] == 1 else upsampler(*sizes)
        for name, parameter in self.head.named_parameters():
            if crisp and name.endswith("bias"):
                nn.init.constant_(parameter, -3.0)
        self.detail_branch = None
        if detail_widths:
            if not crisp or len(detail_widths) != len(STRIDES) or min(detail_widths) < 1:
                raise InputError(f"expected a crisp CED and {len(STRIDES)} positive widths, got {list(detail_widths)}")
            joined = zip(backbone.strides, backbone.channels, reversed(widths), strict=True)
            channels = {stride: skip + width for stride, skip, width in joined}
            self.detail_branch = DetailBranch([channels.get(stride, 0) for stride in STRIDES], detail_widths)

    def logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        if self.detail is None or self.detail_branch is None:
            return self.decode(self.backbone(images, tokens), images.shape[2:])
        features: dict[int, list[torch.Tensor]] = {}
        logits = self.decode(self.backbone(images, tokens), images.shape[2:], features)
        return torch.cat([logits, self.detail_branch(images, features)], dim=1)

    def decode(
        self, stages: list[torch.Tensor], size: Sequence[int], kept: dict[int, list[torch.Tensor]] | None = None
    ) -> torch.Tensor:
        """The backward path. It empties ``stages``, so that each is freed once it has been used.

        ``kept``, if given, receives the encoder's and the path's features by stride.
        """
        features = self.top(stages.pop())
        for refinement, stride in zip(self.path, self.backbone.strides[-2::-1], strict=True):
            skip = stages.pop()
            features = refinement(skip, features)
            if kept is not None:
                kept[stride] = [skip, features]
        return self.head(features)[..., : size[0], : size[1]].contiguous().float()

    def presence(self, logits: torch.Tensor) -> torch.Tensor:
        if not self.crisp:
            return logits.sigmoid()
        confidence = logits[:, 2:3].sigmoid()
        if self.detail is None or self.detail >= DEFAULT_DETAIL:
            return confidence
        outlines = torch.minimum(confidence, logits[:, 3:4].sigmoid())
        return outlines.lerp(confidence, self.detail / DEFAULT_DETAIL)

    def sharpen(self, presence: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if not self.crisp:
            return presence
        if self.mixed:
            presence = presence**_CONFIDENCE_POWER * logits[:, :1].sigmoid().sqrt()
        location = logits[:, 1:2].sigmoid()
        # A wider window than 3x3 would also suppress the second of two close lines.
        default = presence * (location / _local_maximum(location).clamp_min(1e-12)) ** _SHARPNESS
        if self.detail is None or self.detail <= DEFAULT_DETAIL:
            return default
        # Squaring keeps the outlines that no step marks, and fades the haze between close lines.
        finest = torch.maximum(default**2, logits[:, 4:5].sigmoid())
        return default.lerp(finest, (self.detail - DEFAULT_DETAIL) / (1 - DEFAULT_DETAIL))


def _local_maximum(maps: torch.Tensor) -> torch.Tensor:
    """The maximum of each 3x3 window."""
    # Shifted maxima vectorise along rows; max_pool2d on one channel does not, and is several times slower.
    height, width = maps.shape[2:]
    padded = functional.pad(maps, [1] * 4)
    rows = reduce(torch.maximum, (padded[:, :, i : i + height] for i in range(3)))
    return reduce(torch.maximum, (rows[..., i : i + width] for i in range(3)))
