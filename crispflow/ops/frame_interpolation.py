"""The frame between two frames, from the flows both ways."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.kernels import kernel
from crispflow.ops.motion import forward_backward_occlusion
from crispflow.ops.outlines import nearest_known
from crispflow.ops.warping import stays_inside, targets, warp
from crispflow.types import InputError, as_flow, as_images, require_same_size

# A pixel's right to a place falls with this warping error, in grey levels, and rises with this motion, in px.
_ERROR_SCALE, _NEARNESS_SCALE = 30.0, 3.0
# Of a hidden pixel's colour, this much still counts.
_HIDDEN_WEIGHT = 0.002
# A reading of a pixel weighs half if its two colours differ by this many grey levels, averaged over so many px.
_MISMATCH_SCALE, _MISMATCH_WINDOW = 6.0, 3.0
# Half of a blur of so many px is mixed in where the best reading's colours differ by so many grey levels.
_GHOST_BLUR, _GHOST_MISMATCH = 2.2, 20.0
# Colours agree if they differ by less than this many grey levels, averaged over so many px.
_EXACT_RESIDUAL, _RESIDUAL_WINDOW = 0.2, 8.0
_LEAST_REMATCHED_SIDE = 64


@dataclass(frozen=True, eq=False)
class _Side:
    """One frame, its ``(H, W, 2)`` flow to the other, and ``(H, W)`` float32 weights.

    ``is_shared`` is 1 where the other frame shows the pixel too. ``priority`` settles which of several lies in front.
    """

    image: np.ndarray
    flow: np.ndarray
    is_shared: np.ndarray
    priority: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, other: np.ndarray, flow: np.ndarray, back: np.ndarray) -> "_Side":
        is_shared = (~forward_backward_occlusion(flow, back)).astype(np.float32)
        error = blur(_difference(image, warp(other, flow)), 1.5)
        # What moves against the scene as a whole is taken to be nearer, as limbs and near things under parallax are.
        relative = flow - np.median(flow[::8, ::8], axis=(0, 1))
        nearness = 1 + np.hypot(relative[..., 0], relative[..., 1]) / np.float32(_NEARNESS_SCALE)
        priority = (is_shared + np.float32(0.1)) * nearness**2 / (1 + (error / np.float32(_ERROR_SCALE)) ** 2) ** 2
        return cls(image, flow, is_shared, priority.astype(np.float32))

    def arrivals(self, time: float) -> np.ndarray:
        """``(H, W, 4)``: the priority-weighted sums of the flow, of ``is_shared`` and of 1, once moved by ``time``."""
        return _splatted(self.flow, self.is_shared, self.priority, np.float32(time))


class FrameInterpolator:
    """`interpolate_frame` for several times between the same two frames, which share most of the work."""

    def __init__(self, first: Any, second: Any, flow: Any, backward: Any) -> None:
        first, second = as_images([first, second])
        flow, backward = (np.nan_to_num(as_flow(field)) for field in (flow, backward))
        require_same_size("the flow", flow.shape, "the backward flow", backward.shape)
        require_same_size("the first frame", first.shape, "the second", second.shape)
        require_same_size("each frame", first.shape, "the flow", flow.shape)
        self._sides = _Side.of(first, second, flow, backward), _Side.of(second, first, backward, flow)

    def __call__(self, time: float) -> np.ndarray:
        if not (isinstance(time, Real) and 0 <= time <= 1):
            raise InputError(f"expected a time from 0 to 1, got {time!r}")
        (first, second), time = self._sides, float(time)
        if time in (0, 1):
            return (second if time else first).image.copy()
        onward, back = first.arrivals(time), second.arrivals(1 - time)
        # Each holds the motion from first to second, whether the first and the second show the pixel, and the weight.
        onward, back = onward[..., [0, 1, 3, 2, 3]], back[..., [0, 1, 2, 3, 3]] * np.float32([-1, -1, 1, 1, 1])
        joint = _filled(onward + back)
        readings = [joint, *(np.where(own[..., 4:] > 0, _means(own), joint) for own in (onward, back))]
        # Where the flows are wrong, smoother ones and a second match half way may do better.
        readings += [blur(joint, 4), *(self._rematched(own, time) for own in (joint, blur(joint, 8)))]
        total, weights, best = np.zeros((*joint.shape[:2], 3), np.float32), np.float32(0), np.float32(np.inf)
        for reading in readings:
            picture, difference = self._rendered(reading, time)
            mismatch = blur(difference, _MISMATCH_WINDOW)
            if reading is joint:
                plain, residual = picture, blur(difference * (joint[..., 2] * joint[..., 3] > 0.9), _RESIDUAL_WINDOW)
            weight = 1 / (1 + (mismatch / np.float32(_MISMATCH_SCALE)) ** 2)
            total, weights, best = total + picture * weight[..., None], weights + weight, np.minimum(best, mismatch)
        total /= weights[..., None]
        # Where no reading fits, the picture would show doubled outlines. Blur there passes for that of motion.
        doubt = (best**2 / (best**2 + np.float32(_GHOST_MISMATCH**2)))[..., None]
        total += doubt * (blur(total, _GHOST_BLUR) - total)
        # Where all that both frames show agrees, the flows are right, and so is what they say is hidden.
        doubt = (residual**2 / (residual**2 + np.float32(_EXACT_RESIDUAL**2)))[..., None]
        return np.rint(plain + doubt * (total - plain)).clip(0, 255).astype(np.uint8)

    def _rematched(self, reading: np.ndarray, time: float) -> np.ndarray:
        """The reading, plus the motion that is left between the two frames under it (Kroeger et al., ECCV 2016)."""
        if min(reading.shape[:2]) < _LEAST_REMATCHED_SIDE:
            return reading
        moved = (
            warp(side.image, share * reading[..., :2])
            for side, share in zip(self._sides, (-time, 1 - time), strict=True)
        )
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        search.setFinestScale(1)
        left = search.calc(*(cv2.cvtColor(own, cv2.COLOR_RGB2GRAY) for own in moved), None)
        return np.dstack([reading[..., :2] + left, reading[..., 2:]])

    def _rendered(self, reading: np.ndarray, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The float32 picture under one reading of each pixel's motion, and by how much its two colours differ."""
        colours, weights = [], []
        for side, share, nearness, shown in zip(self._sides, (-time, 1 - time), (1 - time, time), (2, 3), strict=True):
            motion = np.float32(share) * reading[..., :2]
            sampled = cv2.remap(side.image, targets(motion), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            colours.append(sampled)
            weights.append(nearness * (reading[..., shown] + _HIDDEN_WEIGHT) * (stays_inside(motion) + 1e-3))
        share = (weights[1] / (weights[0] + weights[1])).astype(np.float32)[..., None]
        return (1 - share) * colours[0] + share * colours[1], _difference(*colours)


def interpolate_frame(first: Any, second: Any, flow: Any, backward: Any, time: float = 0.5) -> np.ndarray:
    """Frame interpolation: the ``(H, W, 3)`` uint8 frame at ``time``, with the ``first`` at 0 and ``second`` at 1.

    As in Baker et al. (IJCV 2011), the flows are splatted to that time, and both frames are sampled along the result.
    Departures: what moves against the scene lies in front, a pixel that one frame does not show takes its colour
    mostly from the other, and each pixel blends several readings of its motion, by how well their colours agree.
    """
    return FrameInterpolator(first, second, flow, backward)(time)


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cv2.transform(cv2.absdiff(first, second).astype(np.float32), np.full((1, 3), 1 / 3))


def _means(sums: np.ndarray) -> np.ndarray:
    return sums[..., :-1] / np.maximum(sums[..., -1:], np.float32(1e-30))


def _filled(sums: np.ndarray) -> np.ndarray:
    """The means, and in a hole those of the nearest pixel that has any."""
    is_hole = sums[..., -1] == 0
    return _means(sums)[nearest_known(is_hole)] if is_hole.any() and not is_hole.all() else _means(sums)


@kernel
def _splatted(flow: np.ndarray, is_shared: np.ndarray, priority: np.ndarray, time: np.float32) -> np.ndarray:
    height, width = priority.shape
    sums = np.zeros((height, width, 4), np.float32)
    for y in range(height):
        for x in range(width):
            end_x, end_y = x + time * flow[y, x, 0], y + time * flow[y, x, 1]
            if not (-1 < end_x < width and -1 < end_y < height):
                continue
            for row in range(max(int(end_y + 1) - 1, 0), min(int(end_y + 1) + 1, height)):
                for column in range(max(int(end_x + 1) - 1, 0), min(int(end_x + 1) + 1, width)):
                    weight = priority[y, x] * (1 - abs(end_x - column)) * (1 - abs(end_y - row))
                    sums[row, column, 0] += weight * flow[y, x, 0]
                    sums[row, column, 1] += weight * flow[y, x, 1]
                    sums[row, column, 2] += weight * is_shared[y, x]
                    sums[row, column, 3] += weight
    return sums
