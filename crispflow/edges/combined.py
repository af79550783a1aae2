"""Several detectors as one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crispflow.edges.detector import Detector
from crispflow.types import EdgeMap, IntensityRange, as_image


@dataclass(frozen=True)
class Combined(Detector):
    """The mean of its parts' strengths, with the classes of the first part that has any."""

    parts: tuple[Detector, ...]

    @property
    def identity(self) -> dict[str, Any]:
        parts = [part.identity for part in self.parts]
        return {"name": "+".join(part["name"] for part in parts), "parts": parts}

    def __call__(self, image: Any, *, intensity_range: IntensityRange = None) -> EdgeMap:
        image = as_image(image, intensity_range=intensity_range)
        maps = [part(image) for part in self.parts]
        semantic = next((each for each in maps if each.classes is not None), maps[0])
        return replace(semantic, strength=np.mean([each.strength for each in maps], axis=0))
