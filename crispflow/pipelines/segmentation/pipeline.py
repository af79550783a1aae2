"""The segmentation pipeline and its presets."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.hierarchy.builder import Builder, HierarchyBuilder, in_detector_units
from crispflow.pipelines.hierarchy.superpixels import reconnected, require_count, superpixels
from crispflow.pipelines.normalisation import StrengthNormaliser, require_edge_scale
from crispflow.pipelines.outputs import as_hierarchies, as_mask
from crispflow.pipelines.proposals import Diversifier, ProposalPipeline
from crispflow.pipelines.runner import StageRunner, converted, require_stages
from crispflow.pipelines.scales import require_scales, with_other_scales
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.pipelines.segmentation.hints.learned_picker import LearnedPicker
from crispflow.pipelines.segmentation.hints.picking import ObjectPicker
from crispflow.pipelines.segmentation.hints.prediction import Prediction, Predictor, PreparedPicker
from crispflow.pipelines.segmentation.hints.sam2_picker import Sam2Picker
from crispflow.pipelines.segmentation.hints.session import Session
from crispflow.pipelines.segmentation.refining.coarse_refinement import (
    Refiner,
    refined_labels,
    refined_scores,
    require_reach,
    stage_input,
    with_given_detail,
)
from crispflow.pipelines.segmentation.refining.learned_refiner import LearnedRefiner
from crispflow.pipelines.segmentation.refining.refinement import EdgePropagator, RegionVoter
from crispflow.pipelines.segmentation.result import SegmentationResult
from crispflow.pipelines.segmentation.score_patches import Window
from crispflow.pipelines.working_size import AUTO_PIXELS, MaxSize, WorkingSize, longer_side
from crispflow.types import (
    EdgeDetector,
    EdgeMap,
    EdgesLike,
    InputError,
    IntensityRange,
    Proposals,
    as_image,
    choose,
)
from crispflow.types.hierarchy import require_cut
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels
from crispflow.types.stages import placed
from crispflow.types.tensors import as_image_batch, require_same_device

if TYPE_CHECKING:
    import torch

Picker = Callable[[Proposals, np.ndarray, Hints], np.ndarray]
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {"scales": (1,)},
    "propagation": {"refine": EdgePropagator()},
    "voting": {"refine": RegionVoter(), "pick": ObjectPicker()},
    "sam2": {"pick": Sam2Picker()},
}
# On the common scale, so that it suits any detector.
_DEFAULT_LEVEL = 0.4
# A coarse result is refined at so many times its own size, up to that of a Cityscapes frame.
_COARSE_STRIDE, _MOST_REFINED_PIXELS = 8, 2048 * 1024
# The working size grows until a superpixel has so many pixels.
_SUPERPIXEL_AREA = 64


@dataclass(frozen=True)
class SegmentationPipeline:
    """An image, and perhaps a hint, to labels that follow its edges.

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges; by default each map's values are replaced by their ranks.
        scales: the sizes of the image that the detector sees for regions. Hints need only its own.
        build: ``maps -> hierarchies``, of which the first is cut.
        refine: ``(image, strength) -> a filter`` of ``(k, H, W)`` class scores.
        propose: supplies the candidates for clicks, scribbles and boxes, from this pipeline's edges.
        pick: ``(candidates, strength, Hints) -> mask``, or a `PreparedPicker`.
        max_size: a larger image is shrunk to this longer side, and the outlines are placed again at full size.
            ``auto`` is 0.45 megapixels, or up to 2.1 for a fine ``coarse``, and None is no bound.
            Stages see the shrunken image.
        cache: a folder in which the library's own stages keep their results.
        device: where the stages' networks run. The detector has its own.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    scales: tuple[float, ...] = (0.5, 1, 2)
    build: Builder = HierarchyBuilder()
    refine: Refiner = LearnedRefiner()
    propose: ProposalPipeline = ProposalPipeline.from_preset(
        "scg", None, build=HierarchyBuilder(superpixels=1280, small=0.002), diversify=Diversifier(1)
    )
    pick: PreparedPicker | Picker = LearnedPicker()
    max_size: MaxSize = "auto"
    cache: PathLike | None = None
    device: str = "auto"

    cacheable = True

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "SegmentationPipeline":
        """``default``, ``fast`` (one scale), ``sam2`` (objects), or the hand-made ``propagation`` or ``voting``."""
        return cls(detector, **{**choose(PRESETS, name, "segmentation preset"), **changes})

    def prepare(self, image: Any, *, edges: EdgesLike | None = None, intensity_range: IntensityRange = None) -> Session:
        """Do an image's work once. ``session(clicks=..., box=...)`` then answers at once."""
        session = self._session(self._checked_image(image, intensity_range), edges)
        session.predictor()
        _ = session.edges
        return session

    def __call__(
        self,
        image: Any,
        *,
        edges: EdgesLike | None = None,
        regions: int | None = None,
        level: float | None = None,
        superpixels: int | None = None,
        coarse: Any = None,
        instances: Any = None,
        reach: float | None = None,
        clicks: Any = None,
        scribbles: Any = None,
        box: Any = None,
        intensity_range: IntensityRange = None,
    ) -> SegmentationResult:
        """Cut the image into regions or superpixels, refine a coarse result, or cut out an object.

        With no hint at all, the regions are those of the clear contours. But a detector with class scores,
        such as ``casenet``, then gives 0 for the background and ``k`` for ``edges.class_names[k - 1]``.

        Args:
            edges: skips the detector.
            regions: so many regions, or all the hierarchy's leaves if there are fewer.
            level: the regions between contours that are stronger than this, on the detector's own scale.
            superpixels: so many connected regions of about one size, which follow the edges and the colours.
            coarse: ``(h, w)`` labels, or ``(K, h, w)`` probabilities or logits, spanning the image. With clicks or a
                box, one object's mask or an earlier result to start from.
            instances: ``(N, h, w)`` masks, probabilities or logits of an object each, which get the labels 1 to N.
            reach: refinement changes no pixel that is further than this from an outline of its input.
            clicks: rows of ``x, y`` on an object, or ``x, y, 0`` beside it. They combine with the next two.
            scribbles: ``(H, W)``: 1 on the object, 2 on the background, else 0.
            box: ``x0, y0, x1, y1`` round the object, the ends exclusive; or ``(N, 4)`` for the objects 1 to N.
            intensity_range: as in `as_image`.
        """
        run, image = StageRunner(self.cache), self._checked_image(image, intensity_range)
        is_pointed = any(hint is not None for hint in (clicks, scribbles, box))
        others = [hint is not None for hint in (regions, level, superpixels, instances)]
        if (is_pointed or coarse is not None) + sum(others) > 1:
            raise InputError(
                "expected only one of: regions, level, superpixels, instances, or coarse, clicks, scribbles and box"
            )
        require_reach(reach)
        if reach is not None and (is_pointed or (coarse is None and instances is None)):
            raise InputError("reach is for refinement, so it needs a coarse segmentation, and no clicks or box")
        if regions is not None or level is not None:
            require_cut(level, regions)
        if superpixels is not None:
            return self._superpixels(run, image, edges, superpixels)
        if is_pointed:
            prompts = Hints.of_objects(image.shape, clicks, scribbles, box, coarse is not None)
            session = self._session(image, edges)
            found = session.answer(prompts, coarse)
            return replace(found, timings=session.timings | found.timings)
        if coarse is not None or instances is not None:
            rough = Coarse.of(coarse, image.shape) if instances is None else Coarse.of_instances(instances, image.shape)
            work = WorkingSize(image, edges, longer_side(self.max_size, image.shape, _refined_pixels(rough)))
            return self._refined(run, work, run.edges(self.detector, work.image, work.edges), rough, reach)
        work = WorkingSize(image, edges, longer_side(self.max_size, image.shape))
        own = run.edges(self.detector, work.image, work.edges)
        if regions is None and level is None and own.class_scores is not None:
            # A detector's scores are blurred and of large objects, where voting is the more accurate.
            pipeline = replace(self, refine=RegionVoter()) if self.refine == LearnedRefiner() else self
            return pipeline._refined(run, work, own, Coarse.of(own.class_scores, work.image.shape), None)
        found = self._regions(run, work, own, regions, level)
        return run("enlarge", _at_full_size, found, work) if work.is_shrunken else found

    def batch(self, images: "torch.Tensor", coarse: "torch.Tensor", *, reach: float | None = None) -> "torch.Tensor":
        """Refine a network's ``(N, K, h, w)`` logits or probabilities, or ``(N, h, w)`` labels.

        ``images`` are ``(N, 3, H, W)`` RGB, float in [0, 1] or uint8. Returns ``(N, H, W)`` int64 labels on their
        device, each that of a call on its image.
        """
        import torch

        images, coarse = as_image_batch(images, "the images"), torch.as_tensor(coarse)
        if coarse.ndim not in (3, 4) or len(coarse) != len(images):
            shapes = f"the images are {tuple(images.shape)} but the coarse results are {tuple(coarse.shape)}"
            raise InputError(f"sizes differ: {shapes}")
        require_same_device("the batch of images", images, "the coarse one", coarse)
        labels = [self(image, coarse=own, reach=reach).labels for image, own in zip(images, coarse, strict=True)]
        return torch.from_numpy(np.stack(labels).astype(np.int64)).to(images.device)

    def _checked_image(self, image: Any, intensity_range: IntensityRange) -> np.ndarray:
        """The image in the library's convention, once it and the settings have passed their checks."""
        image = as_image(image, intensity_range=intensity_range)
        require_pixels(image.shape, PIPELINE_PIXELS, "segmentation")
        require_stages(self, "build", "refine", *(() if isinstance(self.pick, PreparedPicker) else ("pick",)))
        require_scales(self.scales)
        require_edge_scale(self.edge_scale)
        return image

    def _refined(
        self, run: StageRunner, work: WorkingSize, edges: EdgeMap, rough: Coarse, reach: float | None
    ) -> SegmentationResult:
        refine, strength = placed(self.refine, self.device), self._common(edges)
        given = run("refine", lambda: stage_input(refine, strength, rough))
        scores = run("refine", lambda: refined_scores(refine, work.image, strength, given))
        full_edges = run("enlarge", work.full_edges, edges) if work.is_shrunken else edges
        small_reach = None if reach is None else reach * edges.shape[1] / full_edges.shape[1]
        scores, small = run("refine", lambda: refined_labels(refine, scores, strength, given, rough, small_reach))
        labels = small
        if work.is_shrunken:
            labels = run("enlarge", lambda: with_given_detail(work.full_labels(small, edges), small, rough, reach))
        return SegmentationResult(labels, full_edges, None, run.timings, scores)

    def _regions(
        self, run: StageRunner, work: WorkingSize, own: EdgeMap, regions: int | None, level: float | None
    ) -> SegmentationResult:
        image, is_open = work.image, regions is None and level is None
        maps = with_other_scales(run, self.detector if work.edges is None else None, image, self.scales, own)
        built = run("hierarchy", self.build, [self._common(each) for each in maps])
        tree = converted("build", partial(as_hierarchies, shape=image.shape), built)[0]
        hierarchy = in_detector_units(tree, StrengthNormaliser.of(maps[0], self.edge_scale))
        labels = tree.cut(level=_DEFAULT_LEVEL) if is_open else hierarchy.cut(level=level, regions=regions)
        return SegmentationResult(labels, maps[0], hierarchy, run.timings)

    def _superpixels(
        self, run: StageRunner, image: np.ndarray, given: EdgesLike | None, count: int
    ) -> SegmentationResult:
        require_count(count)
        pixels = max(AUTO_PIXELS, _SUPERPIXEL_AREA * int(count))
        work = WorkingSize(image, given, longer_side(self.max_size, image.shape, pixels))
        edges = run.edges(self.detector, work.image, work.edges)
        labels = run("superpixels", superpixels, work.image, self._common(edges), count)
        if work.is_shrunken:
            labels = run("enlarge", lambda: reconnected(work.full_labels(labels, edges)))
        return SegmentationResult(labels, work.full_edges(edges), None, run.timings)

    def _common(self, edges: EdgeMap) -> np.ndarray:
        return StrengthNormaliser.of(edges, self.edge_scale)(edges.strength)

    def _session(self, image: np.ndarray, given: EdgesLike | None) -> Session:
        """With the edges found. The rest waits for its first use, since a small box needs none of it."""
        if not isinstance(self.propose, ProposalPipeline):
            raise InputError(f"expected the stage 'propose' to be a ProposalPipeline, got {self.propose!r}")
        run, work = StageRunner(self.cache), WorkingSize(image, given, longer_side(self.max_size, image.shape))
        edges = run.edges(self.detector, work.image, work.edges)

        def zoom(window: Window) -> Session:
            own = None if given is None else work.full_edges(edges).strength[window]
            return self._session(np.ascontiguousarray(image[window]), own)

        return Session(work, edges, cache(partial(self._predictor, run, work, edges)), zoom, run.timings)

    def _predictor(self, run: StageRunner, work: WorkingSize, edges: EdgeMap) -> Predictor:
        strength, pick = self._common(edges), placed(self.pick, self.device)

        def candidates() -> Proposals:
            settings: dict[str, Any] = {"edge_scale": self.edge_scale, "cache": self.cache, "max_size": None}
            propose = replace(self.propose, detector=self.detector, device=self.device, **settings)
            # The detector runs again only if it is needed at other scales.
            found = propose(work.image, edges=edges if tuple(propose.scales) == (1,) else work.edges)
            if len(found.candidates) == 0:
                raise InputError("the stage 'propose' gave no candidates to pick from")
            for stage, seconds in found.timings.items():
                run.timings[stage] = run.timings.get(stage, 0.0) + seconds
            if work.is_shrunken:
                run("enlarge", work.full_labels, found.candidates.superpixels, edges)
            return found.candidates

        if isinstance(pick, PreparedPicker):
            return run.timed_alone("prepare", lambda: pick.prepare(work.image, strength, candidates))
        return partial(_predicted, pick, candidates(), strength)


def _predicted(
    pick: Picker, candidates: Proposals, strength: np.ndarray, hints: Hints, start: np.ndarray | None
) -> Prediction:
    """The answer of a stage ``pick`` that is a plain function."""
    if start is not None:
        raise InputError("this stage 'pick' cannot start from a mask; the default and sam2 can")
    mask = converted("pick", partial(as_mask, shape=strength.shape), pick(candidates, strength, hints))
    return Prediction(mask.astype(np.float32))


def _refined_pixels(rough: Coarse) -> int:
    """A fine coarse result would lose detail at the usual working size."""
    rows, columns = rough.shape
    return min(max(AUTO_PIXELS, rows * columns * _COARSE_STRIDE**2), _MOST_REFINED_PIXELS)


def _at_full_size(found: SegmentationResult, work: WorkingSize) -> SegmentationResult:
    edges, tree = work.full_edges(found.edges), found.hierarchy
    if tree is None:
        return replace(found, labels=work.full_labels(found.labels, found.edges), edges=edges)
    groups = np.empty(tree.leaves, found.labels.dtype)
    groups[tree.superpixels] = found.labels
    superpixels = work.full_labels(tree.superpixels, found.edges)
    return replace(found, labels=groups[superpixels], edges=edges, hierarchy=replace(tree, superpixels=superpixels))
