"""The original EpicFlow program's settings and conventions, on our stages."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.pipelines.flow.interpolate.interpolation import GeodesicInterpolator
from crispflow.pipelines.flow.interpolate.pruning import MatchPruner
from crispflow.pipelines.flow.outputs import require_flow_size
from crispflow.pipelines.flow.refine.variational import VariationalRefiner
from crispflow.types import Matches

_COST_OFFSET = np.float32(0.001)


@dataclass(frozen=True)
class OriginalEpicFlow:
    """EpicFlow v1.00. Fields have the names of its flags, and the defaults of its code (not of its help)."""

    nw: bool = False
    prefnn: int = 25
    nn: int = 100
    k: float = 0.8
    iter: int = 5
    alpha: float = 1.0
    gamma: float = 0.71
    delta: float = 0.0
    sigma: float = 1.0

    def stages(self) -> dict[str, Any]:
        """``prune``, ``interpolate`` and ``refine``, with all our departures from the original turned off."""
        return {
            "prune": MatchPruner(neighbours=self.prefnn, decay=self.k, tolerance=5.0, score=None),
            "interpolate": GeodesicInterpolator(self.nn, self.k, not self.nw, slope=None, outlier=None, pooling=None),
            "refine": VariationalRefiner(
                iterations=self.iter,
                sweeps=30,
                smoothness=self.alpha,
                gradient=self.gamma,
                colour=self.delta,
                sigma=self.sigma,
                edge_relief=0.0,
                noise=0.0,
                slant=0,
                cubic=False,
            ),
        }

    def __call__(self, first: np.ndarray, second: np.ndarray, edges: np.ndarray, matches: Matches) -> np.ndarray:
        """``(H, W, 2)`` float32 flow. The ``(H, W)`` edges are the cost as they are, with no scaling."""
        require_flow_size(first.shape)
        prune, interpolate, refine = self.stages().values()
        last_pixel = np.array(first.shape[1::-1]) - 1
        source, target = matches.source.clip(0, last_pixel), matches.target.clip(0, last_pixel)
        seeds = Matches(np.floor(source), np.floor(source) + target - source)
        cost = edges + _COST_OFFSET
        return refine(first, second, interpolate(prune(seeds, first, cost), cost), cost)
