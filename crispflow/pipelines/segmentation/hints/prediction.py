"""The protocol of the stage ``pick``: ``(candidates, strength, hints) -> a mask or a Prediction``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crispflow.pipelines.outputs import as_finite, as_mask
from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.types import InputError, Proposals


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


Picker = Callable[[Proposals, np.ndarray, Hints], np.ndarray | Prediction]
# From hints, and None or the ``(h, w)`` probability to start from.
Predictor = Callable[[Hints, np.ndarray | None], Prediction]


class PreparedPicker(ABC):
    """A stage ``pick`` that can do an image's work once for all hints. Any object with such a ``prepare`` can."""

    @abstractmethod
    def prepare(self, image: np.ndarray, strength: np.ndarray, candidates: Callable[[], Proposals]) -> Predictor:
        """From an image, its edges on the common scale, and a function that runs the stage ``propose``."""

    def __call__(self, candidates: Proposals, strength: np.ndarray, hints: Hints) -> Prediction:
        """The same answer in one step."""
        if hints.image is None:
            raise InputError("this picker looks at the image, so it needs hints with image=")
        return self.prepare(hints.image, strength, lambda: candidates)(hints, hints.start)


def as_prediction(output: Any, shape: tuple[int, ...]) -> Prediction:
    """A checked `Prediction` for an image of ``(h, w)``, from one or from a mask."""
    if isinstance(output, Prediction):
        return replace(output, probability=as_finite(output.probability, "a probability", shape))
    return Prediction(as_mask(output, shape).astype(np.float32))
