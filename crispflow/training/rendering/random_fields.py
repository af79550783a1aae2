"""Random sizes and smooth random images, for rendering."""

import cv2
import numpy as np


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A log-uniform random number."""
    return float(low * (high / low) ** rng.random())


def smooth_noise(shape: tuple[int, ...], cell: float, rng: np.random.Generator, stretch: float = 1.0) -> np.ndarray:
    """Value noise: ``(H, W)`` float32 of about unit variance in cells of ``cell`` px, elongated by ``stretch``."""
    cells = [int(side / length) + 2 for side, length in zip(shape, (cell * stretch, cell / stretch), strict=False)]
    return cv2.resize(rng.standard_normal(cells, np.float32), shape[1::-1], interpolation=cv2.INTER_CUBIC)
