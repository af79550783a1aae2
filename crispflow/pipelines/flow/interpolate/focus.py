"""Reweighting edges by a first flow estimate, to separate motion boundaries from texture."""

from dataclasses import dataclass

import numpy as np

from crispflow.pipelines.flow.cost import FLAT_COST
from crispflow.pipelines.flow.flow_gradient import flow_range
from crispflow.types.errors import require_positive


@dataclass(frozen=True)
class MotionFocus:
    """Weakens the edges across which the flow is smooth, and strengthens the others.

    Most edges are texture. They keep a fit from using its neighbours, and so leave it noisy.

    Attributes:
        window: the side in pixels of the square in which the flow's range is taken.
        jump: a range of this many pixels counts half as a motion boundary.
        texture: multiplies an edge with no jump.
        boundary: multiplies an edge with a clear one.
        power: the edges are first raised to this at the same mean, which favours the strong ones.
    """

    window: int = 5
    jump: float = 1.5
    texture: float = 0.2
    boundary: float = 2.0
    power: float = 1.5

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "window", "jump", "texture", "boundary", "power")

    def __call__(self, cost: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """The new ``(H, W)`` float32 cost of crossing each pixel, given the ``(H, W, 2)`` float32 flow."""
        ranges = flow_range(flow, self.window)
        squares = ranges[..., 0] ** 2 + ranges[..., 1] ** 2
        factor = self.texture + (self.boundary - self.texture) * squares / (squares + self.jump**2)
        edges = np.maximum(cost - FLAT_COST, 0)
        if self.power != 1:
            raised = edges**self.power
            edges = raised * np.float32(edges.mean() / max(raised.mean(), 1e-12))
        return edges * factor + FLAT_COST
