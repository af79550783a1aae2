"""Arrays that are slow to compute and constant during a run, kept on disk by their inputs' contents."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.backbones.devices import Placement
from crispflow.backbones.dinov2 import HUB_NAME, LAYERS, Dinov2Tokens
from crispflow.eval import Lazy
from crispflow.io.arrays import write_npy
from crispflow.training.reporting import Report, each_reported
from crispflow.version import __version__


def stored(folder: Path, identity: Any, image: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """``compute(image)``, mapped from a file. ``identity`` is all else that decides the result."""
    key = hashlib.sha256(json.dumps([__version__, identity, image.shape]).encode() + image.tobytes())
    path = folder / f"{key.hexdigest()}.npy"
    if not path.exists():
        write_npy(path, compute(image))
    return np.load(path, mmap_mode="r")


def stored_tokens(folder: Path, image: np.ndarray, stride: float, placement: Placement) -> np.ndarray:
    """An image's ``(h, w, C)`` float16 DINOv2 tokens."""
    identity = [HUB_NAME, LAYERS, float(stride), placement.precision]
    return stored(folder, identity, image, lambda pixels: Dinov2Tokens(placement, stride).of_image(pixels))


def filled(store: Callable[[Any], np.ndarray], sources: Sequence[Any], report: Report, remark: str) -> Lazy:
    """Fill a store now, and map its files at each use: a process may hold only so many open."""
    each_reported(lambda source: len(store(source)), sources, report, remark)
    return Lazy(store, sources)
