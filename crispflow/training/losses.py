"""Targets from several annotators' lines, and CED's loss on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from crispflow.edges.nets.ced import CONFIDENCE_RADIUS, CRISP_OUTPUTS
from crispflow.ops.outlines import disc
from crispflow.types.errors import require_positive

IGNORED = -1.0
_DISC = disc(CONFIDENCE_RADIUS + 0.5)


def balanced_cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """HED's class-balanced loss (Xie and Tu 2015), as a mean over the pixels that are not `IGNORED`.

    Positives weigh the share of negatives, and negatives the share of positives. The shares are the
    batch's, not each image's as in the paper, so that a crop with no edge still gives a gradient.
    """
    positive, negative = labels == 1, labels == 0
    counted = (positive.sum() + negative.sum()).clamp_min(1)
    weight = (positive * negative.sum() + negative * positive.sum()) / counted
    return binary_cross_entropy_with_logits(logits, positive.float(), weight, reduction="sum") / counted


def distillation_targets(targets: np.ndarray, teacher: np.ndarray, share: float, complete: bool) -> np.ndarray:
    """Distillation targets: `EdgeLoss.targets` mixed with a teacher's ``(2, H, W)`` location and confidence.

    Where they are `IGNORED`, the teacher alone counts. Incomplete ground truth is also placed loosely, so it only
    raises the confidence.
    """
    if complete:
        mixed = np.where(targets[1:] == IGNORED, teacher, targets[1:] + share * (teacher - targets[1:]))
        return np.concatenate([targets[:1], mixed])
    raised = np.where(targets[2] > 0, np.sqrt(teacher[1]), teacher[1])
    return np.stack([np.full_like(raised, IGNORED), teacher[0], raised])


@dataclass(frozen=True)
class EdgeLoss:
    """The weighted sum of one cross-entropy for each of a network's outputs.

    Attributes:
        votes: annotators who must agree on a positive; fewer, but not none, leave the pixel ignored.
        balanced: weight of the class-balanced loss on those consensus labels.
        location: weight of the loss against the share of annotators whose line passes through the pixel.
        confidence: weight of the loss against the share of annotators with a line within 2 px.
        summed: add over a crop's pixels and do not average, as the papers' learning rates presume.
    """

    votes: int = 2
    balanced: float = 5.0
    location: float = 4.0
    confidence: float = 1.0
    summed: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "votes", "balanced", "location", "confidence")

    def targets(self, lines: np.ndarray, complete: bool = True) -> np.ndarray:
        """``(A, H, W)`` bool lines of A annotators to ``(3, H, W)`` float32: consensus, location, confidence.

        If the lines are not ``complete``, all but the positives are `IGNORED`.
        """
        votes, count = lines.sum(axis=0, dtype=np.float32), max(len(lines), 1)
        consensus = np.where(votes >= min(self.votes, count), 1.0, np.where(votes == 0, 0.0, IGNORED))
        nearby = sum((cv2.dilate(line.astype(np.uint8), _DISC) for line in lines), np.zeros_like(votes))
        targets = np.stack([consensus, votes / count, nearby / count]).astype(np.float32)
        if not complete:
            targets[targets == 0], targets[1] = IGNORED, IGNORED
        return targets

    def __call__(self, logits: torch.Tensor, targets: torch.Tensor, outputs: Sequence[str]) -> torch.Tensor:
        """The scalar loss of ``(N, C, H, W)`` logits, whose channels learn the named ``outputs``."""
        terms = []
        for name, own in zip(outputs, logits.unbind(1), strict=True):
            target = targets[:, CRISP_OUTPUTS.index(name)]
            if name == "balanced":
                term = balanced_cross_entropy(own, target)
            else:
                term = binary_cross_entropy_with_logits(own, target.clamp_min(0), (target != IGNORED).float())
            terms.append(getattr(self, name) * term)
        return torch.stack(terms).sum() * (logits[0, 0].numel() if self.summed else 1)
