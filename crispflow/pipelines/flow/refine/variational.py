"""One-scale variational refinement of dense flow, after EpicFlow."""

from dataclasses import dataclass, fields
from typing import Any

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.warping import warp
from crispflow.pipelines.flow.flow_gradient import flow_gradient
from crispflow.pipelines.flow.interpolate.geodesics import as_cost
from crispflow.pipelines.flow.refine.energy import add_slope, data_term, derivatives, smoothness_term
from crispflow.pipelines.flow.refine.relaxation import relax
from crispflow.pipelines.flow.reliability import collision_occlusion, residual
from crispflow.types import InputError, as_flow, as_image, require_same_size
from crispflow.types.errors import require_positive

_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32) / 255
_GENTLE_SLOPE = 0.03


@dataclass(frozen=True)
class VariationalRefiner:
    """Minimises robust gradient and colour constancy plus smoothness, starting from a given flow.

    Departure from EpicFlow: sweeps run in red-black order rather than row by row.

    Attributes:
        iterations: how often the second frame is warped and the energy linearised.
        sweeps: relaxation sweeps in each iteration.
        smoothness: the weight of smoothness (alpha).
        gradient: the weight of gradient constancy (gamma).
        colour: the weight of colour constancy (delta).
        sigma: both frames are first blurred by this many pixels.
        edge_relief: smoothness is multiplied by ``exp(-edge_relief * cost)``; the original has 0.
        occlusions: if true, pixels that are occluded under the starting flow have no data term.
        noise: derivatives below this many times the frames' measured noise count for less; the original has 0.
        slant: if not 0, smoothness is towards the starting flow's mean slope over so many pixels, which spares
            ground planes and zooms. The original flattens them.
        cubic: warp by cubic splines; the original warps bilinearly.
    """

    iterations: int = 3
    sweeps: int = 20
    smoothness: float = 0.6
    gradient: float = 0.71
    colour: float = 0.0
    sigma: float = 0.7
    edge_relief: float = 0.7
    occlusions: bool = False
    noise: float = 1.0
    slant: int = 60
    cubic: bool = True

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "smoothness")
        for field in fields(self):
            if not 0 <= getattr(self, field.name) < np.inf:
                raise InputError(f"{field.name} must be 0 or more, got {getattr(self, field.name)}")

    def __call__(self, first: Any, second: Any, flow: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """Refined ``(H, W, 2)`` float32 flow, given the ``(H, W)`` cost of crossing each pixel."""
        first, second, flow, cost = as_image(first), as_image(second), as_flow(flow), as_cost(cost)
        for name, array in (("the second", second), ("the flow", flow), ("the cost map", cost)):
            require_same_size("the first frame", first.shape, name, array.shape)
        if not np.isfinite(flow).all():
            raise InputError("the flow to refine holds NaN or infinite values")
        visible = ~collision_occlusion(flow, residual(first, second, flow)) if self.occlusions else None
        noise = self.noise * _noise_level(first, second, flow) if self.noise else 0.0
        slope = _slope(flow, self.slant) if self.slant else None
        first_planes, second_planes = self._planes(first), self._planes(second)
        stiffness, planar = self._stiffness(first_planes, cost), flow.transpose(2, 0, 1).copy()
        for _ in range(self.iterations):
            data = data_term(
                first_planes, second_planes, planar, self.gradient, self.colour, visible, noise, self.cubic
            )
            links = smoothness_term(planar, stiffness, slope)
            if slope is not None:
                add_slope(data, links, slope)
            relax(planar, data, links, self.sweeps)
            # Free them before the next iteration allocates its own, which lowers the peak of memory.
            del data, links
        return np.stack(list(planar), axis=2)

    def _stiffness(self, planes: np.ndarray, cost: np.ndarray) -> np.ndarray:
        luminance = np.einsum("c,chw->hw", _LUMINANCE, planes)
        dx, dy = derivatives(luminance[None])[:, 0]
        # cv2.magnitude rounds differently with the arrays' alignment in memory, so two runs could differ.
        contrast = np.sqrt(dx * dx + dy * dy)
        relief = 5 * contrast + np.minimum(self.edge_relief * cost, 5)
        return (self.smoothness / 4 * np.exp(-relief)).astype(np.float32)

    def _planes(self, image: np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)
        if self.sigma > 0:
            for plane in planes:
                cv2.GaussianBlur(plane, (0, 0), self.sigma, dst=plane, borderType=cv2.BORDER_REPLICATE)
        return planes


def _noise_level(first: np.ndarray, second: np.ndarray, flow: np.ndarray) -> float:
    """Estimate the noise in grey levels: the median of the high-pass residual after warping."""
    first_grey, second_grey = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY).astype(np.float32) for each in (first, second))
    difference = blur(first_grey, 0.7) - warp(blur(second_grey, 0.7), flow)
    return float(np.median(np.abs(difference - cv2.blur(difference, (5, 5)))[::3, ::3]))


def _slope(flow: np.ndarray, window: int) -> np.ndarray:
    """The flow's smoothed gradient: ``(2, 2, H, W)`` float32, by axis and then by component."""
    coarse = flow_gradient(np.ascontiguousarray(flow[::2, ::2]), 2, window // 4 * 2 + 1)
    # A gentle slope is as likely the start's error as the surface's own.
    squares = cv2.transform(coarse * coarse, np.ones((1, 4)))[..., None]
    coarse *= squares / (squares + _GENTLE_SLOPE**2)
    planes = [cv2.resize(plane, flow.shape[1::-1]) for plane in cv2.split(coarse)]
    return np.stack(planes).reshape(2, 2, *flow.shape[:2])
