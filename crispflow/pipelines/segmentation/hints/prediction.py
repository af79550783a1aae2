"""What a stage answers when it is asked for one object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.types import Proposals


@dataclass(frozen=True, eq=False)
class Prediction:
    """One object in an image of ``(h, w)``.

    Attributes:
        probability: ``(h, w)`` float32. The object is where it is above a half.
        alternatives: further ``(h, w)`` bool masks that an ambiguous click may mean, the likeliest first.
        superpixels: ``(h, w)`` labels, if the object is a union of these. It then reaches full size faster.
    """

    probability: np.ndarray
    alternatives: tuple[np.ndarray, ...] = ()
    superpixels: np.ndarray | None = None


# From hints, and None or the ``(h, w)`` probability to start from.
Predictor = Callable[[Hints, np.ndarray | None], Prediction]


@runtime_checkable
class PreparedPicker(Protocol):
    """A stage ``pick`` that does an image's work once."""

    def prepare(self, image: np.ndarray, strength: np.ndarray, candidates: Callable[[], Proposals]) -> Predictor:
        """From an image, its edges on the common scale, and a function that runs the stage ``propose``."""
