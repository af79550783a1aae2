"""Refinement that minds occlusions: the variational energy between repairs of moving outlines."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.pipelines.flow.outlines import borrowed, weighted_median
from crispflow.pipelines.flow.reliability import hidden_by_collision, residual
from crispflow.pipelines.flow.variational import VariationalRefiner, checked_inputs
from crispflow.types import InputError
from crispflow.types.errors import require_positive


@dataclass(frozen=True)
class OcclusionRefiner:
    """Each round lets pixels borrow a neighbour's flow, takes a median, and then minimises the energy.

    Attributes:
        energy: the variational stage.
        reach: how far in pixels a flow may be borrowed; 0 for not at all.
        margin: how many times better a borrowed flow must fit.
        median: the weighted median's radius in pixels; 0 for none.
        colour: the difference in grey levels at which a neighbour weighs 1/e in it.
        hidden: the weight of a hidden pixel, in the median and in the energy's data term.
    """

    energy: VariationalRefiner = VariationalRefiner(iterations=3, sweeps=20, sigma=0.7, edge_relief=1.0)
    rounds: int = 2
    reach: int = 9
    margin: float = 1.5
    median: int = 6
    colour: float = 10.0
    hidden: float = 0.05

    def __post_init__(self) -> None:
        require_positive(self, "rounds", "margin", "colour")
        if min(self.reach, self.median, self.hidden) < 0:
            raise InputError("reach, median and hidden must not be negative")

    def __call__(self, first: Any, second: Any, flow: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """Refined ``(H, W, 2)`` float32 flow, given the ``(H, W)`` cost of crossing each pixel."""
        first, second, flow, cost = checked_inputs(first, second, flow, cost)
        minimise = self.energy.prepared(first, second, cost)
        for _ in range(self.rounds):
            if self.reach:
                flow = borrowed(first, second, flow, int(self.reach), self.margin)
            unlike = residual(first, second, flow)
            visible = np.where(hidden_by_collision(flow, unlike), np.float32(self.hidden), np.float32(1))
            if self.median:
                flow = weighted_median(first, flow, visible / (1 + (unlike / 8) ** 2), int(self.median), self.colour)
            flow = minimise(flow, visible)
        return flow
