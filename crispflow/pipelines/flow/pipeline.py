"""The flow pipeline and its presets."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.flow.cost import automatic_edge_scale, edge_cost
from crispflow.pipelines.flow.interpolation import GeodesicInterpolator, as_matches
from crispflow.pipelines.flow.matching import PatchMatcher
from crispflow.pipelines.flow.pruning import MatchPruner
from crispflow.pipelines.flow.variational import VariationalRefiner
from crispflow.pipelines.runner import StageRunner
from crispflow.types import (
    EdgeDetector,
    EdgeMap,
    EdgesLike,
    InputError,
    Matches,
    as_flow,
    as_image,
    choose,
    require_same_size,
)

Matcher = Callable[[np.ndarray, np.ndarray], Matches]
Pruner = Callable[[Matches, np.ndarray, np.ndarray], Matches]
Interpolator = Callable[[Matches, np.ndarray], np.ndarray]
Refiner = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "match": PatchMatcher(step=6, coarse_step=3, passes=4),
        "prune": MatchPruner(neighbours=12),
        "interpolate": GeodesicInterpolator(neighbours=40),
        "refine": VariationalRefiner(iterations=3, sweeps=15),
    },
}


@dataclass(frozen=True, eq=False)
class FlowResult:
    """Flow and what led to it.

    Attributes:
        flow: ``(H, W, 2)`` float32 ``(dx, dy)`` in pixels, first frame to second, finite everywhere.
        edges: the first frame's.
        matches: as found or given.
        kept: those that survived pruning.
        interpolated: the flow before refinement.
        edge_scale: the scale that was used.
        timings: each stage's seconds.
    """

    flow: np.ndarray
    edges: EdgeMap
    matches: Matches
    kept: Matches
    interpolated: np.ndarray
    edge_scale: float
    timings: dict[str, float]


@dataclass(frozen=True)
class FlowPipeline:
    """Two frames to dense flow (Revaud et al., "EpicFlow", CVPR 2015). Swap any stage by keyword.

    Stages get ``(H, W, 3)`` uint8 frames, and ``cost``: the ``(H, W)`` float32 price of crossing a pixel.

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges; by default it comes from each map's own mean.
        match: ``(first, second) -> Matches``.
        prune: ``(matches, first, cost) -> Matches``.
        interpolate: ``(matches, cost) -> flow``.
        refine: ``(first, second, flow, cost) -> flow``.
        cache: a folder in which the library's own stages keep their results.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    match: Matcher = PatchMatcher()
    prune: Pruner = MatchPruner()
    interpolate: Interpolator = GeodesicInterpolator()
    refine: Refiner = VariationalRefiner()
    cache: PathLike | None = None

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "FlowPipeline":
        """The preset ``default`` or ``fast``, with any field replaced by keyword."""
        return cls(detector, **{**choose(PRESETS, name, "flow preset"), **changes})

    def __call__(
        self, first: Any, second: Any, *, edges: EdgesLike | None = None, matches: Matches | None = None
    ) -> FlowResult:
        """Flow from ``first`` to ``second``. ``edges`` skips the detector, and ``matches`` the matcher."""
        first, second = as_image(first), as_image(second)
        require_same_size("the first frame", first.shape, "the second", second.shape)
        given = None if matches is None else as_matches(matches, first.shape)
        run = StageRunner(self.cache)

        edge_map = run.edges(self.detector, first, edges)
        scale = automatic_edge_scale(edge_map) if self.edge_scale is None else self.edge_scale
        cost = edge_cost(edge_map, scale)
        found = run("match", self.match, first, second) if given is None else given
        kept = run("prune", self.prune, found, first, cost) if len(found) else found
        if len(kept):
            dense = _checked(run("interpolate", self.interpolate, kept, cost), "interpolate", first)
            flow = _checked(run("refine", self.refine, first, second, dense, cost), "refine", first)
        else:
            warnings.warn("no matches: the frames are blank, tiny or unrelated, so the flow is zero", stacklevel=2)
            flow = dense = np.zeros((*first.shape[:2], 2), np.float32)
        return FlowResult(flow, edge_map, found, kept, dense, scale, run.timings)


def _checked(output: Any, stage: str, frame: np.ndarray) -> np.ndarray:
    flow = as_flow(output)
    require_same_size(f"the flow from the stage {stage!r}", flow.shape, "the frame", frame.shape)
    if not np.isfinite(flow).all():
        raise InputError(f"the flow from the stage {stage!r} holds NaN or infinite values")
    return flow
