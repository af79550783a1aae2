"""Coarse versions of a true mask, spoiled as networks, resizing and hasty drawing spoil them."""

import cv2
import numpy as np
from scipy.special import expit

from crispflow.ops.filters import blur
from crispflow.ops.outlines import distance_to
from crispflow.training.rendering.random_fields import log_uniform, smooth_noise


def spoiled(mask: np.ndarray, image: np.ndarray, strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``(h, w)`` float32 probabilities that span an ``(S, S)`` bool mask of an image with these edges."""
    if rng.random() < 0.18:
        return _unsure(mask, image, strength, rng)
    kind, exact = rng.random(), mask.astype(np.float32)
    if kind < 0.11:
        return exact
    stride = log_uniform(rng, 2, 32) if rng.random() < 0.6 else float(rng.choice([4, 8, 8, 16]))
    size = (max(1, round(len(mask) / stride)),) * 2
    shares = cv2.resize(exact, size, interpolation=cv2.INTER_AREA)
    if kind < 0.42:
        return shares
    if kind < 0.50:
        return _sharpened(blur(shares, rng.uniform(0.1, 0.7)), log_uniform(rng, 0.8, 3))
    if kind < 0.68:
        # Among several classes, less than half of a cell wins it. Libraries sample a cell's centre or its corner.
        sampled = cv2.resize(exact, size, interpolation=rng.choice([cv2.INTER_NEAREST_EXACT] * 2 + [cv2.INTER_NEAREST]))
        hard = (shares > rng.uniform(0.44, 0.52)).astype(np.float32) if rng.random() < 0.6 else sampled
        return hard if rng.random() < 0.75 else at_full_size(shares if rng.random() < 0.4 else hard, mask.shape, rng)
    if rng.random() < 0.3:
        stride = log_uniform(rng, 1, 4)
        size = (round(len(mask) / stride),) * 2
    error = max(stride, 4) * log_uniform(rng, 0.1, 0.7)
    logits = _displaced_distance(mask, error, rng) / (max(error, stride / 3) * log_uniform(rng, 0.15, 1.0))
    scores = expit(cv2.resize(logits, size, interpolation=cv2.INTER_AREA))
    return scores if rng.random() < 0.75 else (scores > 0.5).astype(np.float32)


def at_full_size(scores: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Coarse scores as a hard mask of the image's size, blocky or smooth, which hides the stride that they had."""
    method = cv2.INTER_NEAREST_EXACT if rng.random() < 0.35 else cv2.INTER_LINEAR
    return (cv2.resize(scores, shape[1::-1], interpolation=method) > 0.5).astype(np.float32)


def _unsure(mask: np.ndarray, image: np.ndarray, strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A decoder's output at a fine stride: good outlines, but noise and the picture's own details inside and out."""
    size, error = (round(len(mask) / log_uniform(rng, 1.5, 8)),) * 2, log_uniform(rng, 0.3, 2)
    distance = _displaced_distance(mask, error, rng) / rng.uniform(0.7, 4)
    inside, outside = log_uniform(rng, 1.2, 6), log_uniform(rng, 1.5, 10)
    if rng.random() < 0.5:
        inside, outside = outside, inside
    grey = blur(image[..., 1].astype(np.float32), 1)
    confidence = 1 + rng.normal(0, 0.3) * (grey - grey.mean()) / (grey.std() + 5)
    confidence += rng.uniform(0, 0.4) * smooth_noise(mask.shape, log_uniform(rng, 6, 40), rng)
    confidence -= rng.uniform(0, 1.8) * blur(strength, rng.uniform(0.7, 2.5))
    logits = np.tanh(distance) * np.where(distance > 0, inside, outside) * confidence
    noise = rng.uniform(0, 0.5) * rng.standard_normal(size)
    return expit(cv2.resize(logits.astype(np.float32), size, interpolation=cv2.INTER_AREA) + noise).astype(np.float32)


def _sharpened(probabilities: np.ndarray, power: float) -> np.ndarray:
    inside, outside = probabilities.clip(0, 1) ** power, (1 - probabilities).clip(0, 1) ** power
    return inside / (inside + outside)


def _displaced_distance(mask: np.ndarray, error: float, rng: np.random.Generator) -> np.ndarray:
    """The signed distance in px to an outline that is rounded, swollen, shifted and bent by about ``error`` px."""
    limit = 4 * error + 4
    distance = np.where(mask, distance_to(~mask) - 0.5, 0.5 - distance_to(mask)).clip(-limit, limit).astype(np.float32)
    distance = blur(distance, error * rng.uniform(0.3, 1.2))
    shift = np.column_stack([np.eye(2), rng.normal(0, 0.4 * error, 2) * (rng.random() < 0.4)])
    distance = cv2.warpAffine(distance, shift, mask.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    bends = smooth_noise(mask.shape, max(4, error * rng.uniform(3, 10)), rng)
    return distance + error * float(rng.normal(0, 0.45)) + error * float(rng.uniform(0.2, 0.8)) * bends
