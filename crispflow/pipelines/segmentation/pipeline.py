"""The segmentation pipeline and its presets."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.hierarchy.builder import Builder, HierarchyBuilder, in_own_units
from crispflow.pipelines.hierarchy.superpixels import reconnected, require_count, superpixels
from crispflow.pipelines.outputs import as_finite, as_hierarchies, as_mask
from crispflow.pipelines.proposals import Diversifier, ProposalPipeline
from crispflow.pipelines.runner import StageRunner, converted, require_stages
from crispflow.pipelines.scales import require_scales, with_other_scales
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.hint_scaling import cropped, obeying, shrunken, surroundings
from crispflow.pipelines.segmentation.hints import Hints
from crispflow.pipelines.segmentation.picking import ObjectPicker
from crispflow.pipelines.segmentation.refinement import EdgePropagator, RegionVoter, Smoother
from crispflow.pipelines.tone import Tone, require_edge_scale
from crispflow.pipelines.working_size import AUTO_PIXELS, MaxSize, WorkingSize, longer_side
from crispflow.types import (
    EdgeDetector,
    EdgeMap,
    EdgesLike,
    Hierarchy,
    InputError,
    IntensityRange,
    Proposals,
    as_image,
    choose,
)
from crispflow.types.hierarchy import require_cut
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {"scales": (1,)},
    "propagation": {"refine": EdgePropagator()},
}
# On the common scale, so that it suits any detector.
_DEFAULT_LEVEL = 0.4
# A coarse result is refined at so many times its own size, up to that of a Cityscapes frame.
_COARSE_STRIDE, _MOST_REFINED_PIXELS = 8, 2048 * 1024
# The working size grows until a superpixel has so many pixels.
_SUPERPIXEL_AREA = 64


@dataclass(frozen=True, eq=False)
class SegmentationResult:
    """Labels and what led to them.

    Attributes:
        labels: ``(H, W)`` integers: regions from 0, the coarse result's labels or channels, or 1 on the object.
        edges: at scale 1.
        hierarchy: for regions, the tree that was cut, with heights on the detector's own scale; else None.
        timings: each stage's seconds.
    """

    labels: np.ndarray
    edges: EdgeMap
    hierarchy: Hierarchy | None
    timings: dict[str, float]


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
        pick: ``(candidates, strength, Hints) -> mask``.
        max_size: a larger image is shrunk to this longer side, and the outlines are placed again at full size.
            ``auto`` is 0.45 megapixels, or up to 2.1 for a fine ``coarse``, and None is no bound.
            Stages see the shrunken image.
        cache: a folder in which the library's own stages keep their results.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    scales: tuple[float, ...] = (0.5, 1, 2)
    build: Builder = HierarchyBuilder()
    refine: Callable[[np.ndarray, np.ndarray], Smoother] = RegionVoter()
    propose: ProposalPipeline = ProposalPipeline.from_preset("scg", None, diversify=Diversifier(1))
    pick: Callable[[Proposals, np.ndarray, Hints], np.ndarray] = ObjectPicker()
    max_size: MaxSize = "auto"
    cache: PathLike | None = None

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "SegmentationPipeline":
        """The preset ``default``, ``fast`` (regions from one scale) or ``propagation`` (refinement by a filter)."""
        return cls(detector, **{**choose(PRESETS, name, "segmentation preset"), **changes})

    def __call__(
        self,
        image: Any,
        *,
        edges: EdgesLike | None = None,
        regions: int | None = None,
        level: float | None = None,
        superpixels: int | None = None,
        coarse: Any = None,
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
            coarse: ``(h, w)`` labels, or ``(K, h, w)`` probabilities or logits, spanning the image.
            clicks: rows of ``x, y`` on an object, or ``x, y, 0`` beside it. They combine with the next two.
            scribbles: ``(H, W)``: 1 on the object, 2 on the background, else 0.
            box: ``x0, y0, x1, y1`` round the object, the ends exclusive.
            intensity_range: as in `as_image`.
        """
        run, image = StageRunner(self.cache), as_image(image, intensity_range=intensity_range)
        require_pixels(image.shape, PIPELINE_PIXELS, "segmentation")
        is_pointed = any(hint is not None for hint in (clicks, scribbles, box))
        if is_pointed + sum(hint is not None for hint in (regions, level, superpixels, coarse)) > 1:
            raise InputError("expected only one of: regions, level, superpixels, coarse, or clicks, scribbles and box")
        if regions is not None or level is not None:
            require_cut(level, regions)
        require_stages(self, "build", "refine", "pick")
        require_scales(self.scales)
        require_edge_scale(self.edge_scale)
        if superpixels is not None:
            return self._superpixels(run, image, edges, superpixels)
        if is_pointed:
            return self._object(run, image, edges, Hints.of(image.shape, clicks, scribbles, box))
        rough = None if coarse is None else Coarse.of(coarse, image.shape)
        work = WorkingSize(image, edges, longer_side(self.max_size, image.shape, _auto_pixels(rough)))
        found = self._segment(run, work, rough, regions, level)
        return run("enlarge", _at_full_size, found, work) if work.is_shrunken else found

    def _segment(
        self, run: StageRunner, work: WorkingSize, rough: Coarse | None, regions: int | None, level: float | None
    ) -> SegmentationResult:
        image, is_open = work.image, regions is None and level is None
        own = run.edges(self.detector, image, work.edges)
        if rough is None and is_open and own.class_scores is not None:
            rough = Coarse.of(own.class_scores, image.shape)
        if rough is not None:
            labels = run("refine", lambda: rough.labels(image.shape, self._smoother(image, own)))
            return SegmentationResult(labels, own, None, run.timings)
        maps = with_other_scales(run, self.detector if work.edges is None else None, image, self.scales, own)
        built = run("hierarchy", self.build, [self._common(each) for each in maps])
        tree = converted("build", partial(as_hierarchies, shape=image.shape), built)[0]
        hierarchy = in_own_units(tree, Tone.of(maps[0], self.edge_scale))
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
        return Tone.of(edges, self.edge_scale)(edges.strength)

    def _smoother(self, image: np.ndarray, edges: EdgeMap) -> Smoother:
        """The filter that the stage ``refine`` gives, with its outputs checked."""
        smooth = self.refine(image, self._common(edges))
        if not callable(smooth):
            raise InputError(f"the stage 'refine': expected a filter of class scores, got {type(smooth).__name__}")

        def checked(planes: np.ndarray) -> np.ndarray:
            return converted("refine", partial(as_finite, what="filtered scores", shape=planes.shape), smooth(planes))

        return checked

    def _object(self, run: StageRunner, image: np.ndarray, given: EdgesLike | None, hints: Hints) -> SegmentationResult:
        if not isinstance(self.propose, ProposalPipeline):
            raise InputError(f"expected the stage 'propose' to be a ProposalPipeline, got {self.propose!r}")
        work = WorkingSize(image, given, longer_side(self.max_size, image.shape))
        if not work.is_shrunken:
            return self._picked(run, work, hints)
        window = surroundings(hints, work.image.shape)
        if image[window].shape == image.shape:
            return self._picked(run, work, hints)
        # A small box would be a few pixels of the shrunken image, so its surroundings are worked on alone.
        edges = work.full_edges(run.edges(self.detector, work.image, work.edges))
        crop, crop_edges = np.ascontiguousarray(image[window]), None if given is None else edges.strength[window]
        zoomed = WorkingSize(crop, crop_edges, longer_side(self.max_size, crop.shape))
        found, mask = self._picked(run, zoomed, cropped(hints, window)), np.zeros(image.shape[:2], np.uint8)
        mask[window] = found.labels
        return replace(found, labels=mask, edges=edges)

    def _picked(self, run: StageRunner, work: WorkingSize, hints: Hints) -> SegmentationResult:
        settings: dict[str, Any] = {"edge_scale": self.edge_scale, "cache": self.cache, "max_size": None}
        found = replace(self.propose, detector=self.detector, **settings)(work.image, edges=work.edges)
        if len(found.candidates) == 0:
            raise InputError("the stage 'propose' gave no candidates to pick from")
        for stage, seconds in found.timings.items():
            run.timings[stage] = run.timings.get(stage, 0.0) + seconds
        inputs = found.candidates, self._common(found.edges), shrunken(hints, work.image.shape)
        mask = run.checked("pick", self.pick, *inputs, convert=partial(as_mask, shape=work.image.shape))
        result = SegmentationResult(mask, found.edges, None, run.timings)
        if work.is_shrunken:
            result = run("enlarge", _at_full_size, result, work)
            return replace(result, labels=obeying(hints, result.labels))
        return result


def _auto_pixels(rough: Coarse | None) -> int:
    """A fine coarse result would lose detail at the usual working size."""
    if rough is None:
        return AUTO_PIXELS
    rows, columns = rough.planes.shape[-2:]
    return min(max(AUTO_PIXELS, rows * columns * _COARSE_STRIDE**2), _MOST_REFINED_PIXELS)


def _at_full_size(found: SegmentationResult, work: WorkingSize) -> SegmentationResult:
    edges, tree = work.full_edges(found.edges), found.hierarchy
    if tree is None:
        return replace(found, labels=work.full_labels(found.labels, found.edges), edges=edges)
    groups = np.empty(tree.leaves, found.labels.dtype)
    groups[tree.superpixels] = found.labels
    superpixels = work.full_labels(tree.superpixels, found.edges)
    return replace(found, labels=groups[superpixels], edges=edges, hierarchy=replace(tree, superpixels=superpixels))
