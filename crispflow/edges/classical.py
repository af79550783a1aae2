"""Detectors with nothing learned, as baselines."""

from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np

from crispflow.edges.detector import Detector
from crispflow.ops.filters import blur


@dataclass(frozen=True)
class _Classical(Detector):
    @property
    def identity(self) -> dict[str, Any]:
        return {"name": type(self).__name__, **asdict(self)}


@dataclass(frozen=True)
class Sobel(_Classical):
    """Gradient magnitude of the luminance, blurred by ``sigma`` px, over its maximum in the image."""

    sigma: float = 1.0

    cacheable = thread_safe = True

    def _strength(self, image: np.ndarray) -> np.ndarray:
        return np.hypot(*_unit_gradient(image, self.sigma))


@dataclass(frozen=True)
class Canny(_Classical):
    """Canny's binary lines (1986). ``low`` and ``high`` are shares of the image's strongest gradient."""

    sigma: float = 2.0
    low: float = 0.1
    high: float = 0.25

    cacheable = thread_safe = True

    def _strength(self, image: np.ndarray) -> np.ndarray:
        full_scale = 2**14
        dx, dy = (np.rint(part * full_scale).astype(np.int16) for part in _unit_gradient(image, self.sigma))
        return cv2.Canny(dx, dy, self.low * full_scale, self.high * full_scale, L2gradient=True)


@dataclass(frozen=True)
class NoEdges(_Classical):
    """Zero everywhere: the control that shows what edges are worth."""

    cacheable = thread_safe = True

    def _strength(self, image: np.ndarray) -> np.ndarray:
        return np.zeros(image.shape[:2], np.float32)


def _unit_gradient(image: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Sobel's ``dx`` and ``dy`` at each pixel's lower-right corner, scaled to a largest magnitude of 1."""
    grey = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
    grey = blur(grey, sigma)
    corners = cv2.blur(grey, (2, 2), anchor=(0, 0), borderType=cv2.BORDER_REPLICATE)
    dx, dy = (cv2.Sobel(corners, -1, x, 1 - x, borderType=cv2.BORDER_REPLICATE) for x in (1, 0))
    largest = float(np.hypot(dx, dy).max())
    # Rounding noise in a flat image must not be stretched into edges.
    scale = 1 / largest if largest > 0.01 else 0.0
    return dx * scale, dy * scale
