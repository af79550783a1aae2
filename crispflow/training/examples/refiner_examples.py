"""The pictures that the mask refiner learns from, and random crops of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from crispflow.backbones.devices import Placement
from crispflow.backbones.dinov2 import LAYER_CHANNELS
from crispflow.datasets import ObjectsItem
from crispflow.ops.outlines import nearest_known
from crispflow.pipelines.segmentation.refining.refiner_inputs import RefinerInput, cut_window, refiner_input
from crispflow.training.augmentation import Augmentation
from crispflow.training.edge_data import Example
from crispflow.training.engine.feature_cache import cached_tokens
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.examples.coarse_masks import at_full_size, spoiled
from crispflow.training.examples.linear_probes import cross_fitted, few_shot_scores
from crispflow.training.examples.pasted_objects import with_pasted_objects
from crispflow.training.rendering.random_fields import log_uniform
from crispflow.training.rendering.surface_textures import Photograph
from crispflow.types.labels import VOID

_CAMERA = Augmentation(colour=0.4, noise=0.03, blur=0.1, fog=0.1, jpeg=0.2)


@dataclass(frozen=True)
class RefinerExample:
    """A picture and its ground truth.

    Attributes:
        image: ``(H, W, 3)`` uint8.
        labels: ``(H, W)`` integers.
        scores: None, or ``(K, h, w)``: a real network's probabilities of the labels 0 to K - 1.
        strength: ``(H, W)`` float32 edges on the common scale, once a detector has seen the picture.
    """

    image: np.ndarray
    labels: np.ndarray
    scores: np.ndarray | None = None
    strength: np.ndarray | None = None


def with_class_scores(
    items: Sequence[ObjectsItem],
    read: Callable[[ObjectsItem], np.ndarray],
    cache: Path,
    placement: Placement,
    report: Report,
) -> list[RefinerExample]:
    """Photographs with class masks under two linear heads: one at DINOv2's own stride, and a coarser one, mirrored."""
    examples = []
    for stride, direction in ((14, 1), (20, -1)):
        images = [read(item)[:, ::direction].copy() for item in items]
        labels = [item.labels()[:, ::direction].copy() for item in items]
        grids = _last_tokens(images, stride, cache, placement, report)
        classes = 1 + max(int(own[own != VOID].max(initial=0)) for own in labels)
        for image, own, scores in zip(images, labels, cross_fitted(grids, labels, classes), strict=True):
            examples.append(RefinerExample(image, own[nearest_known(own == VOID)], scores))
    return examples


def with_region_scores(
    sources: Sequence[Example], cache: Path, placement: Placement, rng: np.random.Generator, report: Report
) -> list[RefinerExample]:
    """Each photograph under a linear head that was fitted to a part of it."""
    grids = _last_tokens([source.image for source in sources], 16, cache, placement, report)
    labels = [_any_regions(source, rng) for source in sources]
    return [
        RefinerExample(source.image, own, few_shot_scores(grid, own, rng))
        for source, own, grid in zip(sources, labels, grids, strict=True)
    ]


def _last_tokens(
    images: Sequence[np.ndarray], stride: int, cache: Path, placement: Placement, report: Report
) -> list[np.ndarray]:
    def tokens(image: np.ndarray) -> np.ndarray:
        return cached_tokens(cache, image, stride, placement)[..., -2 * LAYER_CHANNELS :].copy()

    return map_with_progress(tokens, images, report, "DINOv2 tokens")


def _any_regions(source: Example, rng: np.random.Generator) -> np.ndarray:
    return source.truths[rng.integers(len(source.truths))]


def cluttered(source: Example, photographs: Sequence[Photograph], rng: np.random.Generator) -> RefinerExample:
    """A photograph shrunk, so that its parts are small and its outlines exact, with objects pasted over it."""
    zoom = rng.uniform(0.45, 0.8)
    size = [max(1, round(side * zoom)) for side in source.image.shape[1::-1]]
    image = cv2.resize(source.image, size, interpolation=cv2.INTER_AREA)
    labels = cv2.resize(_any_regions(source, rng), size, interpolation=cv2.INTER_NEAREST_EXACT)
    image, labels = with_pasted_objects(image, labels, photographs, rng)
    return RefinerExample(photographed(image, rng), labels)


def photographed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An ``(H, W, 3)`` uint8 image under other light, with a camera's noise, blur and compression."""
    (height, width), side = image.shape[:2], max(image.shape[:2])
    square = cv2.copyMakeBorder(image, 0, side - height, 0, side - width, cv2.BORDER_REFLECT)
    return np.rint(_CAMERA.photograph(square, rng)[:height, :width] * 255).astype(np.uint8)


def real_crop(example: RefinerExample, side: int, rng: np.random.Generator) -> tuple[RefinerInput, np.ndarray]:
    """The network's input and the ``(S, S)`` true mask, for a class of the example's own scores."""
    example = turned(example, rng)
    assert example.scores is not None and example.strength is not None
    # Crops chosen by the ground truth would teach that every faint score is an object.
    odds = np.exp(rng.normal(0, 0.5, (len(example.scores), 1, 1)))
    winners = (odds * example.scores).argmax(axis=0).astype(np.int32)
    outlined = cv2.resize(winners, example.labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    window, label = window_on_outline(outlined, side, rng)
    scores = example.scores ** log_uniform(rng, 0.8, 1.6)
    plane, kind = scores[label] / scores.sum(axis=0), rng.random()
    if kind < 0.07:
        plane = (scores.argmax(axis=0) == label).astype(np.float32)
    elif kind < 0.16:
        plane = at_full_size(plane, example.labels.shape, rng)
    inputs = refiner_input(example.image, example.strength, plane, window)
    return inputs, cut_window(example.labels, window) == label


def spoiled_crop(example: RefinerExample, side: int, rng: np.random.Generator) -> tuple[RefinerInput, np.ndarray]:
    """The same for one or several regions, whose coarse map is their spoiled mask."""
    example = turned(example, rng)
    assert example.strength is not None
    window, label = window_on_outline(example.labels, side, rng)
    labels = cut_window(example.labels, window)
    is_chosen = rng.random(labels.max() + 1) < (0.3 if rng.random() < 0.4 else 0)
    mask = is_chosen[labels] | (labels == label)
    image, strength = cut_window(example.image, window), cut_window(example.strength, window)
    return refiner_input(image, strength, spoiled(mask, image, strength, rng), np.s_[0:side, 0:side]), mask


def turned(example: RefinerExample, rng: np.random.Generator) -> RefinerExample:
    """One of the eight symmetries of the square, with the colour channels in any order."""
    assert example.strength is not None
    image, labels, scores = example.image, example.labels, example.scores
    strength = example.strength
    for axis in (axis for axis in (0, 1) if rng.random() < 0.5):
        image, labels = cv2.flip(image, axis), cv2.flip(labels, axis)
        scores = None if scores is None else np.flip(scores, axis + 1)
        # Edges lie on the corners below and to the right of their pixels.
        strength = np.roll(cv2.flip(strength, axis), -1, axis)
    if rng.random() < 0.5:
        image, labels, strength = map(cv2.transpose, (image, labels, strength))
        scores = None if scores is None else scores.swapaxes(1, 2)
    channels = rng.permutation(3) if rng.random() < 0.92 else [1, 1, 1]
    image = cv2.transform(image, np.eye(3)[channels])
    return replace(example, image=image, labels=labels, scores=scores, strength=strength)


def window_on_outline(labels: np.ndarray, side: int, rng: np.random.Generator) -> tuple[tuple[slice, slice], int]:
    """A window near a random point of the outlines, and a label from either side of that point."""
    outlines = np.flatnonzero((labels[:-1, :-1] != labels[1:, :-1]) | (labels[:-1, :-1] != labels[:-1, 1:]))
    y, x = divmod(int(rng.choice(outlines)), labels.shape[1] - 1) if len(outlines) else (0, 0)
    label = rng.choice(np.unique(labels[y : y + 2, x : x + 2]))
    room = np.maximum(np.subtract(labels.shape, side), 0)
    top, left = ((y, x) - rng.integers(side // 6, 5 * side // 6, 2)).clip(0, room).tolist()
    return (slice(top, top + side), slice(left, left + side)), int(label)
