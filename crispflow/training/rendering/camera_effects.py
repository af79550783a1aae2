"""Camera simulation for rendered frames: haze, lighting, lens, sensor and compression."""

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.training.rendering.random_fields import log_uniform, smooth_noise


def simulate_camera(frames: np.ndarray, inverse_depths: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Simulate a camera on ``(2, H, W, 3)`` float32 frames, to uint8. ``inverse_depths`` lie in [0, 1]."""
    shape = frames.shape[1:3]
    if rng.random() < 0.15:
        softness = rng.uniform(1, 2.5)
        defocused = np.stack([blur(sharp, softness) for sharp in frames])
        frames = frames + (1 - inverse_depths[..., None]) * (defocused - frames)
    if rng.random() < 0.2:
        # Fog drifts on its own, which adds motion that is not in the ground truth.
        clouds = smooth_noise(shape, 90, rng) + 0.3 * smooth_noise(shape, 25, rng)
        drifted = cv2.warpAffine(
            clouds, np.column_stack([np.eye(2), rng.normal(0, 12, 2)]), shape[::-1], borderMode=cv2.BORDER_REFLECT
        )
        haze = rng.uniform(0.3, 0.9) * (1 - 0.7 * inverse_depths) + rng.uniform(0, 0.1) * np.stack([clouds, drifted])
        frames = frames + haze.clip(0, 0.95)[..., None] * (rng.uniform(0.4, 0.9) - frames)
    change = log_uniform(rng, 0.05, 0.4) if rng.random() < 0.25 else log_uniform(rng, 0.002, 0.04)
    light = rng.normal(0, 0.7) + 0.6 * smooth_noise(shape, 160, rng)
    if rng.random() < 0.5:
        light -= blur((smooth_noise(shape, 80, rng) > 0.8).astype(np.float32), rng.uniform(1, 6))
    frames[1] *= np.exp(change * (light[..., None] + rng.normal(0, 0.15, 3)))

    is_grey = rng.random() < 0.25
    exposure = rng.uniform(0.25, 0.7) if rng.random() < 0.25 else rng.uniform(0.85, 1.2)
    noise, grain = log_uniform(rng, 0.0008, 0.014), rng.choice([0.1, 0.6, 0.8])
    focus, quality = rng.uniform(0.3, 0.8), int(rng.integers(45, 95)) if rng.random() < 0.2 else None
    results = []
    for frame in frames.astype(np.float32):
        sensor_noise = noise / (1 - grain) * blur(rng.standard_normal(frame.shape, np.float32), grain)
        sensed = blur(frame, focus) * exposure + sensor_noise
        pixels = np.rint(sensed.clip(0, 1) * 255).astype(np.uint8)
        if is_grey:
            pixels = np.repeat(pixels[..., 1:2], 3, axis=2)
        if quality:
            _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
            pixels = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
        results.append(pixels)
    return results
