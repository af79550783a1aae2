"""CASENet and its baselines: Yu, Feng, Liu and Ramalingam, "Deep Category-Aware Semantic Edge Detection", CVPR 2017."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from crispflow.backbones.base import Backbone
from crispflow.edges.nets.base import EdgeNetwork, enlarge
from crispflow.types import InputError, choose

HEADS = ("casenet", "dsn", "basic", "softmax")
# The initial bias. Few pixels are an edge of any one class, and starting from that prior saves many steps.
EDGE_PRIOR_LOGIT = -4.0
_SHARED_SIDES = 3


class Activations(NamedTuple):
    """Logits, all ``(N, C, H, W)`` float32 but the last.

    Attributes:
        fused: the output: one channel per class, and with a softmax a first one for no edge.
        class_sides: K channels each, finest first. They have losses of their own.
        shared_sides: one channel each, seen by every class.
        regions: ``(N, 1 + K, h, w)`` of a segmentation head, if there is one, in cells of 8 px.
        classes: those that the other logits are of, from 0, if they are not all K.
    """

    fused: torch.Tensor
    class_sides: Sequence[torch.Tensor] = ()
    shared_sides: Sequence[torch.Tensor] = ()
    regions: torch.Tensor | None = None
    classes: list[int] | None = None


class GroupedFusion(nn.Module):
    """The paper's K-grouped 1x1 convolution: a class sees its own logits and the shared sides, and nothing else.

    The sides are not copied K times into a concatenation first, which gives the same sums.
    """

    def __init__(self, classes: int, start: Sequence[float]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(start).repeat(classes, 1))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(
        self, own: Sequence[torch.Tensor], shared: Sequence[torch.Tensor], classes: list[int] | slice = slice(None)
    ) -> torch.Tensor:
        weight, fused = self.weight[classes], self.bias[classes][:, None, None]
        if shared:
            with torch.autocast(fused.device.type, enabled=False):
                fused = fused + torch.einsum("ks,nshw->nkhw", weight[:, len(own) :], torch.cat([*shared], dim=1))
        for index, logits in enumerate(own):
            fused = fused.addcmul(weight[:, index, None, None], logits)
        return fused


class SemanticNetwork(EdgeNetwork):
    """Edges by category. The strength is that of the strongest class."""

    is_softmax = False

    def __init__(self, backbone: Backbone, classes: Sequence[str]) -> None:
        super().__init__()
        if not classes or len(set(classes)) != len(classes):
            raise InputError(f"expected one or more distinct class names, got {list(classes)}")
        self.backbone, self.class_names, self.outputs = backbone, tuple(classes), tuple(classes)

    def activations(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> Activations:
        """The fused logits and the side outputs."""
        raise NotImplementedError

    def logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        fused, _, _, regions, _ = self.activations(images, tokens)
        return fused if regions is None else torch.cat([fused, enlarge(regions, 8, images.shape[2:])], dim=1)

    def class_edges(self, fused: torch.Tensor) -> torch.Tensor:
        """``(N, K, H, W)`` in [0, 1]."""
        return fused.softmax(dim=1)[:, 1:] if self.is_softmax else fused.sigmoid()

    def presence(self, logits: torch.Tensor) -> torch.Tensor:
        count = len(self.class_names) + self.is_softmax
        edges = self.class_edges(logits[:, :count])
        regions = [logits[:, count:].softmax(dim=1)] if self.has_regions else []
        return torch.cat([edges.amax(dim=1, keepdim=True), edges, *regions], dim=1)


class CASENet(SemanticNetwork):
    """The paper's four heads on any backbone.

    Departure: the class logit enters the fusion with a weight of 1, not 0.25, which suits short runs.

    Args:
        head: ``casenet`` classifies the top stage and fuses it with one-channel features of the first three;
            ``dsn`` classifies every stage and fuses those; ``basic`` classifies the top alone; ``softmax`` is
            ``basic`` with one label a pixel.
    """

    def __init__(self, backbone: Backbone, classes: Sequence[str], head: str = "casenet") -> None:
        super().__init__(backbone, classes)
        choose(dict.fromkeys(HEADS), head, "head")
        self.is_softmax, count = head == "softmax", len(classes)
        classified = backbone.channels if head == "dsn" else backbone.channels[-1:]
        shared = backbone.channels[:-1][:_SHARED_SIDES] if head == "casenet" else ()
        self.classifiers = nn.ModuleList(nn.Conv2d(channels, count + self.is_softmax, 1) for channels in classified)
        self.sides = nn.ModuleList(nn.Conv2d(channels, 1, 1) for channels in shared)
        for layer in (*self.classifiers, *self.sides):
            nn.init.normal_(layer.get_parameter("weight"), std=0.01)
        for layer in self.classifiers:
            nn.init.constant_(layer.get_parameter("bias")[self.is_softmax :], EDGE_PRIOR_LOGIT)
        start = [1 / len(classified)] * len(classified) + [0.25] * len(shared)
        self.fuse = GroupedFusion(count, start) if len(start) > 1 else None

    def activations(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> Activations:
        stages, strides, size = self.backbone(images, tokens), self.backbone.strides, images.shape[2:]
        top = len(stages) - len(self.classifiers)
        own = [enlarge(layer(stages[index]), strides[index], size) for index, layer in enumerate(self.classifiers, top)]
        shared = [enlarge(layer(stages[index]), strides[index], size) for index, layer in enumerate(self.sides)]
        return Activations(own[0]) if self.fuse is None else Activations(self.fuse(own, shared), own, shared)
