"""CASENet's fusion on frozen DINOv2 tokens, with a frozen CED among its side outputs."""

from collections.abc import Collection, Sequence
from typing import Self

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, conv_norm_relu
from crispflow.backbones.catalogue import BACKBONES
from crispflow.backbones.dinov2 import LAYER_CHANNELS, LAYERS, TOKEN_CHANNELS
from crispflow.backbones.guided import token_reduction
from crispflow.edges.nets.base import enlarge
from crispflow.edges.nets.casenet import EDGE_PRIOR_LOGIT, Activations, GroupedFusion, SemanticNetwork
from crispflow.edges.nets.ced import CED
from crispflow.edges.nets.refinement import Refinement, SubPixel
from crispflow.ops.resizing import require_max_size
from crispflow.types import InputError

_TINY_WIDTHS = (40, 32, 24, 16, 12)
_WIDTH, _CLASS_WIDTH = 64, 16
# The logit of what cannot be. Minus infinity would become NaN when it is enlarged.
_IMPOSSIBLE = -200.0
# Each class takes two planes at full size. So beyond this many in an image, a class must somewhere be likely.
_MOST_CLASSES, _LIKELY = 14, 0.25
# Chosen by cross-validation on VOC2007 train, where these means add 2.5 points of Jaccard.
_TEMPERATURES = (0.05, 0.12)


class RegionHead(nn.Module):
    """Tokens to ``(N, 1 + K, h, w)`` logits. It is linear, since a few examples a class support no more.

    It sees a token's last ``layers``, and attention-weighted means of similar tokens, which give it the context of
    its object.
    """

    def __init__(self, classes: int, layers: int = 2) -> None:
        super().__init__()
        self.layers, self.drop = layers, nn.Dropout2d(0.3)
        self.classify = nn.Conv2d((layers + len(_TEMPERATURES)) * LAYER_CHANNELS, 1 + classes, 1)
        nn.init.zeros_(self.classify.weight)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.classify(self.drop(self.with_context(tokens))).float()

    def with_context(self, tokens: torch.Tensor) -> torch.Tensor:
        """``(N, C, h, w)``: what the linear layer sees."""
        last = tokens[:, -LAYER_CHANNELS:]
        keys = functional.avg_pool2d(last, 3, padding=1, ceil_mode=True, count_include_pad=False).flatten(2)
        similarity = functional.normalize(keys).mT @ functional.normalize(last.flatten(2))
        means = [(keys @ (similarity / each).softmax(dim=1)).view(last.shape) for each in _TEMPERATURES]
        return torch.cat([tokens[:, -self.layers * LAYER_CHANNELS :], *means], dim=1)


class ClassOutlines(nn.Module):
    """From each class's mask and class-agnostic features to its edge logits, at twice their resolution.

    All classes share the weights, so a rare one draws its outline as well as a common one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.from_area = nn.Conv2d(1, _CLASS_WIDTH, 3, padding=1, padding_mode="replicate")
        self.from_features = nn.Conv2d(_WIDTH, _CLASS_WIDTH, 3, padding=1)
        self.mix = nn.Conv2d(_CLASS_WIDTH, _CLASS_WIDTH, 3, padding=1)
        self.head = SubPixel(_CLASS_WIDTH, 1)

    def forward(self, areas: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        own = self.from_area(4 * areas.flatten(0, 1)[:, None])
        joined = (own + self.from_features(features).repeat_interleave(areas.shape[1], dim=0)).relu()
        logits = self.head(joined + self.mix(joined).relu())
        # The log of the class's probability nearby is a prior, which suppresses edges where the class is unlikely.
        near = functional.max_pool2d(areas, 3, 1, 1).clamp_min(1e-4).log()
        class_logits = logits[:, 0].unflatten(0, areas.shape[:2])
        return class_logits + functional.interpolate(near, scale_factor=2) + EDGE_PRIOR_LOGIT / 2


class GuidedCASENet(SemanticNetwork):
    """A CASENet that learns from a few hundred photographs.

    Departures from the paper: the class logits are drawn around the areas of a segmentation head, and the
    shared sides are a frozen ``ced-tiny``'s location and confidence, and a learned outline of any object.

    Args:
        background: whether a pixel may be of no class.
        token_stride: the pixels that a token covers. The time falls faster than its square.
        max_size: as in `EdgeNetwork`.
        least_area: a class that is nowhere this likely is absent, and has neither area nor edges. So are the least
            likely of very many.
        region_layers: how many of DINOv2's four layers the areas come from. The early ones place thin things
            better, but need many examples a class.
    """

    has_regions = True

    def __init__(
        self,
        backbone: Backbone,
        classes: Sequence[str],
        background: bool = True,
        token_stride: int = 8,
        max_size: int | None = None,
        least_area: float = 0.0,
        region_layers: int = 2,
    ) -> None:
        super().__init__(backbone, classes)
        if not (4 <= token_stride <= 32 and 0 <= least_area < 1):
            raise InputError("expected a token_stride from 4 to 32, and a least_area from 0 to below 1")
        if not 1 <= region_layers <= len(LAYERS):
            raise InputError(f"expected region_layers from 1 to {len(LAYERS)}, got {region_layers}")
        self.has_background, self.least_area, backbone.token_stride = background, least_area, token_stride
        self.max_size = None if max_size is None else require_max_size(max_size)
        if backbone.channels != (TOKEN_CHANNELS,):
            raise InputError("a network of the kind 'guided-casenet' needs the backbone 'dinov2'")
        self.lines = CED(BACKBONES["tiny"](), _TINY_WIDTHS).requires_grad_(False)
        self.regions, self.outlines = RegionHead(len(classes), region_layers), ClassOutlines()
        self.reduce, self.mix = token_reduction(_WIDTH), conv_norm_relu(_WIDTH, _WIDTH, 3)
        half, quarter = self.lines.backbone.channels[:2]
        self.path = nn.ModuleList([Refinement(quarter, _WIDTH, 24, SubPixel), Refinement(half, 24, 12, SubPixel)])
        self.side = SubPixel(12, 1)
        self.fuse = GroupedFusion(len(classes), (1, 1, 0.1, 0.1))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.lines.eval()
        return self

    def activations(
        self, images: torch.Tensor, tokens: torch.Tensor | None = None, needed: Collection[int] | None = None
    ) -> Activations:
        """With ``needed``, the edges are only of those classes, counted from 0, and of the present ones."""
        size, (grid,), stages = images.shape[2:], self.backbone(images, tokens), self.lines.backbone(images)
        regions, features = self.regions(grid), self.mix(self.reduce(grid))
        if not self.has_background:
            regions = torch.cat([torch.full_like(regions[:, :1], _IMPOSSIBLE), regions[:, 1:]], dim=1)
        is_present = self._present(regions.softmax(dim=1).amax(dim=(2, 3), keepdim=True))
        is_pruned = self.least_area > 0 and not self.training
        if is_pruned:
            regions = torch.cat([regions[:, :1], torch.where(is_present, regions, _IMPOSSIBLE)[:, 1:]], dim=1)
        # A convolution takes no empty batch, so one class is always there.
        classes = (
            None if needed is None else sorted({*needed, *is_present[:, 1:].any(dim=0).nonzero()[:, 0].tolist()}) or [0]
        )
        chosen: list[int] | slice = slice(None) if classes is None else classes
        own = enlarge(self.outlines(regions.softmax(dim=1)[:, 1:][:, chosen], features), 4, size)
        for refinement, skip in zip(self.path, stages[1::-1], strict=True):
            features = refinement(skip, features)
        crisp = self.lines.decode(stages, size)[:, 1:] - EDGE_PRIOR_LOGIT
        shared = [enlarge(self.side(features), 1, size), *crisp.split(1, dim=1)]
        fused = self.fuse([own], shared, chosen)
        fused = torch.where(is_present[:, 1:][:, chosen], fused, _IMPOSSIBLE) if is_pruned else fused
        return Activations(fused, [own], shared, regions, classes)

    def _present(self, peaks: torch.Tensor) -> torch.Tensor:
        """From each class's highest probability, ``(N, 1 + K, 1, 1)``, whether it has an area and edges."""
        if not self.least_area:
            return peaks >= 0
        ranks = peaks.argsort(dim=1, descending=True).argsort(dim=1)
        return (peaks >= self.least_area) & ((ranks <= _MOST_CLASSES) | (peaks >= _LIKELY))
