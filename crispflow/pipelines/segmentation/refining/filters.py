"""The protocol of the stage ``refine``: ``(image, strength) -> a filter`` of class scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from crispflow.pipelines.outputs import as_finite
from crispflow.pipelines.runner import converted
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.score_patches import ClassScores, Patch, resize_scores
from crispflow.types import InputError

# From ``(k, H, W)`` float32 scores of some of the classes to such, up to a factor that all classes share.
Filter = Callable[[np.ndarray], np.ndarray]
Refiner = Callable[[np.ndarray, np.ndarray], Filter]
# A filter gets so many classes at a time, which bounds memory whatever their number.
_CLASSES_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Refinement:
    """Refined ``scores``, and the function that makes labels of them, once ``reach`` has confined them."""

    scores: ClassScores
    to_labels: Callable[[ClassScores], np.ndarray] = ClassScores.labels


def filtered(smooth: Any, coarse: Coarse, shape: tuple[int, ...]) -> Refinement:
    """A coarse result through the filter that a stage returned for an image of ``shape``.

    A filter that needs all classes at once, at their own resolution, has the method ``refined(coarse)``.
    """
    if not callable(smooth):
        raise InputError(f"the stage 'refine': expected a filter of class scores, got {type(smooth).__name__}")
    if hasattr(smooth, "refined"):
        return smooth.refined(coarse)
    present, patches = coarse.present.tolist(), list[Patch]()
    for start in range(0, len(present), _CLASSES_AT_ONCE):
        planes = np.stack([resize_scores(coarse.plane(k), shape) for k in present[start : start + _CLASSES_AT_ONCE]])
        to_scores = partial(as_finite, what="filtered scores", shape=planes.shape)
        patches += map(Patch.of, converted("refine", to_scores, smooth(planes)))
    return Refinement(ClassScores(coarse.classes, dict(zip(present, patches, strict=True)), shape))
