"""The cache of arrays that are slow to compute and constant during a run: tokens and a teacher's maps."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.backbones.devices import Placement
from crispflow.backbones.dinov2 import Dinov2Tokens
from crispflow.eval import Lazy
from crispflow.io.cache import Cache
from crispflow.training.engine.reporting import Report, map_with_progress


def cached_array(
    folder: Path, identity: Any, image: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The cached ``compute(image)``, memory-mapped. ``identity`` is the rest of the key besides image and code."""
    return Cache(folder).mapped([identity, image], lambda: compute(image))


def cached_tokens(folder: Path, image: np.ndarray, stride: float, placement: Placement) -> np.ndarray:
    """An image's ``(h, w, C)`` float16 DINOv2 tokens."""
    tokens = Dinov2Tokens(placement, stride)
    key = [tokens.checksum, float(stride), placement.precision, image]
    return Cache(folder, code="backbones").mapped(key, lambda: tokens.of_image(image))


def precompute(store: Callable[[Any], np.ndarray], sources: Sequence[Any], report: Report, remark: str) -> Lazy:
    """Fill the cache for all sources now, and map each file only when used, since open files are limited."""
    map_with_progress(lambda source: len(store(source)), sources, report, remark)
    return Lazy(store, sources)
