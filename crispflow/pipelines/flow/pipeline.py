"""The flow pipeline and its presets."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.ops import streaming
from crispflow.ops.kernels import parallel_map, thread_count
from crispflow.pipelines.batching import with_batched_edges
from crispflow.pipelines.flow.cost import automatic_edge_scale, edge_cost, require_cost_scale
from crispflow.pipelines.flow.dense_start import near_jumps, sampled_matches
from crispflow.pipelines.flow.interpolate.focus import MotionFocus
from crispflow.pipelines.flow.interpolate.interpolation import GeodesicInterpolator, as_matches
from crispflow.pipelines.flow.interpolate.pruning import MatchPruner
from crispflow.pipelines.flow.match.ensemble import MatcherEnsemble, joined
from crispflow.pipelines.flow.match.matching import MatchTracker, PatchMatcher
from crispflow.pipelines.flow.match.rematching import TwoRoundMatcher
from crispflow.pipelines.flow.models import read_model
from crispflow.pipelines.flow.outputs import as_dense_flow, as_found_matches, as_frame_cost, check_grid
from crispflow.pipelines.flow.refine.variational import VariationalRefiner
from crispflow.pipelines.flow.reliability import coverage
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.flow.select.selection import MotionSelector
from crispflow.pipelines.runner import StageRunner, require_stages
from crispflow.types import (
    EdgeDetector,
    EdgeMap,
    EdgesLike,
    InputError,
    IntensityRange,
    Matches,
    as_images,
    choose,
    naming,
    require_same_size,
)
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels, require_warpable
from crispflow.types.stages import declares
from crispflow.types.tensors import as_batch_pair

if TYPE_CHECKING:
    import torch

Matcher = Callable[[np.ndarray, np.ndarray], Matches]
Pruner = Callable[[Matches, np.ndarray, np.ndarray], Matches]
Interpolator = Callable[[Matches, np.ndarray], np.ndarray]
Selector = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Matches], np.ndarray]
Refiner = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_MATCHER = PatchMatcher(tolerance=3.0, island=2, levels=3, most_pixels=3_000_000)
_INTERPOLATOR = GeodesicInterpolator(slope=0.6, outlier=1.0, pooling=8)
_REFINER = VariationalRefiner(
    iterations=3, sweeps=20, smoothness=0.6, edge_relief=0.7, occlusions=False, noise=1.0, slant=60, cubic=True
)
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "match": PatchMatcher(step=3, cell=1, halved=True, tolerance=2.0, island=2, levels=2),
        "interpolate": GeodesicInterpolator(neighbours=40, slope=0.3, outlier=1.0),
        "focus": None,
        "select": None,
        "refine": VariationalRefiner(iterations=2, smoothness=0.6, occlusions=False),
    },
    "accurate": {
        "match": MatcherEnsemble(
            (
                _MATCHER,
                TwoRoundMatcher(replace(_MATCHER, step=3, passes=6)),
                replace(_MATCHER, cell=3, coarse_cell=4, noise=0.15, colour=5.0),
            )
        ),
    },
    "epicflow": {
        "match": PatchMatcher(weights=None),
        "select": None,
        "prune": MatchPruner(decay=0.8, tolerance=5.0),
        "interpolate": GeodesicInterpolator(neighbours=100, decay=0.8, slope=None),
        "refine": VariationalRefiner(sweeps=30, sigma=1.0, edge_relief=0.0, occlusions=False),
        "focus": None,
    },
}
# Unrelated frames still give some matches by chance, but on less of the frame than this.
_LEAST_COVERAGE = 0.2
# The pairs of a batch that run side by side hold no more pixels than this, which bounds memory.
_MOST_PARALLEL_PIXELS = 16_000_000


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
        select: ``(first, second, flow, cost, matches) -> flow``, given the unpruned matches; None skips it.
        refine: ``(first, second, flow, cost) -> flow``.
        focus: ``(cost, flow) -> cost``, given a first estimate of the flow; None takes the edges as they are.
        draft: like ``refine``, for that estimate; None takes it as it is interpolated.
        cache: a folder in which the library's own stages keep their results.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    match: Matcher = _MATCHER
    prune: Pruner = MatchPruner(score=0.5)
    interpolate: Interpolator = _INTERPOLATOR
    select: Selector | None = MotionSelector()
    refine: Refiner = _REFINER
    focus: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = MotionFocus(texture=0.2, power=1.5)
    draft: Refiner | None = None
    cache: PathLike | None = None

    cacheable = True

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "FlowPipeline":
        """The preset ``default``, ``fast``, ``accurate`` or ``epicflow``, with any field replaced by keyword."""
        return cls(detector, **{**choose(PRESETS, name, "flow preset"), **changes})

    def with_weights(self, weights: PathLike) -> "FlowPipeline":
        """This pipeline, with a file from ``crispflow train`` in those of its stages that have a network."""
        read_model(weights)

        def changed(stage: Any) -> Any:
            if isinstance(stage, MatcherEnsemble):
                return MatcherEnsemble(tuple(map(changed, stage.matchers)))
            if isinstance(stage, TwoRoundMatcher):
                return replace(stage, matcher=changed(stage.matcher))
            has_network = isinstance(stage, PatchMatcher | MotionSelector) and stage.weights is not None
            return replace(stage, weights=weights) if has_network else stage

        return replace(self, match=changed(self.match), select=changed(self.select))

    def __call__(
        self,
        first: Any,
        second: Any,
        *,
        edges: EdgesLike | None = None,
        matches: Matches | None = None,
        start: Any = None,
        backward: bool = False,
        second_edges: EdgesLike | None = None,
        intensity_range: IntensityRange = None,
    ) -> FlowResult:
        """Flow from ``first`` to ``second``.

        ``edges`` skips the detector, and ``matches`` the matcher. A dense flow as the ``start`` only has its
        boundaries sharpened, by ``select`` and ``refine``. ``backward`` also finds the flow the other way,
        from the same matches and the ``second_edges``, which by default are the detector's. ``intensity_range`` is
        that of `as_image`, and is one for both frames.
        """
        first, second = as_images([first, second], intensity_range=intensity_range)
        frames = first, second
        require_same_size("the first frame", frames[0].shape, "the second", frames[1].shape)
        _require_size(first.shape)
        require_cost_scale(self.edge_scale)
        given = None if matches is None else as_matches(matches, frames[0].shape)
        with naming("start"):
            start = None if start is None else as_dense_flow(start, frames[0].shape)
        require_stages(self, "prune", "interpolate", "refine", optional=("select", "focus", "draft"))
        if given is None:
            require_stages(self, "match")
        if backward and self.detector is None and second_edges is None:
            raise InputError("backward flow needs a detector, for the second frame's edges")
        run = StageRunner(self.cache)
        edge_map = run.edges(self.detector, frames[0], edges)
        if given is not None:
            check_grid(given, first.shape)
        elif start is not None:
            given = sampled_matches(start)
        found = self._match(run, frames) if given is None else [given]
        result = self._from_matches(run, frames, edge_map, found, start)
        if len(result.matches) == 0 or (given is None and coverage(result.kept, first.shape) < _LEAST_COVERAGE):
            outcome = "so the flow is zero" if len(result.kept) == 0 else "so the flow has low confidence"
            few = "few" if len(result.matches) else "no"
            warnings.warn(f"{few} matches: the frames are blank, tiny or unrelated, {outcome}", stacklevel=2)
        if not backward:
            return result
        returned = [Matches(part.target, part.source, part.scores) for part in found]
        other = self._from_matches(run, frames[::-1], run.edges(self.detector, second, second_edges), returned)
        return replace(result, backward=other.flow)

    def batch(self, first: "torch.Tensor", second: "torch.Tensor") -> "torch.Tensor":
        """Two ``(N, 3, H, W)`` RGB tensors, float in [0, 1] or uint8, to ``(N, 2, H, W)`` float32 on their device.

        Each flow is that of a call on its pair. Matching is discrete, so the result has no gradient.
        """
        import torch

        first, second = as_batch_pair(first, second)
        _require_size(first.shape[2:])
        if torch.is_grad_enabled() and (first.requires_grad or second.requires_grad):
            warnings.warn("this flow has no gradient; detach the frames to say that none is needed", stacklevel=2)
        firsts, seconds = _as_frames(first), _as_frames(second)
        run = StageRunner(self.cache)
        batched = with_batched_edges(self.detector, firsts, lambda frame: frame)
        edges = [run.edges(self.detector, frame, found) for frame, found in batched]

        def flow_of(index: int) -> np.ndarray:
            return self(firsts[index], seconds[index], edges=edges[index]).flow

        # A pair on each core beats all cores on each pair, since parts of a call are serial.
        parallel = len(first) - len(first) % thread_count() if self._is_parallel(first.shape[2:].numel()) else 0
        flows = parallel_map(flow_of, range(parallel)) + [flow_of(index) for index in range(parallel, len(first))]
        return torch.from_numpy(np.stack(flows)).permute(0, 3, 1, 2).contiguous().to(first.device)

    def stream(
        self,
        frames: Iterable[Any],
        *,
        backward: bool = False,
        intensity_range: IntensityRange = None,
        prefetch: bool = False,
    ) -> Iterator[FlowResult]:
        """The flow from each frame to the next, in constant memory.

        Our own matcher describes each frame once, and starts from the last pair's motion. With ``prefetch``, another
        thread reads frames ahead, and a detector on a GPU runs ahead in batches, outside the results' ``timings``.
        That suits files, and would delay a live camera.
        """
        tracking = replace(self, match=MatchTracker(self.match)) if isinstance(self.match, PatchMatcher) else self
        # A camera may write each frame into the same buffer.
        images: Iterable[np.ndarray] = map(np.array, as_images(frames, intensity_range=intensity_range))
        if prefetch:
            with_edges = with_batched_edges(self.detector, streaming.prefetch(images), lambda image: image)
        else:
            with_edges = ((image, None) for image in images)
        for (first, edges), (second, second_edges) in pairwise(with_edges):
            yield tracking(first, second, edges=edges, backward=backward, second_edges=second_edges)

    def _is_parallel(self, pixels: int) -> bool:
        """Whether pairs of this size may run on all cores at once. A user's stage need not be safe in threads."""
        matchers = self.match.matchers if isinstance(self.match, MatcherEnsemble) else [self.match]
        stages = [*matchers, self.prune, self.interpolate, self.draft, self.focus, self.select, self.refine]
        are_ours = all(stage is None or declares(stage, "thread_safe") for stage in stages)
        return are_ours and pixels * thread_count() <= _MOST_PARALLEL_PIXELS

    def _match(self, run: StageRunner, frames: tuple[np.ndarray, np.ndarray]) -> list[Matches]:
        """The matches of each of an ensemble's matchers, or of the only one."""
        found, shape = [], frames[0].shape
        for match in self.match.matchers if isinstance(self.match, MatcherEnsemble) else [self.match]:
            found.append(run.checked("match", match, *frames, convert=partial(as_found_matches, shape=shape)))
            if not isinstance(match, PatchMatcher | MatchTracker | TwoRoundMatcher):
                check_grid(found[-1], shape)
        return found

    def _pruned(self, run: StageRunner, matches: Matches, first: np.ndarray, cost: np.ndarray) -> Matches:
        if len(matches) == 0:
            return matches
        to_matches = partial(as_found_matches, shape=first.shape)
        return run.checked("prune", self.prune, matches, first, cost, convert=to_matches)

    def _interpolated(
        self, run: StageRunner, frames: tuple[np.ndarray, np.ndarray], kept: Matches, cost: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The dense flow of the matches that pruning has kept, and the cost as ``focus`` leaves it."""
        shape = frames[0].shape
        to_flow, to_cost = partial(as_dense_flow, shape=shape), partial(as_frame_cost, shape=shape)
        flow = run.checked("interpolate", self.interpolate, kept, cost, convert=to_flow)
        if not self.focus:
            return flow, cost
        if self.draft:
            flow = run.checked("draft", self.draft, *frames, flow, cost, convert=to_flow)
        focused = run.checked("focus", self.focus, cost, flow, convert=to_cost)
        return run.checked("interpolate", self.interpolate, kept, focused, convert=to_flow), focused

    def _from_matches(
        self,
        run: StageRunner,
        frames: tuple[np.ndarray, np.ndarray],
        edges: EdgeMap,
        found: list[Matches],
        start: np.ndarray | None = None,
    ) -> FlowResult:
        first, scale = frames[0], automatic_edge_scale(edges) if self.edge_scale is None else self.edge_scale
        cost = focused = edge_cost(edges, scale)
        to_flow = partial(as_dense_flow, shape=first.shape)

        def select(flow: np.ndarray, matches: Matches) -> np.ndarray:
            if not self.select:
                return flow
            # The focused edges would only confirm the boundaries that the flow already has.
            return run.checked("select", self.select, *frames, flow, cost, matches, convert=to_flow)

        def refine(flow: np.ndarray) -> np.ndarray:
            return run.checked("refine", self.refine, *frames, flow, focused, convert=to_flow)

        kept = [self._pruned(run, matches, first, cost) for matches in found]
        if start is not None:
            dense = select(start, found[0])
            # Elsewhere, refinement is as likely to spoil another method's flow as to mend it.
            flow = np.where(near_jumps(start), refine(dense), dense)
            return FlowResult(flow, edges, found[0], kept[0], dense, scale, run.timings, frames)

        flows = []
        for matches, survivors in zip(found, kept, strict=True):
            if len(survivors) == 0:
                continue
            dense, focused = self._interpolated(run, frames, survivors, cost)
            flows.append(select(dense, matches))
        matches = joined(found)
        if not flows:
            flow = dense = np.zeros((*cost.shape, 2), np.float32)
        else:
            dense = flows.pop() if len(flows) == 1 else select(np.median(flows, axis=0), matches)
            flow = refine(dense)
        return FlowResult(flow, edges, matches, joined(kept), dense, scale, run.timings, frames)


def _require_size(shape: tuple[int, ...]) -> None:
    require_pixels(shape, PIPELINE_PIXELS, "flow")
    require_warpable(shape)


def _as_frames(images: "torch.Tensor") -> np.ndarray:
    """``(N, 3, H, W)`` in [0, 1] to ``(N, H, W, 3)`` uint8, rounded as `as_image` does but before the transfer."""
    return (images.detach().float() * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
