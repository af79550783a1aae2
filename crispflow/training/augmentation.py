"""Random crops of a photograph and its annotators' segmentations."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.outlines import label_boundaries
from crispflow.types.errors import require_positive

# Labels are warped with a margin, so that thinning never sees the crop's own frame.
_MARGIN = 4


@dataclass(frozen=True)
class Augmentation:
    """How training crops vary.

    Attributes:
        crop: side in pixels.
        zoom: the largest magnification; its inverse is the smallest.
        stretch: the same for the aspect ratio.
        rotation: the share of crops turned by an arbitrary angle.
        colour: the spread of brightness, saturation, white balance and gamma, as a log ratio.
        noise: the largest standard deviation of added noise, with white at 1.
    """

    crop: int = 224
    zoom: float = 1.57
    stretch: float = 1.15
    rotation: float = 0.5
    colour: float = 0.25
    noise: float = 0.02

    def __post_init__(self) -> None:
        require_positive(self, "crop", "zoom", "stretch")

    def __call__(
        self, image: np.ndarray, segmentations: list[np.ndarray], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the crop, ``(S, S, 3)`` float32 in [0, 1], and each annotator's lines, ``(A, S, S)`` bool.

        Segmentations are warped and their boundaries derived afterwards. Warping the boundary maps would
        blur or break the lines, and a flip would shift them by a pixel.
        """
        side = self.crop + 2 * _MARGIN
        to_source = self._random_affine(image.shape[:2], side, rng)

        def warp(pixels: np.ndarray, method: int) -> np.ndarray:
            flags = method | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(pixels, to_source, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)

        inner = slice(_MARGIN, -_MARGIN)
        lines = [label_boundaries(warp(labels, cv2.INTER_NEAREST))[inner, inner] for labels in segmentations]
        # Cubic, because users' photographs come sharp and bilinear crops would all be slightly blurred.
        crop = warp(image, cv2.INTER_CUBIC)[inner, inner].astype(np.float32) / 255
        return self._recolour(crop, rng), np.stack(lines)

    def _random_affine(self, shape: tuple[int, ...], side: int, rng: np.random.Generator) -> np.ndarray:
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < self.rotation else 0.0
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        zoom, stretch = np.array([self.zoom, self.stretch**0.5]) ** rng.uniform(-1, 1, 2)
        linear = turn @ np.diag([rng.choice([-1, 1]) * stretch / zoom, 1 / stretch / zoom])
        size = np.array(shape[::-1], float)
        # A crop may overhang a little, or the photograph's outskirts would hardly ever be seen.
        reach = np.minimum(0.4 * side / zoom, size / 2)
        centre = rng.uniform(reach, size - reach)
        return np.column_stack([linear, centre - linear @ np.full(2, (side - 1) / 2)])

    def _recolour(self, crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        brightness, saturation, gamma, *balance = np.exp(self.colour * rng.uniform(-1, 1, 6)).tolist()
        grey = crop.mean(axis=2, keepdims=True)
        gains = (brightness * np.array(balance) ** 0.3).astype(np.float32)
        crop = ((grey + saturation**2 * (crop - grey)) * gains).clip(0, 1) ** gamma
        noise = rng.standard_normal(crop.shape, np.float32) * (self.noise * rng.random() ** 2)
        return (crop + noise).clip(0, 1)
