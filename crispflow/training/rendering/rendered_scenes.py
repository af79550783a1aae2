"""Rendered scenes whose edges are known exactly: layers of shapes, stripes, grids, strokes, ornaments and text.

Shading, soft shadows, fine texture and noise are painted too, and are no edges.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.outlines import label_boundaries
from crispflow.training.rendering.random_fields import log_uniform, smooth_noise
from crispflow.training.rendering.rendered_shapes import draw_shape

# Shapes are drawn at this many times the size and then averaged, as a sensor would. Odd, so that a sample is central.
_SUPERSAMPLING = 3


@dataclass(frozen=True)
class RenderedScene:
    """A square picture and its ground truth.

    Attributes:
        image: ``(S, S, 3)`` float32 RGB in [0, 1].
        lines: ``(S, S)`` bool, thin lines wherever one layer meets another.
        contrast: ``(S, S)`` float32, the difference between the mean colours that meet near each pixel; white is 1.
        photographed: ``(S, S)`` bool, where a layer is filled with a piece of a photograph.
    """

    image: np.ndarray
    lines: np.ndarray
    contrast: np.ndarray
    photographed: np.ndarray


def render_scene(side: int, photograph: Callable[[], np.ndarray], rng: np.random.Generator) -> RenderedScene:
    """A random scene. ``photograph`` gives ``(side, side, 3)`` uint8 crops, which lend it colours and textures."""
    crops = [photograph().astype(np.float32) / 255 for _ in range(2)]
    fine_layers = _layers(side * _SUPERSAMPLING, rng)
    layers = np.ascontiguousarray(
        fine_layers[_SUPERSAMPLING // 2 :: _SUPERSAMPLING, _SUPERSAMPLING // 2 :: _SUPERSAMPLING]
    )
    colours = _colours(crops, rng)

    def spread(of_each_layer: np.ndarray) -> np.ndarray:
        """``(256, 3)`` values of the layers as an anti-aliased ``(S, S, 3)`` picture."""
        painted = cv2.LUT(cv2.merge([fine_layers] * 3), of_each_layer.astype(np.float32)[:, None])
        return cv2.resize(painted, (side, side), interpolation=cv2.INTER_AREA)

    # A layer has at most one texture: grain, or the fine part of either photograph.
    kinds = rng.choice(4, 256, p=(0.3, 0.15, 0.15, 0.4))
    strengths = np.eye(4)[kinds, :3] * rng.uniform(0.15, 1, (256, 1))
    amounts = spread(strengths)
    image = spread(colours) * _shading(layers, rng)[..., None]
    image += (amounts[..., 0] * _grain(side, rng))[..., None] * (0.3 + image)
    for channel, crop in enumerate(crops, 1):
        image += amounts[..., channel, None] * (crop - blur(crop, rng.uniform(2, 8)))
    flat = colours[layers].clip(0, 1)
    steps = cv2.morphologyEx(flat, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8), anchor=(0, 0))
    contrast = np.sqrt(np.square(steps).mean(axis=2))
    photographed = np.isin(kinds, (1, 2))[layers]
    return RenderedScene(_simulate_lens(image.clip(0, 1), rng), label_boundaries(layers), contrast, photographed)


def _layers(side: int, rng: np.random.Generator) -> np.ndarray:
    """``(side, side)`` uint8 layer numbers. Large shapes come first, so that they do not hide the small ones."""
    canvas = np.zeros((side, side), np.uint8)
    count = int(side**2 / 330**2 * log_uniform(rng, 2, 22)) + 1
    radii = np.sort([log_uniform(rng, 8, 240) for _ in range(count)])[::-1]
    for radius in radii:
        draw_shape(canvas, rng.uniform(0, side, 2), radius, rng)
    return canvas


def _colours(crops: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """``(256, 3)`` float32: mostly the photographs' own colours, so that faint edges are as common as in life."""
    pixels = np.concatenate([crop.reshape(-1, 3) for crop in crops[: rng.integers(1, 3)]])
    colours = pixels[rng.integers(len(pixels), size=256)] * np.exp(rng.normal(0, 0.2, (256, 1)))
    is_vivid = rng.random((256, 1)) < rng.uniform(0, 0.3)
    return np.where(is_vivid, rng.random((256, 3)), colours).clip(0, 1).astype(np.float32)


def _shading(layers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``(S, S)`` float32 gains: each layer's own share of two smooth fields, and soft shadows over all."""
    side = len(layers)
    fields = [smooth_noise((side, side), rng.uniform(low, 3 * low), rng) for low in (10, 30)]
    exponent = sum(rng.normal(0, rng.uniform(0, 0.2), 256).astype(np.float32)[layers] * field for field in fields)
    shadows = blur((smooth_noise((side, side), 50, rng) > 0.5).astype(np.float32), rng.uniform(3.5, 9))
    return np.exp(exponent) * (1 - rng.uniform(0, 0.4) * shadows)


def _grain(side: int, rng: np.random.Generator) -> np.ndarray:
    """``(S, S)`` float32 about zero, from sand to the streaks of wood or fur."""
    stretch = 1.0 if rng.random() < 0.6 else log_uniform(rng, 0.5, 2)
    octaves = [
        smooth_noise((side, side), cell * rng.uniform(1, 1.5), rng, stretch) * rng.random() for cell in (1, 2, 4)
    ]
    return rng.uniform(0.02, 0.1) * sum(octaves[1:], octaves[0])


def _simulate_lens(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate defocus, and the halos of a camera's sharpening."""
    image = blur(image, log_uniform(rng, 0.3, 1.3))
    if rng.random() < 0.4:
        image = image + rng.uniform(0, 1) * (image - blur(image, rng.uniform(0.8, 2)))
    return image.clip(0, 1)
