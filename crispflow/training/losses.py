"""Targets from several annotators' lines, and CED's loss on them."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from crispflow.edges.nets.ced import CONFIDENCE_RADIUS
from crispflow.types.errors import require_positive

IGNORED = -1.0

_OFFSETS = np.arange(-CONFIDENCE_RADIUS, CONFIDENCE_RADIUS + 1)
_DISC = (np.hypot(*np.meshgrid(_OFFSETS, _OFFSETS)) <= CONFIDENCE_RADIUS + 0.5).astype(np.uint8)


def balanced_cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """HED's class-balanced loss (Xie and Tu 2015), as a mean over the pixels that are not `IGNORED`.

    Positives weigh the share of negatives, and negatives the share of positives. The shares are the
    batch's, not each image's as in the paper, so that a crop with no edge still teaches.
    """
    positive, negative = labels == 1, labels == 0
    counted = (positive.sum() + negative.sum()).clamp_min(1)
    weight = (positive * negative.sum() + negative * positive.sum()) / counted
    return binary_cross_entropy_with_logits(logits, positive.float(), weight, reduction="sum") / counted


@dataclass(frozen=True)
class EdgeLoss:
    """The weighted sum of one cross-entropy for each of CED's outputs.

    Attributes:
        votes: annotators who must agree on a positive; fewer, but not none, leave the pixel ignored.
        balanced: weight of the class-balanced loss on those consensus labels.
        location: weight of the loss against the share of annotators whose line passes through the pixel.
        confidence: weight of the loss against the share of annotators with a line within 2 px.
    """

    votes: int = 2
    balanced: float = 5.0
    location: float = 4.0
    confidence: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "votes", "location", "confidence")

    def targets(self, lines: np.ndarray) -> np.ndarray:
        """``(A, H, W)`` bool lines of A annotators to ``(3, H, W)`` float32 targets, one an output."""
        votes = lines.sum(axis=0)
        consensus = np.where(votes >= min(self.votes, len(lines)), 1.0, np.where(votes == 0, 0.0, IGNORED))
        nearby = np.mean([cv2.dilate(line.astype(np.uint8), _DISC) for line in lines], axis=0)
        return np.stack([consensus, votes / len(lines), nearby]).astype(np.float32)

    def __call__(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """The scalar loss of ``(N, 3, H, W)`` logits against targets of that shape."""
        return (
            self.balanced * balanced_cross_entropy(logits[:, 0], targets[:, 0])
            + self.location * binary_cross_entropy_with_logits(logits[:, 1], targets[:, 1])
            + self.confidence * binary_cross_entropy_with_logits(logits[:, 2], targets[:, 2])
        )
