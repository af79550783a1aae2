"""The flow pipeline and its presets."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.flow.cost import automatic_edge_scale, edge_cost, require_cost_scale
from crispflow.pipelines.flow.focus import MotionFocus
from crispflow.pipelines.flow.interpolation import GeodesicInterpolator, as_matches
from crispflow.pipelines.flow.matching import MatchTracker, PatchMatcher
from crispflow.pipelines.flow.outputs import as_dense_flow, as_found_matches, as_frame_cost, check_grid
from crispflow.pipelines.flow.pruning import MatchPruner
from crispflow.pipelines.flow.reliability import coverage
from crispflow.pipelines.flow.rematching import TwoRoundMatcher
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.flow.variational import VariationalRefiner
from crispflow.pipelines.runner import StageRunner, require_stages
from crispflow.types import (
    EdgeDetector,
    EdgeMap,
    EdgesLike,
    InputError,
    Matches,
    as_image,
    choose,
    require_same_size,
)
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels, require_warpable

Matcher = Callable[[np.ndarray, np.ndarray], Matches]
Pruner = Callable[[Matches, np.ndarray, np.ndarray], Matches]
Interpolator = Callable[[Matches, np.ndarray], np.ndarray]
Refiner = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_QUICK_REFINER = VariationalRefiner(iterations=2, occlusions=False)
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "match": PatchMatcher(step=3, cell=1, halved=True),
        "prune": MatchPruner(saliency=0, neighbours=12),
        "interpolate": GeodesicInterpolator(neighbours=40, slope=0.1),
        "refine": _QUICK_REFINER,
        "focus": None,
    },
    "accurate": {
        "match": TwoRoundMatcher(),
        "interpolate": GeodesicInterpolator(neighbours=200, outlier=1.0),
        "focus": MotionFocus(texture=0.01),
        "draft": VariationalRefiner(sweeps=20),
        "refine": VariationalRefiner(sweeps=20, colour=0.2),
    },
    "epicflow": {
        "prune": MatchPruner(decay=0.8, tolerance=5.0),
        "interpolate": GeodesicInterpolator(neighbours=100, decay=0.8, slope=None),
        "refine": VariationalRefiner(sweeps=30, sigma=1.0, edge_relief=0.0, occlusions=False),
        "focus": None,
    },
}
# Unrelated frames still give some matches by chance, but on less of the frame than this.
_LEAST_COVERAGE = 0.2


@dataclass(frozen=True)
class FlowPipeline:
    """Two frames to dense flow (Revaud et al., "EpicFlow", CVPR 2015). Swap any stage by keyword.

    Stages get ``(H, W, 3)`` uint8 frames, and ``cost``: the ``(H, W)`` float32 price of crossing a pixel.
    They may return matches as rows of ``x1 y1 x2 y2``, and tensors in place of arrays.

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges; by default it comes from each map's own mean.
        match: ``(first, second) -> Matches``.
        prune: ``(matches, first, cost) -> Matches``.
        interpolate: ``(matches, cost) -> flow``.
        refine: ``(first, second, flow, cost) -> flow``.
        focus: ``(cost, flow) -> cost``, given a first estimate of the flow; None takes the edges as they are.
        draft: takes the place of ``refine`` for that estimate.
        cache: a folder in which the library's own stages keep their results.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    match: Matcher = PatchMatcher()
    prune: Pruner = MatchPruner()
    interpolate: Interpolator = GeodesicInterpolator()
    refine: Refiner = VariationalRefiner()
    focus: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = MotionFocus()
    draft: Refiner = _QUICK_REFINER
    cache: PathLike | None = None

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "FlowPipeline":
        """The preset ``default``, ``fast``, ``accurate`` or ``epicflow``, with any field replaced by keyword."""
        return cls(detector, **{**choose(PRESETS, name, "flow preset"), **changes})

    def __call__(
        self,
        first: Any,
        second: Any,
        *,
        edges: EdgesLike | None = None,
        matches: Matches | None = None,
        backward: bool = False,
    ) -> FlowResult:
        """Flow from ``first`` to ``second``.

        ``edges`` skips the detector, and ``matches`` the matcher. ``backward`` also finds the flow the other
        way, from the same matches and the detector's edges of ``second``.
        """
        frames = as_image(first), as_image(second)
        require_same_size("the first frame", frames[0].shape, "the second", frames[1].shape)
        require_pixels(frames[0].shape, PIPELINE_PIXELS, "flow")
        require_warpable(frames[0].shape)
        require_cost_scale(self.edge_scale)
        given = None if matches is None else as_matches(matches, frames[0].shape)
        require_stages(self, "prune", "interpolate", "refine", optional=("focus",))
        if given is None:
            require_stages(self, "match")
        if self.focus:
            require_stages(self, "draft")
        if backward and self.detector is None:
            raise InputError("backward flow needs a detector, for the second frame's edges")
        run = StageRunner(self.cache)
        edge_map = run.edges(self.detector, frames[0], edges)
        found = self._match(run, frames) if given is None else given
        if given is not None or not isinstance(self.match, PatchMatcher | MatchTracker | TwoRoundMatcher):
            check_grid(found, frames[0].shape)
        result = self._from_matches(run, frames, edge_map, found)
        if len(found) == 0 or (given is None and coverage(result.kept, frames[0].shape) < _LEAST_COVERAGE):
            outcome = "so the flow is zero" if len(result.kept) == 0 else "so the flow has low confidence"
            few = "few" if len(found) else "no"
            warnings.warn(f"{few} matches: the frames are blank, tiny or unrelated, {outcome}", stacklevel=2)
        if not backward:
            return result
        returned = Matches(found.target, found.source)
        other = self._from_matches(run, frames[::-1], run.edges(self.detector, frames[1]), returned)
        return replace(result, backward=other.flow)

    def stream(self, frames: Iterable[Any], *, backward: bool = False) -> Iterator[FlowResult]:
        """The flow from each frame to the next, in constant memory.

        Our own matcher describes each frame once, and starts from the last pair's motion.
        """
        following = replace(self, match=MatchTracker(self.match)) if isinstance(self.match, PatchMatcher) else self
        for first, second in pairwise(np.array(as_image(frame)) for frame in frames):
            yield following(first, second, backward=backward)

    def _match(self, run: StageRunner, frames: tuple[np.ndarray, np.ndarray]) -> Matches:
        return run.checked("match", self.match, *frames, convert=partial(as_found_matches, shape=frames[0].shape))

    def _from_matches(
        self, run: StageRunner, frames: tuple[np.ndarray, np.ndarray], edges: EdgeMap, found: Matches
    ) -> FlowResult:
        first, scale = frames[0], automatic_edge_scale(edges) if self.edge_scale is None else self.edge_scale
        cost = edge_cost(edges, scale)
        to_matches = partial(as_found_matches, shape=first.shape)
        to_flow, to_cost = partial(as_dense_flow, shape=first.shape), partial(as_frame_cost, shape=first.shape)
        kept = run.checked("prune", self.prune, found, first, cost, convert=to_matches) if len(found) else found
        if len(kept) == 0:
            still = np.zeros((*cost.shape, 2), np.float32)
            return FlowResult(still, edges, found, kept, still, scale, run.timings, frames)

        def densify(name: str, refine: Refiner, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            dense = run.checked("interpolate", self.interpolate, kept, cost, convert=to_flow)
            return dense, run.checked(name, refine, *frames, dense, cost, convert=to_flow)

        if self.focus:
            cost = run.checked("focus", self.focus, cost, densify("draft", self.draft, cost)[1], convert=to_cost)
        dense, flow = densify("refine", self.refine, cost)
        return FlowResult(flow, edges, found, kept, dense, scale, run.timings, frames)
