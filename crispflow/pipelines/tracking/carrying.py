"""Carrying labels from frame to frame by the flow."""

import cv2
import numpy as np

from crispflow.ops.warping import warp
from crispflow.pipelines.tracking.motion import Motion

# Each divides the firmness by e in a frame: a forward-backward error, and the range of the flow in a square, in px.
_ROUND_TRIP, _SPREAD, _SQUARE = 0.5, 1.0, np.ones((7, 7), np.uint8)
# Noise alone must not wear the firmness down, so a step that keeps over two thirds of it keeps all.
_SLACK = 1.5


class Carrier:
    """Where each pixel comes from, since the user last gave labels.

    Attributes:
        firmness: ``(h, w)`` float32 in [0, 1]. It is 1 where the flow has been smooth and consistent ever since, so
            that nothing can have been covered or uncovered. Once lost it stays lost, so no mistake is held firm.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.firmness = np.ones(shape[:2], np.float32)
        self._pixels = np.dstack([*np.indices(shape[:2], np.float32)[::-1]])
        # Each pixel has the label of a place this far from its centre.
        self._offsets = np.zeros_like(self._pixels)

    def step(self, motion: Motion, trust: np.ndarray) -> np.ndarray:
        """The backward flow in whole pixels. Its remainders are kept, or slow motion would never move a label."""
        backward = motion.backward
        round_trip = cv2.magnitude(*cv2.split(backward + warp(motion.forward, backward)))
        spread = cv2.magnitude(*cv2.split(cv2.morphologyEx(backward, cv2.MORPH_GRADIENT, _SQUARE)))
        kept = _SLACK * trust * np.exp(-np.square(round_trip / _ROUND_TRIP) - np.square(spread / _SPREAD))
        self.firmness = warp(self.firmness, backward) * np.minimum(kept, 1)

        wanted = self._pixels + backward
        sources = np.rint(wanted - self._offsets_at(wanted))
        # Elsewhere the edges place each outline anew, which makes up for the remainder.
        self._offsets = (sources + self._offsets_at(sources) - wanted).clip(-1, 1) * (self.firmness[..., None] > 0.5)
        return sources - self._pixels

    def _offsets_at(self, places: np.ndarray) -> np.ndarray:
        return cv2.remap(self._offsets, places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
