"""CASENet's reweighted multi-label loss, and those of its baselines."""

from dataclasses import dataclass

import torch
from torch.nn import functional

from crispflow.edges.nets.casenet import Activations
from crispflow.types import InputError
from crispflow.types.labels import VOID


@dataclass(frozen=True)
class SemanticLoss:
    """A cross-entropy for each class at each pixel that is not void, added over the classes.

    Attributes:
        balanced: the paper's weights: for positives, the share of a crop's pixels that are no class's edge,
            and for negatives the rest. Otherwise positives weigh ``positive`` and negatives 1.
        sides: the weight of each side classifier's own loss; 0 is the paper's variant without the side-5 loss.
        regions: the weight of the segmentation head's loss, if there is such a head.
        background: the background's weight in that loss.
        summed: add over a crop's pixels and do not average, as the paper's learning rates presume.
    """

    balanced: bool = False
    positive: float = 4.0
    sides: float = 1.0
    regions: float = 1.0
    background: float = 0.3
    summed: bool = False

    def __post_init__(self) -> None:
        if min(self.positive, self.background) <= 0 or min(self.sides, self.regions) < 0:
            raise InputError("positive and background must be above 0, and sides and regions 0 or more")

    def __call__(self, outputs: Activations, targets: torch.Tensor) -> torch.Tensor:
        """The scalar loss, given ``(N, K + 1, H, W)`` from `Labelling.targets`."""
        edges, labels = targets[:, :-1].bool(), targets[:, -1:].long()
        known, is_edge = (labels != VOID).float(), edges.any(dim=1, keepdim=True)
        on, off = self.positive * known, known
        edges = edges if outputs.classes is None else edges[:, outputs.classes]
        if self.balanced:
            share = (known * is_edge).sum((2, 3), keepdim=True) / known.sum((2, 3), keepdim=True).clamp_min(1)
            on, off = (1 - share) * known, share * known
        if outputs.fused.shape[1] > edges.shape[1]:
            losses = functional.cross_entropy(outputs.fused, softmax_labels(edges, labels), reduction="none")
            total = (losses * torch.where(is_edge, on, off)[:, 0]).sum()
        else:
            truth, weights = edges.float(), torch.where(edges, on, off)
            fused, *sides = (
                functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
                for logits in (outputs.fused, *(outputs.class_sides if self.sides else ()))
            )
            total = fused + self.sides * sum(sides)
        total = total / (len(targets) if self.summed else labels.numel())
        return total if outputs.regions is None else total + self.regions * self._regions(outputs.regions, labels)

    def _regions(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        cells = functional.interpolate(labels.float(), logits.shape[2:], mode="nearest-exact")[:, 0].long()
        weights = logits.new_tensor([self.background] + [1] * (logits.shape[1] - 1))
        return functional.cross_entropy(logits, cells, weights, ignore_index=VOID, reduction="none").mean()


def softmax_labels(edges: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Single labels ``(N, H, W)`` for a softmax: 0 off the edges; where classes meet, the one the pixel lies in."""
    numbers = torch.arange(1, edges.shape[1] + 1, device=edges.device)[:, None, None]
    votes, first = (edges.byte() + (edges & (labels == numbers))).max(dim=1)
    return (first + 1) * (votes > 0)
