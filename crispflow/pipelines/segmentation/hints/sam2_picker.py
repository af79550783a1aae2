"""One object's mask from SAM 2.1, with its outline placed by the edges."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from scipy.special import expit

from crispflow.pipelines.segmentation.hints.hints import BACKGROUND, OBJECT, Hints
from crispflow.pipelines.segmentation.hints.prediction import Prediction, Predictor, PreparedPicker
from crispflow.pipelines.segmentation.refining.learned_refiner import LearnedRefiner
from crispflow.pipelines.segmentation.refining.specks import without_specks
from crispflow.pipelines.segmentation.score_patches import resize_scores
from crispflow.types import Proposals
from crispflow.types.stages import OnDevice, placed

if TYPE_CHECKING:
    from crispflow.backbones.sam2 import Sam2

# SAM 2 takes points, so a scribble is thinned to so many.
_MOST_POINTS = 12
_START_LOGIT = 10.0
# In pixels. SAM 2 sees the image enlarged, and outlines a smaller object better than edges at its own size do.
_LEAST_REFINED_AREA = 32**2


@dataclass(frozen=True)
class Sam2Picker(PreparedPicker, OnDevice):
    """``facebook/sam2.1-hiera-tiny`` (Ravi et al. 2024; Apache-2.0). It needs the hub extra.

    Attributes:
        refine: sharpens its 256x256 masks; with None their logits are only enlarged, as SAM 2 itself does.
        device: where it runs, and in which ``precision``.
    """

    refine: LearnedRefiner | None = LearnedRefiner()
    device: str = "auto"
    precision: str = "auto"

    cacheable = thread_safe = True

    @property
    def model(self) -> "Sam2":
        """The network, which is fetched on first use."""
        from crispflow.backbones.devices import place
        from crispflow.backbones.sam2 import Sam2

        return Sam2(place(self.device, self.precision))

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        from crispflow.backbones.sam2 import SAM2

        return [SAM2.card]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        model = self.model
        placement = {"device": model.placement.device.type, "precision": model.placement.precision}
        return {"checksum": model.checksum, "refine": self.refine and self.refine.identity, **placement}

    def prepare(self, image: np.ndarray, strength: np.ndarray, candidates: Callable[[], Proposals]) -> Predictor:
        """Encode the image, and return a function of hints."""
        return partial(self.predict, image, strength, self.model.encode(image))

    def predict(
        self,
        image: np.ndarray,
        strength: np.ndarray,
        features: tuple[np.ndarray, ...],
        hints: Hints,
        start: np.ndarray | None,
    ) -> Prediction:
        """The object, given the image's encoded ``features``."""
        from crispflow.backbones.sam2 import MASK_SIDE

        size = np.array(strength.shape[::-1])
        on, off = (hints.points(kind, _MOST_POINTS) for kind in (OBJECT, BACKGROUND))
        points, is_object = np.vstack([on, off]) / size, np.arange(len(on) + len(off)) < len(on)
        box = None if hints.box is None else np.divide(hints.box, np.tile(size, 2))
        earlier = None if start is None else _START_LOGIT * (2 * resize_scores(start, (MASK_SIDE,) * 2) - 1)
        best, *others = self.model.decode(features, points, is_object, box, earlier)[0]
        probability = expit(cv2.resize(best, size))
        if self.refine is not None and (probability > 0.5).sum() >= _LEAST_REFINED_AREA:
            probability = _refined(placed(self.refine, self.device, self.precision), image, strength, best)
        return Prediction(probability, tuple(cv2.resize(other, size) > 0 for other in others))


def _refined(refine: LearnedRefiner, image: np.ndarray, strength: np.ndarray, logits: np.ndarray) -> np.ndarray:
    probability = refine(image, strength)(expit(logits)[None])[0]
    mask, margins = (probability > 0.5).view(np.uint8), np.abs(2 * probability - 1)
    cleaned = without_specks(mask, margins, strength, logits > 0, expit(np.abs(logits)))
    return np.where(cleaned == mask, probability, 1 - probability) if cleaned.any() else probability
