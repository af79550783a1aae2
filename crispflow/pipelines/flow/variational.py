"""One-scale variational refinement of dense flow, after EpicFlow."""

from dataclasses import dataclass, fields
from typing import Any

import cv2
import numpy as np

from crispflow.pipelines.flow.energy import data_term, derivatives, smoothness_term
from crispflow.pipelines.flow.geodesics import as_cost
from crispflow.pipelines.flow.relaxation import relax
from crispflow.pipelines.flow.reliability import hidden_by_collision, residual
from crispflow.types import InputError, as_flow, as_image, require_same_size
from crispflow.types.errors import require_positive

_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32) / 255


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
        occlusions: pixels that the starting flow hides have no data term; the original keeps it.
    """

    iterations: int = 5
    sweeps: int = 12
    smoothness: float = 1.0
    gradient: float = 0.71
    colour: float = 0.0
    sigma: float = 0.7
    edge_relief: float = 1.0
    occlusions: bool = True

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
        visible = ~hidden_by_collision(flow, residual(first, second, flow)) if self.occlusions else None
        ours, theirs = self._planes(first), self._planes(second)
        luminance = np.einsum("c,chw->hw", _LUMINANCE, ours)
        contrast = cv2.magnitude(*derivatives(luminance[None])[:, 0])
        relief = 5 * contrast + np.minimum(self.edge_relief * cost, 5)
        stiffness = (self.smoothness / 4 * np.exp(-relief)).astype(np.float32)
        planar = flow.transpose(2, 0, 1).copy()
        for _ in range(self.iterations):
            data = data_term(ours, theirs, planar, self.gradient, self.colour, visible)
            relax(planar, data, smoothness_term(planar, stiffness), self.sweeps)
        return np.stack(list(planar), axis=2)

    def _planes(self, image: np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)
        if self.sigma > 0:
            for plane in planes:
                cv2.GaussianBlur(plane, (0, 0), self.sigma, dst=plane, borderType=cv2.BORDER_REPLICATE)
        return planes
