"""The proposal pipeline and its presets."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.batching import map_calls
from crispflow.pipelines.hierarchy.builder import Builder, HierarchyBuilder, in_detector_units, mcg_builder
from crispflow.pipelines.hierarchy.spectral import SpectralGlobaliser
from crispflow.pipelines.normalisation import SCALINGS, normaliser_for, require_edge_scale, scaling_of
from crispflow.pipelines.outputs import as_candidates, as_embedding, as_hierarchies
from crispflow.pipelines.proposals.classification import with_classes
from crispflow.pipelines.proposals.coverage import CoverageDiversifier
from crispflow.pipelines.proposals.diversity import BoxDiversifier
from crispflow.pipelines.proposals.embedding import Dinov2Embedder, embedding_trees
from crispflow.pipelines.proposals.ranking import LearnedRanker
from crispflow.pipelines.proposals.scene import Scene
from crispflow.pipelines.proposals.tuples import TupleGrouper
from crispflow.pipelines.runner import StageRunner, converted, ready
from crispflow.pipelines.scales import edges_at_scales, require_scales
from crispflow.pipelines.working_size import MaxSize, WorkingSize, longer_side
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, Hierarchy, IntensityRange, Proposals, as_image, choose
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels
from crispflow.types.stages import OnDevice

PRESETS: dict[str, dict[str, Any]] = {
    "mcg": {},
    "scg": {"scales": (1,), "group": TupleGrouper("scg"), "rank": LearnedRanker("scg")},
    "open": {
        "build": HierarchyBuilder(1600, globalise=SpectralGlobaliser(), finest_level=0.01),
        "group": TupleGrouper("mcg-open"),
        "rank": LearnedRanker("mcg-open"),
        "diversify": CoverageDiversifier(size_power=0.4),
    },
    "accurate": {"embed": Dinov2Embedder(), "group": TupleGrouper("accurate"), "rank": LearnedRanker("accurate")},
}


@dataclass(frozen=True, eq=False)
class ProposalResult:
    """Proposals and what led to them.

    Attributes:
        proposals: best first, with falling scores; and with classes, if the edges have them.
        edges: at scale 1.
        hierarchy: the combination of all scales, with heights on the detector's own scale.
        candidates: all that were ranked, with the ranker's scores, in no order.
        timings: each stage's seconds.
    """

    proposals: Proposals
    edges: EdgeMap
    hierarchy: Hierarchy
    candidates: Proposals
    timings: dict[str, float]


@dataclass(frozen=True)
class ProposalPipeline(OnDevice):
    """An image to ranked object masks (Pont-Tuset et al., "Multiscale Combinatorial Grouping", TPAMI 2017).

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges; by default they are put on the scale that ``rank`` gives as its ``scaling``.
        scales: the sizes of the image that the detector sees.
        build: ``maps -> hierarchies`` over one set of superpixels.
        embed: None, or ``(image, superpixels) -> (S, D)`` features, which add two trees and reach the ranker.
        group: ``Scene -> Proposals``.
        rank: ``(Scene, Proposals) -> Proposals`` with scores. If it has the method ``require_embedding(is_given)``,
            that is called before any work.
        diversify: ``Proposals -> Proposals`` in their final order.
        boxes: tells the stages, as `Scene.boxes`, that bounding boxes are wanted. `for_boxes` sets it.
        max_size: a larger image is shrunk to this longer side, and the outlines are placed again at full size.
            ``auto`` is 0.45 megapixels, and None is no bound. Stages see the shrunken image.
        cache: a folder in which ``cacheable`` stages keep their results.
        device: where stages with the method ``placed`` run, and in which ``precision``. The detector has its own.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    scales: tuple[float, ...] = (0.5, 1, 2)
    build: Builder = mcg_builder(superpixels=2000, finest_level=0.005)
    embed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    group: Callable[[Scene], Proposals] = TupleGrouper()
    rank: Callable[[Scene, Proposals], Proposals] = LearnedRanker()
    diversify: Callable[[Proposals], Proposals] = CoverageDiversifier()
    boxes: bool = False
    max_size: MaxSize = "auto"
    cache: PathLike | None = None
    device: str = "auto"
    precision: str = "auto"

    cacheable = True

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "ProposalPipeline":
        """The preset ``mcg`` (the default), ``scg``, ``accurate`` or ``open``, with any field replaced by keyword."""
        return cls(detector, **{**choose(PRESETS, name, "proposal preset"), **changes})

    @property
    def scaling(self) -> str:
        """The scale on which it wants its edges: its ranker's."""
        return scaling_of(self.rank)

    def for_boxes(self, count: int = 3000) -> "ProposalPipeline":
        """This pipeline for those who want boxes: it ranks by their overlap too, and gives ``count`` that differ."""
        return replace(self, boxes=True, diversify=BoxDiversifier(count))

    def __call__(
        self, image: Any, *, edges: EdgesLike | None = None, intensity_range: IntensityRange = None
    ) -> ProposalResult:
        """Propose objects. ``edges`` skips the detector, and is resized for the other scales."""
        run, image = StageRunner(self.cache), as_image(image, intensity_range=intensity_range)
        require_pixels(image.shape, PIPELINE_PIXELS, "proposals")
        stages = self._ready()
        work = WorkingSize(image, edges, longer_side(self.max_size, image.shape))
        found = stages._propose(run, work.image, work.edges)
        return run("enlarge", _at_full_size, found, work) if work.is_shrunken else found

    def map(self, images: Iterable[Any], **options: Any) -> Iterator[ProposalResult]:
        """The result of a call on each image, lazily and in order. A detector on a GPU runs ahead.

        The ``options`` go to every call. An input may also be a dictionary of one call's arguments.
        """
        return map_calls(self, images, options)

    def _propose(self, run: StageRunner, image: np.ndarray, edges: EdgeMap | None) -> ProposalResult:
        maps = edges_at_scales(run, self.detector, image, self.scales, edges)
        scene = self.scene(run, image, maps)
        to_proposals = partial(as_candidates, superpixels=scene.superpixels)
        groups = run.checked("group", self.group, scene, convert=to_proposals)
        candidates = run.checked("rank", self.rank, scene, groups, convert=to_proposals)
        proposals = run.checked("diversify", self.diversify, candidates, convert=to_proposals)
        if maps[0].classes is not None:
            proposals = run("classify", with_classes, proposals, maps[0])
        hierarchy = in_detector_units(scene.trees[0], normaliser_for(self, maps[0], self.edge_scale))
        return ProposalResult(proposals, maps[0], hierarchy, candidates, run.timings)

    def scene(self, run: StageRunner, image: np.ndarray, maps: list[EdgeMap], scaling: str | None = None) -> Scene:
        """The stages between the edges and grouping. A ``scaling`` is for a ranker that is yet to be trained."""
        fit = choose(SCALINGS, scaling or self.scaling, "scaling")
        strengths = [fit(edges, self.edge_scale)(edges.strength) for edges in maps]
        trees = converted("build", partial(as_hierarchies, shape=image.shape), run("hierarchy", self.build, strengths))
        embedding = None
        if self.embed is not None:
            to_embedding = partial(as_embedding, leaves=trees[0].leaves)
            embedding = run.checked("embed", self.embed, image, trees[0].superpixels, convert=to_embedding)
            trees += run("embed", embedding_trees, trees[0], embedding)
        return Scene(image, strengths[0], trees, embedding, self.boxes)

    def _ready(self) -> "ProposalPipeline":
        """Checks whatever would fail late, after the edges and the hierarchies."""
        require_scales(self.scales)
        require_edge_scale(self.edge_scale)
        if hasattr(self.rank, "require_embedding"):
            self.rank.require_embedding(self.embed is not None)
        return ready(self, "build", "group", "rank", "diversify", optional=("embed",))


def _at_full_size(found: ProposalResult, work: WorkingSize) -> ProposalResult:
    def enlarged(regions: Any) -> Any:
        return replace(regions, superpixels=work.full_labels(regions.superpixels, found.edges))

    parts = {name: enlarged(getattr(found, name)) for name in ("proposals", "hierarchy", "candidates")}
    return replace(found, edges=work.full_edges(found.edges), **parts)
