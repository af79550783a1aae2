"""Geometric and photometric augmentation of training crops."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.training.examples.affine_crops import AffineCrop
from crispflow.types.errors import InputError, require_positive


@dataclass(frozen=True)
class Augmentation:
    """Random crops, half of them mirrored.

    Attributes:
        crop: side in pixels.
        zoom: the largest magnification; its inverse is the smallest.
        stretch: the same for the aspect ratio.
        rotation: the share of crops turned by an arbitrary angle.
        colour: the spread of brightness, saturation, white balance and gamma, as a log ratio.
        noise: the largest standard deviation of added noise, with white at 1.
        blur: the share of crops with motion blur of up to 9 px.
        fog: the share of crops that lose up to three quarters of their contrast to uneven fog.
        jpeg: the share of crops compressed at a quality from 20 to 70.
        flat: the share of an edge detector's crops that show one random colour and no edge.
    """

    crop: int = 224
    zoom: float = 1.57
    stretch: float = 1.15
    rotation: float = 0.5
    colour: float = 0.25
    noise: float = 0.02
    blur: float = 0.0
    fog: float = 0.0
    jpeg: float = 0.0
    flat: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "crop", "zoom", "stretch")
        for name in ("rotation", "noise", "blur", "fog", "jpeg", "flat"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must lie in [0, 1], got {getattr(self, name)}")
        if not 0 <= self.colour < np.inf:
            raise InputError(f"colour must not be negative, got {self.colour}")

    def view(self, shape: tuple[int, ...], rng: np.random.Generator) -> AffineCrop:
        """Draw a random affine crop of an image whose shape starts with ``(H, W)``."""
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < self.rotation else 0.0
        rotation_matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        zoom, stretch = np.array([self.zoom, self.stretch**0.5]) ** rng.uniform(-1, 1, 2)
        linear = rotation_matrix @ np.diag([rng.choice([-1, 1]) * stretch / zoom, 1 / stretch / zoom])
        size = np.array(shape[1::-1], float)
        # A crop may overhang a little, or the image's border would hardly ever be sampled.
        reach = np.minimum(0.4 * self.crop / zoom, size / 2)
        centre = rng.uniform(reach, size - reach)
        translation = centre - linear @ np.full(2, (self.crop - 1) / 2)
        return AffineCrop(self.crop, np.column_stack([linear, translation]), shape[:2])

    def photograph(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Photometric augmentation of an ``(S, S, 3)`` uint8 crop, to float32 in [0, 1]."""
        brightness, saturation, gamma, *balance = np.exp(self.colour * rng.uniform(-1, 1, 6)).tolist()
        crop = pixels.astype(np.float32) / 255
        grey = cv2.transform(crop, np.full((3, 3), 1 / 3))
        gains = (brightness * np.array(balance) ** 0.3).astype(np.float32)
        crop = ((grey + saturation**2 * (crop - grey)) * gains).clip(0, 1) ** gamma
        if rng.random() < self.blur:
            crop = cv2.filter2D(crop, -1, _motion_blur_kernel(rng))
        if rng.random() < self.fog:
            density = cv2.resize(rng.uniform(0.3, 0.75, (3, 3)).astype(np.float32), crop.shape[:2])
            crop += density[..., None] * (rng.uniform(0.3, 0.9) - crop)
        crop = (crop + rng.standard_normal(crop.shape, np.float32) * (self.noise * rng.random() ** 2)).clip(0, 1)
        if rng.random() < self.jpeg:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 71))]
            encoded = cv2.imencode(".jpg", np.rint(crop[..., ::-1] * 255).astype(np.uint8), quality)[1]
            crop = cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1].astype(np.float32) / 255
        return crop


def _motion_blur_kernel(rng: np.random.Generator) -> np.ndarray:
    """A random motion-blur kernel, symmetric about its centre so that edges stay where they are."""
    angle, (y, x) = rng.uniform(0, np.pi), np.indices((9, 9)) - 4
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernel = (rng.uniform(2, 5) - np.abs(along)).clip(0, 1) * (1 - np.abs(across)).clip(0, 1)
    return kernel / kernel.sum()
