"""The segmentation pipeline, which hands each call to one of its jobs, and its presets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.batching import map_calls
from crispflow.pipelines.hierarchy.builder import Builder, HierarchyBuilder, mcg_builder
from crispflow.pipelines.normalisation import require_edge_scale
from crispflow.pipelines.proposals import Diversifier, ProposalPipeline
from crispflow.pipelines.runner import ready
from crispflow.pipelines.scales import require_scales
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.coarse_values import are_logits, are_soft, as_coarse_array
from crispflow.pipelines.segmentation.foreign_results import unpacked
from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.pipelines.segmentation.hints.job import HintJob, Proposer
from crispflow.pipelines.segmentation.hints.learned_picker import OPEN, LearnedPicker
from crispflow.pipelines.segmentation.hints.picking import ObjectPicker
from crispflow.pipelines.segmentation.hints.prediction import Picker
from crispflow.pipelines.segmentation.hints.sam2_picker import Sam2Picker
from crispflow.pipelines.segmentation.hints.session import Session, as_start
from crispflow.pipelines.segmentation.objects.job import ObjectJob
from crispflow.pipelines.segmentation.refining.filters import Refiner
from crispflow.pipelines.segmentation.refining.hand_made import EdgePropagator, RegionVoter
from crispflow.pipelines.segmentation.refining.job import RefiningJob
from crispflow.pipelines.segmentation.refining.learned_refiner import LearnedRefiner
from crispflow.pipelines.segmentation.regions.job import RegionJob
from crispflow.pipelines.segmentation.result import SegmentationResult
from crispflow.pipelines.segmentation.working_image import Source
from crispflow.pipelines.working_size import MaxSize
from crispflow.types import EdgeDetector, EdgesLike, InputError, IntensityRange, as_image, choose, require_same_size
from crispflow.types.instances import DrawnMasks, Instances, cutouts
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels
from crispflow.types.stages import OnDevice, placed
from crispflow.types.tensors import as_image_batch, require_same_device

if TYPE_CHECKING:
    import torch

# It is given the image at the working size and normalised edges, so it leaves both as they are.
_AS_CANDIDATES: dict[str, Any] = {"edge_scale": 1.0, "max_size": None, "diversify": Diversifier(1)}
PROPOSER = ProposalPipeline.from_preset("scg", None, build=mcg_builder(superpixels=1280), **_AS_CANDIDATES)
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {"scales": (1,)},
    "propagation": {"refine": EdgePropagator()},
    "voting": {"refine": RegionVoter(), "pick": ObjectPicker()},
    "open": {
        "refine": LearnedRefiner(weights=None),
        "propose": ProposalPipeline.from_preset("open", None, scales=(1,), **_AS_CANDIDATES),
        "pick": LearnedPicker(OPEN),
    },
    "sam2": {"pick": Sam2Picker()},
}


@dataclass(frozen=True)
class SegmentationPipeline(OnDevice):
    """An image, and perhaps a hint, to labels that follow its edges.

    Attributes:
        detector: any ``image -> edges``; None if every call passes ``edges=``.
        edge_scale: multiplies the edges; by default stages get them with their strong ones at 1, or by rank if
            their ``scaling`` is ``rank``, as that of weights from before version 0.3 is.
        scales: the sizes of the image that the detector sees for regions. Hints need only its own.
        build: ``maps -> hierarchies``, of which the first is cut.
        refine: ``(image, strength) -> a filter`` of ``(k, H, W)`` class scores.
        propose: ``(image, edges=) -> Proposals``, masks or a `ProposalPipeline`'s result: the candidates for hints.
        pick: ``(candidates, strength, Hints) -> mask`` or `Prediction`. See `PreparedPicker` for saving time.
        max_size: a larger image is shrunk to this longer side, and the outlines are placed again at full size.
            ``auto`` is 0.45 megapixels, or up to 2.1 for a fine ``coarse``, and None is no bound.
            Stages see the shrunken image.
        cache: a folder in which stages that are ``cacheable`` keep their results.
        device: where the stages' networks run, and in which ``precision``. The detector has its own.
    """

    detector: EdgeDetector | None
    _: KW_ONLY
    edge_scale: float | None = None
    scales: tuple[float, ...] = (0.5, 1, 2)
    build: Builder = HierarchyBuilder()
    refine: Refiner = LearnedRefiner()
    propose: Proposer = PROPOSER
    pick: Picker = LearnedPicker()
    max_size: MaxSize = "auto"
    cache: PathLike | None = None
    device: str = "auto"
    precision: str = "auto"

    cacheable = True

    @classmethod
    def from_preset(cls, name: str, detector: EdgeDetector | None, **changes: Any) -> "SegmentationPipeline":
        """``default``, ``fast`` (one scale), ``open``, ``sam2``, or the hand-made ``propagation`` or ``voting``."""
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
        instances: Any = None,
        soft: bool | None = None,
        logits: bool | None = None,
        own_resolution: bool = False,
        framing: str | None = None,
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
            coarse: ``(h, w)`` labels, or ``(K, h, w)`` probabilities or logits of classes, spanning the image. With
                clicks or a box, one object's mask or an earlier result to start from.
            instances: ``(N, h, w)`` masks, probabilities or logits of an object each, which get the labels 1 to N.
                Either may be a result of transformers, Ultralytics or supervision.
            soft: whether the integers of those two are grey levels, or else labels and masks.
            logits: whether their scores are logits, or else probabilities. An error asks for either when it is needed.
            own_resolution: they were not enlarged, even if their outlines lie on a grid.
            framing: how the image lay in their network's input, if their aspect is another: ``stretched``,
                ``letterboxed`` in the middle, or ``padded`` below and to the right.
            reach: refinement changes no pixel that is further than this from an outline of its input.
            clicks: rows of ``x, y`` on an object, or ``x, y, 0`` beside it. They combine with the next two.
            scribbles: ``(H, W)``: 1 on the object, 2 on the background, else 0.
            box: ``x0, y0, x1, y1`` round the object, the ends exclusive; or ``(N, 4)`` for the objects 1 to N.
            intensity_range: as in `as_image`.
        """
        source = self._source(image, edges, intensity_range)
        shape = source.image.shape
        given = unpacked(coarse, instances, box, shape)
        coarse, instances, box, framing = given.coarse, given.instances, given.box, framing or given.framing
        is_pointed = _count(clicks, scribbles, box) > 0
        if _count(regions, level, superpixels, instances) + (is_pointed or coarse is not None) > 1:
            raise InputError(
                "expected only one of: regions, level, superpixels, instances, or coarse, clicks, scribbles and box"
            )
        if not _count(coarse, instances) and (own_resolution or _count(soft, logits, framing)):
            raise InputError(
                "soft, logits, framing and own_resolution describe a coarse segmentation, and there is none"
            )
        if reach is not None and (is_pointed or not _count(coarse, instances)):
            raise InputError("reach is for refinement, so it needs a coarse segmentation, and no clicks or box")

        if is_pointed:
            hints = Hints.of_objects(shape, clicks, scribbles, box, coarse is not None)
            start, session = as_start(coarse, shape, soft, logits, framing), self._hints().session(source)
            found = session.answer(hints, start)
            return replace(found, timings=session.timings | found.timings)
        if _count(coarse, instances):
            read, values = (Coarse.of, coarse) if instances is None else (Coarse.of_instances, instances)
            rough = replace(read(values, shape, soft, logits, framing), is_own_resolution=own_resolution)
            return self._refining(reach).refined(source, rough)
        if superpixels is not None:
            return self._regions().superpixels(source, superpixels)
        if _count(regions, level):
            return self._regions().cut(source, regions, level)
        job, work = self._regions(), source.at_working_size()
        return job.clear_regions(work) if work.edges.class_scores is None else self._refining().detected_classes(work)

    def objects(
        self,
        image: Any,
        *,
        edges: EdgesLike | None = None,
        min_area: float | None = None,
        max_area: float | None = None,
        drop_cut: bool = False,
        examples: Any = None,
        intensity_range: IntensityRange = None,
    ) -> Instances:
        """Every object that has a closed outline, without the ground. Its score is that outline's mean strength.

        A detector with class scores, such as ``casenet``, gives the objects of its classes, each with its class.
        The result's ``labels`` are ``(H, W)``, with 0 for the ground. With ``max_size="auto"``, a large image is worked
        on at the smallest size at which its objects are well seen, and at its own in tiles if need be.

        Args:
            edges: skips the detector.
            min_area: leaves out smaller objects, in pixels; and ``max_area`` larger ones.
            drop_cut: leaves out those that touch the frame.
            examples: rows of ``x, y`` on objects. Only those of a like colour and size are kept.
            intensity_range: as in `as_image`.
        """
        job = ObjectJob(
            ready(self, "build").build, min_area, max_area, drop_cut, lambda work: self._refining().classes(work)
        )
        return job.objects(self._source(image, edges, intensity_range), examples)

    def snap(
        self,
        image: Any,
        masks: Any,
        *,
        edges: EdgesLike | None = None,
        reach: float | None = None,
        intensity_range: IntensityRange = None,
    ) -> Sequence[np.ndarray]:
        """Refine ``(N, H, W)`` masks or `Instances`, each on its own, so that they may overlap and none is lost.

        Returns N ``(H, W)`` bool masks, each drawn when it is asked for. The keywords are those of a call.
        """
        source, objects = (
            self._source(image, edges, intensity_range),
            masks if isinstance(masks, Instances) else Instances(masks),
        )
        require_same_size("each mask", objects.shape, "the image", source.image.shape)
        found = self._refining(reach).each(source, dict(cutouts(objects.masks)))
        empty = partial(np.zeros, objects.shape, bool)
        drawings = [partial(found[n].drawn, objects.shape) if n in found else empty for n in range(len(objects))]
        return DrawnMasks(objects.shape, drawings)

    def prepare(self, image: Any, *, edges: EdgesLike | None = None, intensity_range: IntensityRange = None) -> Session:
        """Do an image's work once. ``session(clicks=..., box=...)`` then answers at once."""
        session = self._hints().session(self._source(image, edges, intensity_range))
        session.predictor()
        _ = session.edges
        return session

    def map(self, images: Iterable[Any], **options: Any) -> Iterator[SegmentationResult]:
        """The result of a call on each image, lazily and in order, with the call's keywords as ``options``.

        An input may also be a dict of one call's arguments, such as ``{"image": image, "coarse": scores}``.
        """
        return map_calls(self, images, options)

    def batch(
        self,
        images: "torch.Tensor",
        coarse: "torch.Tensor",
        *,
        reach: float | None = None,
        soft: bool | None = None,
        logits: bool | None = None,
        **options: Any,
    ) -> "torch.Tensor":
        """Refine a network's ``(N, K, h, w)`` logits or probabilities, or ``(N, h, w)`` labels.

        ``images`` are ``(N, 3, H, W)`` RGB, float in [0, 1] or uint8. Returns ``(N, H, W)`` int64 labels on their
        device, each that of a call on its image with the same keywords. ``soft`` and ``logits`` are
        decided once for the batch.
        """
        import torch

        images, coarse = as_image_batch(images, "the images"), torch.as_tensor(coarse)
        if coarse.ndim not in (3, 4) or len(coarse) != len(images):
            shapes = f"the images are {tuple(images.shape)} but the coarse results are {tuple(coarse.shape)}"
            raise InputError(f"sizes differ: {shapes}")
        require_same_device("the batch of images", images, "the coarse one", coarse)
        logits = are_logits(map(as_coarse_array, coarse), are_classes=True) if logits is None else logits
        soft = are_soft(map(as_coarse_array, coarse)) if soft is None and logits is None else soft
        calls = ({"image": image, "coarse": own} for image, own in zip(images, coarse, strict=True))
        labels = [found.labels for found in self.map(calls, reach=reach, soft=soft, logits=logits, **options)]
        return torch.from_numpy(np.stack(labels).astype(np.int64)).to(images.device)

    def _source(self, image: Any, edges: EdgesLike | None, intensity_range: IntensityRange) -> Source:
        image = as_image(image, intensity_range=intensity_range)
        require_pixels(image.shape, PIPELINE_PIXELS, "segmentation")
        require_scales(self.scales)
        require_edge_scale(self.edge_scale)
        return Source(image, edges, self.detector, self.edge_scale, self.max_size, self.cache)

    def _regions(self) -> RegionJob:
        return RegionJob(ready(self, "build").build, self.scales)

    def _refining(self, reach: float | None = None) -> RefiningJob:
        return RefiningJob(ready(self, "refine").refine, reach)

    def _hints(self) -> HintJob:
        # A picker that has ``prepare`` need not be callable.
        stages = ready(self, "propose") if hasattr(self.pick, "prepare") else ready(self, "propose", "pick")
        return HintJob(stages.propose, placed(self.pick, self.device, self.precision))


def _count(*arguments: object) -> int:
    """How many were given."""
    return sum(argument is not None for argument in arguments)
