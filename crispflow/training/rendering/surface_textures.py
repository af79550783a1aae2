"""Textures of rendered surfaces: photographs, blank walls, repeated patterns and cut-out objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.training.rendering.random_fields import log_uniform, smooth_noise
from crispflow.training.rendering.rendered_shapes import draw_shape


@dataclass(frozen=True)
class Photograph:
    """An ``(H, W, 3)`` uint8 photograph, and the ``(H, W)`` bool mask of an object in it, if one is known."""

    image: np.ndarray
    mask: np.ndarray | None = None


def surface_texture(photographs: Sequence[Photograph], rng: np.random.Generator) -> np.ndarray:
    """``(h, w, 3)`` float32 RGB in [0, 1]."""
    image, kind = photographs[int(rng.integers(len(photographs)))].image.astype(np.float32) / 255, rng.random()
    if kind < 0.17:
        colour = image[rng.integers(len(image)), rng.integers(image.shape[1])] * 0.8 + 0.1
        shading = 1 + rng.uniform(0, 0.08) * smooth_noise(image.shape, 150, rng)
        return (colour * shading[..., None] + log_uniform(rng, 0.01, 0.25) * (image - blur(image, 6))).clip(0, 1)
    if kind < 0.28:
        height, width = (min(round(log_uniform(rng, 6, 50)), side) for side in image.shape[:2])
        top, left = (rng.integers(side - size + 1) for side, size in zip(image.shape, (height, width), strict=False))
        tile = image[top : top + height, left : left + width]
        repeats = (len(image) // height + 1, image.shape[1] // width + 1, 1)
        tiled = np.tile(tile, repeats)[: len(image), : image.shape[1]]
        return cv2.addWeighted(blur(tiled, 0.6), 0.95, image, log_uniform(rng, 0.01, 0.15), 0).clip(0, 1)
    return image


def object_texture(photographs: Sequence[Photograph], rng: np.random.Generator) -> np.ndarray:
    """``(h, w, 4)`` float32 RGBA: an object cut from its photograph, or a drawn shape, which may be thin."""
    photograph = photographs[int(rng.integers(len(photographs)))]
    if photograph.mask is not None and rng.random() < 0.7:
        left, top, width, height = cv2.boundingRect(photograph.mask.astype(np.uint8))
        cut = np.dstack([photograph.image / np.float32(255), photograph.mask])[top : top + height, left : left + width]
        zoom = min(log_uniform(rng, 70, 300) / max(width, height), 1.5)
        return cv2.resize(
            cut, (max(2, round(width * zoom)), max(2, round(height * zoom))), interpolation=cv2.INTER_AREA
        )
    radius = log_uniform(rng, 18, 110)
    side = round(3.6 * radius)
    canvas = np.zeros((3 * side, 3 * side), np.uint8)
    draw_shape(canvas, np.full(2, 1.5 * side), 3 * radius, rng)
    alpha = cv2.resize((canvas > 0).astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    colours = surface_texture(photographs, rng)
    start = [rng.integers(max(1, length - side)) for length in colours.shape[:2]]
    return np.dstack([cv2.resize(colours[start[0] : start[0] + side, start[1] : start[1] + side], (side, side)), alpha])
