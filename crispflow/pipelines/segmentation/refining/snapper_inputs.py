"""What the snapper's network sees of a full-size mask in one window of an image."""

import cv2
import numpy as np

from crispflow.ops.filters import blur, corners_to_pixels
from crispflow.ops.outlines import distance_to
from crispflow.pipelines.segmentation.refining.domain_transform import DomainTransform
from crispflow.pipelines.segmentation.refining.refiner_inputs import local_contrast

# The first channels are estimates of the mask, from -1 to 1.
ESTIMATES, CHANNELS = 7, 12
_FARTHEST = 16.0
# Local colours are averaged on a grid of so many pixels, over so many of its cells.
_COLOUR_STEP, _COLOUR_REACH = 4, 2.0


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32 px from the outline of a bool mask, positive inside. It stops at 16."""
    return (distance_to(~mask).clip(0.5, _FARTHEST) - distance_to(mask).clip(0.5, _FARTHEST)).astype(np.float32)


def snapper_input(image: np.ndarray, strength: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """``(H, W, 12)`` float32, from a window's uint8 image, its edges scaled by height, and the bool mask."""
    distance, sign = signed_distance(mask), np.where(mask, np.float32(1), np.float32(-1))
    # The further from the outline a pixel is, the surer its side. A thin part has no sure pixel, but still counts.
    depth = np.abs(distance)
    sureness = np.square(np.square(depth / 6).clip(0, 1)) + np.float32(2e-3)
    near_sureness = sureness * (depth < _FARTHEST - 1) + np.float32(1e-4)
    transform, colours = DomainTransform(image, strength), image / np.float32(255)
    spread = [transform.filter(*settings, passes=2) for settings in ((12, 6, 2.5), (30, 16, 0.3))]
    edges = corners_to_pixels(strength)
    channels = [
        sign,
        np.tanh(distance / 4),
        distance / np.float32(_FARTHEST),
        *(smooth(sign * sureness) / smooth(sureness) for smooth in spread),
        _by_histogram(image, mask, near_sureness),
        _by_nearby_colour(colours, mask, near_sureness),
        2 * edges,
        np.sqrt(edges),
        *cv2.split(local_contrast(colours)),
    ]
    return cv2.merge([np.asarray(channel, np.float32) for channel in channels])


def _by_histogram(image: np.ndarray, mask: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much more of each pixel's colour lies inside than outside, along the whole outline."""
    levels = (image >> 4).astype(np.int32)
    bins = levels[..., 0] << 8 | levels[..., 1] << 4 | levels[..., 2]
    counts = np.bincount((bins + 4096 * mask).ravel(), weights.ravel(), 2 * 4096).reshape(2, 16, 16, 16)
    outside, inside = (blur(own.astype(np.float32), 0.6).ravel() / np.float32(own.sum() + 1) for own in counts)
    return ((inside - outside) / (inside + outside + np.float32(2e-4)))[bins]


def _by_nearby_colour(colours: np.ndarray, mask: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much nearer each pixel's colour is to the mean inside it nearby than to the mean outside."""
    size = [max(1, side // _COLOUR_STEP) for side in mask.shape[::-1]]
    distances = []
    for side in (~mask, mask):
        own = weights * side + np.float32(1e-7)
        sums = cv2.merge([*(plane * own for plane in cv2.split(colours)), own])
        sums = blur(cv2.resize(sums, size, interpolation=cv2.INTER_AREA), _COLOUR_REACH)
        apart = colours - cv2.resize(sums[..., :3] / sums[..., 3:], mask.shape[::-1])
        distances.append(cv2.transform(apart * apart, np.ones((1, 3))))
    return (distances[0] - distances[1]) / (distances[0] + distances[1] + np.float32(2e-3))
