"""The flow pipeline."""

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
from crispflow.pipelines.batching import map_calls, with_batched_edges
from crispflow.pipelines.flow.cost import require_cost_scale
from crispflow.pipelines.flow.dense_start import sampled_matches
from crispflow.pipelines.flow.estimation import Estimator
from crispflow.pipelines.flow.interpolate.focus import MotionFocus
from crispflow.pipelines.flow.interpolate.interpolation import GeodesicInterpolator, as_matches, is_outside
from crispflow.pipelines.flow.interpolate.pruning import MatchPruner
from crispflow.pipelines.flow.match.matching import PatchMatcher
from crispflow.pipelines.flow.models import read_model
from crispflow.pipelines.flow.outputs import Matcher, as_dense_flow, as_match_sets, joined, require_flow_size
from crispflow.pipelines.flow.presets import PRESETS
from crispflow.pipelines.flow.recover.recovery import MotionRecoverer
from crispflow.pipelines.flow.refine.variational import VariationalRefiner
from crispflow.pipelines.flow.reliability import coverage
from crispflow.pipelines.flow.resizing import at_full_size, resized_flow, resized_matches
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.flow.select.selection import MotionSelector
from crispflow.pipelines.runner import StageRunner, ready, require_stages
from crispflow.pipelines.stage_weights import with_weights
from crispflow.pipelines.working_size import MaxSize, WorkingSize, longer_side
from crispflow.types import (
    EdgeDetector,
    EdgesLike,
    InputError,
    IntensityRange,
    Matches,
    as_images,
    choose,
    naming,
    require_same_size,
)
from crispflow.types.stages import OnDevice, declares, placed
from crispflow.types.tensors import as_batch_pair

if TYPE_CHECKING:
    import torch

Pruner = Callable[[Matches, np.ndarray, np.ndarray], Matches]
Interpolator = Callable[[Matches, np.ndarray], np.ndarray]
Selector = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Matches], np.ndarray]
Refiner = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_REQUIRED, _OPTIONAL = ("prune", "interpolate", "refine"), ("match", "select", "recover", "focus", "draft")
# Unrelated frames still give some matches by chance, but on less of the frame than this.
_LEAST_COVERAGE = 0.2
# The pairs of a batch that run side by side hold no more pixels than this, which bounds memory.
_MOST_PARALLEL_PIXELS = 16_000_000


@dataclass(frozen=True)
class FlowPipeline(OnDevice):
    """Two frames to dense flow (Revaud et al., "EpicFlow", CVPR 2015). Swap any stage by keyword.

    Stages get ``(H, W, 3)`` uint8 frames, and ``cost``: the ``(H, W)`` float32 price of crossing a pixel.
    They may return matches as rows of ``x1 y1 x2 y2``, and tensors in place of arrays.

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges; by default it comes from each map's own mean.
        match: ``(first, second) -> Matches``. From `MatchSets`, the flow is the median of one for each set.
        prune: ``(matches, first, cost) -> Matches``.
        interpolate: ``(matches, cost) -> flow``.
        select: ``(first, second, flow, cost, matches) -> flow``, given the unpruned matches; None skips it.
        recover: as ``select``, after it, for what the flow leaves unexplained; None skips it.
        refine: ``(first, second, flow, cost) -> flow``.
        focus: ``(cost, flow) -> cost``, given a first estimate of the flow; None takes the edges as they are.
        draft: like ``refine``, for that estimate; None takes it as it is interpolated.
        max_size: larger frames are shrunk to this longer side, and the flow's boundaries are placed again on the
            full-size edges. ``auto`` is 0.45 megapixels, and None is no bound. Stages see the shrunken frames.
        cache: a folder in which ``cacheable`` stages keep their results.
        device: where stages with the method ``placed`` run, and in which ``precision``. Of the default stages,
            only ``recover`` has a use for a GPU. The detector has its own device.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    match: Matcher = PatchMatcher()
    prune: Pruner = MatchPruner()
    interpolate: Interpolator = GeodesicInterpolator()
    select: Selector | None = MotionSelector()
    recover: Selector | None = MotionRecoverer()
    refine: Refiner = VariationalRefiner()
    focus: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = MotionFocus()
    draft: Refiner | None = None
    max_size: MaxSize = None
    cache: PathLike | None = None
    device: str = "auto"
    precision: str = "auto"

    cacheable = True

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "FlowPipeline":
        """The preset ``default``, ``fast``, ``accurate`` or ``epicflow``, with any field replaced by keyword."""
        return cls(detector, **{**choose(PRESETS, name, "flow preset"), **changes})

    def with_weights(self, weights: PathLike) -> "FlowPipeline":
        """This pipeline, with a file from ``crispflow train`` in ``match`` and ``select``.

        A stage with no method ``with_weights`` gives a warning. It is an error if neither has a network to take them.
        """
        read_model(weights)
        match, select = with_weights(self.match, weights), with_weights(self.select, weights)
        if match is self.match and select is self.select:
            raise InputError(f"{weights}: no stage of this pipeline has a network that takes these weights")
        return replace(self, match=match, select=select)

    def for_clip(self) -> "FlowPipeline":
        """This pipeline for the consecutive pairs of one clip, with what ``for_clip()`` of each stage gives.

        Our ``match`` and ``recover`` remember the last pair. With no such method, each flow is that of a single call.
        """
        stages = {name: placed(getattr(self, name), self.device, self.precision) for name in ("match", "recover")}
        return replace(
            self, **{name: own.for_clip() if hasattr(own, "for_clip") else own for name, own in stages.items()}
        )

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

        ``edges`` skips the detector, and ``matches`` both ``match`` and ``recover``. A dense flow as the ``start``
        only has its boundaries sharpened, by ``select`` and ``refine``. ``backward`` also finds the flow the other way,
        from the same matches and the ``second_edges``, which by default are the detector's. ``intensity_range`` is
        that of `as_image`, and is one for both frames.
        """
        first, second = as_images([first, second], intensity_range=intensity_range)
        require_same_size("the first frame", first.shape, "the second", second.shape)
        works = self._working(first, edges), self._working(second, second_edges if backward else None)
        given = None if matches is None else as_match_sets(as_matches(matches, first.shape), first)
        with naming("start"):
            start = None if start is None else as_dense_flow(start, first.shape)
        return self._ready()._between(works, backward, given, start)

    def map(self, pairs: Iterable[Any], **options: Any) -> Iterator[FlowResult]:
        """The result of a call on each ``(first, second)``, lazily and in order. A detector on a GPU runs ahead.

        The ``options`` go to every call. An input may also be a dictionary of one call's arguments.
        """
        return map_calls(self, pairs, options, ("first", "second"))

    def batch(self, first: "torch.Tensor", second: "torch.Tensor") -> "torch.Tensor":
        """Two ``(N, 3, H, W)`` RGB tensors, float in [0, 1] or uint8, to ``(N, 2, H, W)`` float32 on their device.

        Each flow is that of a call on its pair. Matching is discrete, so the result has no gradient.
        """
        import torch

        first, second = as_batch_pair(first, second)
        require_flow_size(first.shape[2:])
        if torch.is_grad_enabled() and (first.requires_grad or second.requires_grad):
            warnings.warn("this flow has no gradient; detach the frames to say that none is needed", stacklevel=2)
        stages, run = self._ready(), StageRunner(self.cache)
        firsts, seconds = (list(map(self._working, _as_frames(each))) for each in (first, second))
        for work in self._detected_ahead(firsts):
            work.edges = run.edges(self.detector, work.image, work.edges)

        def flow_of(index: int) -> np.ndarray:
            return stages._between((firsts[index], seconds[index])).flow

        # A pair on each core beats all cores on each pair, since parts of a call are serial.
        parallel = len(first) - len(first) % thread_count() if stages._is_parallel(first.shape[2:].numel()) else 0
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

        The stages are those of `for_clip`: ours describe each frame once, and start from the last pair's motion.
        With ``prefetch``, another thread reads frames ahead, and a detector on a GPU runs ahead in batches, outside
        the results' ``timings``. That suits files, and would delay a live camera.
        """
        stages = self._ready().for_clip()
        # A camera may write each frame into the same buffer.
        works = (self._working(np.array(image)) for image in as_images(frames, intensity_range=intensity_range))
        for first, second in pairwise(self._detected_ahead(streaming.prefetch(works)) if prefetch else works):
            require_same_size("the first frame", first.full_image.shape, "the second", second.full_image.shape)
            yield stages._between((first, second), backward)

    def _ready(self) -> "FlowPipeline":
        require_cost_scale(self.edge_scale)
        return ready(self, *_REQUIRED, optional=_OPTIONAL)

    def _working(self, frame: np.ndarray, edges: EdgesLike | None = None) -> WorkingSize:
        require_flow_size(frame.shape)
        return WorkingSize(frame, edges, longer_side(self.max_size, frame.shape))

    def _detected_ahead(self, works: Iterable[WorkingSize]) -> Iterator[WorkingSize]:
        for work, edges in with_batched_edges(self.detector, works, lambda work: work.image):
            work.edges = edges
            yield work

    def _is_parallel(self, pixels: int) -> bool:
        """Whether pairs of this size may run on all cores at once."""
        stages = [getattr(self, name) for name in _REQUIRED + _OPTIONAL]
        are_safe = all(stage is None or declares(stage, "thread_safe") for stage in stages)
        return are_safe and pixels * thread_count() <= _MOST_PARALLEL_PIXELS

    def _between(
        self,
        works: tuple[WorkingSize, WorkingSize],
        backward: bool = False,
        given: tuple[Matches, ...] | None = None,
        start: np.ndarray | None = None,
    ) -> FlowResult:
        """The flow between two frames. The ``given`` matches, the ``start`` and the result are at full size."""
        (first, second), run = works, StageRunner(self.cache)
        frames, shape = (first.image, second.image), first.image.shape
        is_matched = given is None and start is None
        if is_matched:
            require_stages(self, "match")
        elif self.recover is not None:
            return replace(self, recover=None)._between(works, backward, given, start)
        if backward and self.detector is None and second.edges is None:
            raise InputError("backward flow needs a detector, for the second frame's edges")
        onward = Estimator(self, run, frames, run.edges(self.detector, first.image, first.edges))
        working_start = None if start is None else resized_flow(start, shape)
        if given is not None:
            sets = tuple(resized_matches(each, first.full_image.shape, shape) for each in given)
        elif working_start is not None:
            sets = (sampled_matches(working_start),)
        else:
            sets = run.checked("match", self.match, *frames, convert=partial(as_match_sets, first=first.image))
        result = onward.from_matches(sets) if working_start is None else onward.from_start(working_start, joined(sets))
        if is_matched:
            _warn_of_few_matches(result)
        other = None
        if backward:
            returning = Estimator(self, run, frames[::-1], run.edges(self.detector, second.image, second.edges))
            other = returning.from_matches([_reversed(each, shape) for each in sets])
            result = replace(result, backward=other.flow)
        if not first.is_shrunken:
            return result
        return run.timed_alone("enlarge", partial(at_full_size, works, result, other, start))


def _reversed(matches: Matches, shape: tuple[int, ...]) -> Matches:
    """The same matches from the second frame to the first, less those that end outside it."""
    return Matches(matches.target, matches.source, matches.scores)[~is_outside(matches.target, shape)]


def _warn_of_few_matches(result: FlowResult) -> None:
    if coverage(result.kept, result.flow.shape) < _LEAST_COVERAGE:
        outcome = "so the flow is zero" if len(result.kept) == 0 else "so the flow has low confidence"
        few = "few" if len(result.matches) else "no"
        warnings.warn(f"{few} matches: the frames are blank, tiny or unrelated, {outcome}", stacklevel=4)


def _as_frames(images: "torch.Tensor") -> np.ndarray:
    """``(N, 3, H, W)`` in [0, 1] to ``(N, H, W, 3)`` uint8, rounded as `as_image` does but before the transfer."""
    return (images.detach().float() * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
