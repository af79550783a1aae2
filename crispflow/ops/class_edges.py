"""Training labels for edges by category."""

from typing import Any

import numpy as np

from crispflow.ops.outlines import label_bands
from crispflow.types import Annotation, InputError
from crispflow.types.labels import VOID, number_labels


def class_edges(truth: Any, count: int, *, radius: float = 2, instances: bool = True) -> np.ndarray:
    """``(count, H, W)`` bool: for each class, the pixels within ``radius`` px of its outline, on both sides.

    Pairs that touch void (255), and the frame, give no edge.

    Args:
        truth: an `Annotation`, or ``(H, W)`` classes: 1 to ``count``, 0 for anything else.
        instances: boundaries between two instances of one class are edges too, if the ground truth has instances.
    """
    annotation = truth if isinstance(truth, Annotation) else Annotation(truth)
    present = require_classes(annotation.classes, count)
    void, parts = annotation.classes == VOID, np.ones(annotation.classes.shape, np.int32)
    if instances and annotation.instances is not None:
        parts += number_labels(annotation.instances)[1]
    edges = np.zeros((count, *void.shape), bool)
    for label in present:
        edges[label - 1] = label_bands(parts * (annotation.classes == label), radius, void)
    return edges


def require_classes(classes: np.ndarray, count: int) -> list[int]:
    """The labels from 1 to ``count`` that an image holds. Any but those, 0 and void is an error."""
    present = [label for label in number_labels(classes)[0].tolist() if label not in (0, VOID)]
    if invalid := [label for label in present if not 1 <= label <= count]:
        raise InputError(f"expected the labels 0 to {count} and {VOID} for void, got {invalid[:5]}")
    return present
