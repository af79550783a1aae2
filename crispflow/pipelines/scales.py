"""An image's edges at several scales, all on its own pixel grid."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from crispflow.ops.filters import blur
from crispflow.pipelines.runner import StageRunner
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, InputError, naming
from crispflow.types.limits import WARP_SIDE, detector_pixels


def require_scales(scales: Sequence[float]) -> None:
    """Raise unless the scales lie in [0.125, 4] and include 1."""
    if np.ndim(scales) != 1 or 1 not in scales or not all(1 / 8 <= scale <= 4 for scale in scales):
        raise InputError(f"expected scales from 0.125 to 4 that include 1, got {np.array(scales).tolist()}")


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
    """``own``, and then the detector's map at each other scale; with no detector, ``own`` resized.

    An image is enlarged no further than a detector's limit, which the caller's own image has passed.
    """
    require_scales(scales)
    maps = [own]
    for scale in (scale for scale in scales if scale != 1):
        height, width = _scaled_shape(image.shape, scale, detector_pixels(own.planes))
        if detector is None:
            strength = resize_edges(own.strength, (height, width))
        else:
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            with naming(f"at {scale:g} times the image's size (scales=(1,) leaves that out)"):
                strength = run.edges(detector, cv2.resize(image, (width, height), interpolation=method)).strength
        maps.append(EdgeMap(resize_edges(strength, image.shape)))
    return maps


def _scaled_shape(shape: tuple[int, ...], scale: float, most_pixels: int) -> tuple[int, int]:
    height, width = (max(1, round(side * scale)) for side in shape[:2])
    if scale < 1 or height * width <= most_pixels:
        return height, width
    largest = max(1.0, math.sqrt(most_pixels / (shape[0] * shape[1])))
    return int(shape[0] * largest), int(shape[1] * largest)


def resize_edges(strength: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize an ``(h, w)`` float32 edge map to ``(H, W)``, allowing for its values lying on pixel corners."""
    down, across = np.divide(strength.shape, shape[:2])
    if min(down, across) > 1:
        # Thin lines would otherwise fall between the samples.
        strength = blur(strength, 0.4 * min(down, across))
    if max(strength.shape) > WARP_SIDE:
        steps, offsets = (down, across), (down - 1, across - 1)
        return ndimage.affine_transform(strength, np.diag(steps), offsets, shape[:2], mode="nearest").clip(0, 1)
    to_source = np.array([[across, 0, across - 1], [0, down, down - 1]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(strength, to_source, shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE).clip(0, 1)
