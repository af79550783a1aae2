"""Objects pasted over a photograph or a blank ground: kinds of scene that the data sets lack."""

from collections.abc import Sequence

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.training.rendering.random_fields import log_uniform, smooth_noise
from crispflow.training.rendering.surface_textures import Photograph, object_texture, surface_texture


def with_pasted_objects(
    image: np.ndarray,
    labels: np.ndarray,
    photographs: Sequence[Photograph],
    rng: np.random.Generator,
    largest: int = 160,
) -> tuple[np.ndarray, np.ndarray]:
    """An ``(H, W, 3)`` uint8 image and its ``(H, W)`` regions, with things of up to ``largest`` px under new labels."""
    canvas, labels = image / np.float32(255), labels.copy()
    height, width = labels.shape
    first = int(labels.max()) + 1
    for label in range(first, first + int(rng.integers(2, 10))):
        sprite = _pole(photographs, rng) if rng.random() < 0.4 else _small_object(photographs, largest, rng)
        # Several of one kind share a label, as a row of posts would.
        for _ in range(rng.integers(1, 3)):
            canvas = _pasted(canvas, labels, sprite, label, rng.uniform(0, (width, height)), rng)
    return np.rint(canvas.clip(0, 1) * 255).astype(np.uint8), _as_drawn(labels, rng)


def plain_scene(photographs: Sequence[Photograph], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A few things on a blank ground, as in a product's photograph or a drawing, and their numbers from 0; else -1."""
    height, width = (round(log_uniform(rng, 90, 420) * stretch) for stretch in (1, 1.2))
    shading = 1 + rng.uniform(0, 0.1) * smooth_noise((height, width), 200, rng)
    colour = rng.random(3) * 0.6 + rng.uniform(0, 0.4)
    canvas, labels = (shading[..., None] * colour).astype(np.float32), np.full((height, width), -1)
    sizes = [log_uniform(rng, 14, 0.9 * min(height, width)) for _ in range(rng.integers(1, 7))]
    for label, size in enumerate(sorted(sizes, reverse=True)):
        sprite = object_texture(photographs, rng).astype(np.float32)
        if rng.random() < 0.6:
            sprite[..., :3] = rng.random(3)
        if rng.random() < 0.35:
            # An ellipse or a rectangle.
            y, x = (np.linspace(-1, 1, side) for side in sprite.shape[:2])
            sprite[..., 3] = np.hypot(y[:, None], x) < rng.choice([1, 1, 2])
        sprite[..., :3] *= sprite[..., 3:]
        shape = [max(2, round(side * size / max(sprite.shape))) for side in sprite.shape[1::-1]]
        sprite = cv2.resize(sprite, shape, interpolation=cv2.INTER_AREA)
        canvas = _pasted(canvas, labels, sprite, label, rng.uniform(0.15, 0.85, 2) * (width, height), rng)
    canvas = canvas + log_uniform(rng, 0.001, 0.03) * rng.standard_normal(canvas.shape)
    return np.rint(canvas.clip(0, 1) * 255).astype(np.uint8), labels


def _pasted(
    canvas: np.ndarray, labels: np.ndarray, sprite: np.ndarray, label: int, centre: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The canvas under a premultiplied RGBA sprite, whose ``label`` is written into ``labels``."""
    corner = centre - np.divide(sprite.shape[1::-1], 2)
    placed = cv2.warpAffine(sprite, np.column_stack([np.eye(2), corner]), labels.shape[::-1])
    labels[placed[..., 3] > 0.5] = label
    placed = blur(placed, rng.uniform(0.3, 0.9))
    return placed[..., :3] + (1 - placed[..., 3:]) * canvas


def _small_object(photographs: Sequence[Photograph], largest: int, rng: np.random.Generator) -> np.ndarray:
    """``(h, w, 4)`` premultiplied RGBA."""
    sprite = object_texture(photographs, rng).astype(np.float32)
    sprite[..., :3] *= sprite[..., 3:]
    zoom = min(1, log_uniform(rng, 14 * (largest / 160) ** 2, largest) / max(sprite.shape[:2]))
    size = [max(2, round(side * zoom)) for side in sprite.shape[1::-1]]
    return cv2.resize(sprite, size, interpolation=cv2.INTER_AREA)


def _pole(photographs: Sequence[Photograph], rng: np.random.Generator) -> np.ndarray:
    """``(h, h, 4)`` premultiplied RGBA: a bar of 1.5 to 10 px, mostly upright, shaded across."""
    side, thickness = round(log_uniform(rng, 30, 200)), log_uniform(rng, 1.5, 10)
    angle = rng.normal(0, 0.03) if rng.random() < 0.65 else rng.uniform(0, np.pi)
    y, x = np.indices((side, side), np.float32) - side / 2
    across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    alpha = (thickness / 2 + 0.5 - np.abs(across)).clip(0, 1) * (0.48 * side - np.abs(along)).clip(0, 1)
    texture = cv2.resize(surface_texture(photographs, rng)[:24, :8], (side, side))
    shading = 1 + rng.normal(0, 0.3) * (across / thickness).clip(-1, 1)
    return np.dstack([texture * (shading * alpha)[..., None], alpha]).astype(np.float32)


def _as_drawn(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """People's outlines are up to a pixel off, and a mask that is as good as theirs should be left alone."""
    error = rng.uniform(0, 0.7)
    y, x = (axis + error * smooth_noise(labels.shape, 30, rng) for axis in np.indices(labels.shape, np.float32))
    return cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
