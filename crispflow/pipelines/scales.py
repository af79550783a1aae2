"""An image's edges at several scales, all on its own pixel grid."""

from collections.abc import Sequence

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.pipelines.runner import StageRunner
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, InputError


def edges_at_scales(
    run: StageRunner,
    detector: EdgeDetector | None,
    image: np.ndarray,
    scales: Sequence[float],
    given: EdgesLike | None = None,
) -> list[EdgeMap]:
    """A map for each scale, that of scale 1 first. ``given`` edges are resized in place of the image."""
    own = run.edges(detector, image, given)
    return with_other_scales(run, detector if given is None else None, image, scales, own)


def with_other_scales(
    run: StageRunner, detector: EdgeDetector | None, image: np.ndarray, scales: Sequence[float], own: EdgeMap
) -> list[EdgeMap]:
    """``own``, and then the detector's map at each other scale; with no detector, ``own`` resized."""
    if 1 not in scales or not all(1 / 8 <= scale <= 4 for scale in scales):
        raise InputError(f"expected scales from 0.125 to 4 that include 1, got {list(scales)}")
    maps = [own]
    for scale in (scale for scale in scales if scale != 1):
        height, width = (max(1, round(side * scale)) for side in image.shape[:2])
        if detector is None:
            strength = resize_edges(own.strength, (height, width))
        else:
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            strength = run.edges(detector, cv2.resize(image, (width, height), interpolation=method)).strength
        maps.append(EdgeMap(resize_edges(strength, image.shape)))
    return maps


def resize_edges(strength: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An ``(h, w)`` float32 map at the size ``(H, W)``, minding that its values lie on pixel corners."""
    down, across = np.divide(strength.shape, shape[:2])
    if min(down, across) > 1:
        # Thin lines would otherwise fall between the samples.
        strength = blur(strength, 0.4 * min(down, across))
    to_source = np.array([[across, 0, across - 1], [0, down, down - 1]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(strength, to_source, shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE).clip(0, 1)
