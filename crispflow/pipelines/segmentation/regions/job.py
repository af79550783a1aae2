"""The job of cutting an image into regions or superpixels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crispflow.pipelines.hierarchy.builder import Builder, in_detector_units
from crispflow.pipelines.hierarchy.superpixels import reconnected, require_count, superpixels
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.outputs import as_hierarchies
from crispflow.pipelines.runner import converted
from crispflow.pipelines.scales import with_other_scales
from crispflow.pipelines.segmentation.result import SegmentationResult
from crispflow.pipelines.segmentation.working_image import Source, WorkingImage
from crispflow.pipelines.working_size import AUTO_PIXELS
from crispflow.types import Hierarchy
from crispflow.types.hierarchy import require_cut

# On the common scale, so that it suits any detector.
_CLEAR_LEVEL = 0.3
# The working size grows until a superpixel has so many pixels.
_SUPERPIXEL_AREA = 64


@dataclass(frozen=True)
class RegionJob:
    """Cuts the first hierarchy that ``build`` makes of the edges at these ``scales``."""

    build: Builder
    scales: tuple[float, ...]

    def cut(self, source: Source, regions: int | None, level: float | None) -> SegmentationResult:
        """So many regions, or those between the contours above a level on the detector's own scale."""
        require_cut(level, regions)
        work = source.at_working_size()
        hierarchy = self._hierarchies(work)[1]
        return _at_full_size(work, hierarchy.cut(level=level, regions=regions), hierarchy)

    def clear_regions(self, work: WorkingImage) -> SegmentationResult:
        """The regions between the clear contours."""
        normalised, hierarchy = self._hierarchies(work)
        return _at_full_size(work, normalised.cut(level=_CLEAR_LEVEL), hierarchy)

    def superpixels(self, source: Source, count: int) -> SegmentationResult:
        """So many connected regions of about one size."""
        require_count(count)
        work = source.at_working_size(max(AUTO_PIXELS, _SUPERPIXEL_AREA * int(count)))
        labels = work.run("superpixels", superpixels, work.size.image, work.normalised(superpixels), count)
        if work.size.is_shrunken:
            labels = work.run("enlarge", lambda: reconnected(work.size.full_labels(labels, work.edges)))
        return SegmentationResult(labels, work.size.full_edges(work.edges), None, work.run.timings)

    def _hierarchies(self, work: WorkingImage) -> tuple[Hierarchy, Hierarchy]:
        """One tree, with heights on the common scale and on the detector's own."""
        image, detector = work.size.image, work.source.detector if work.source.edges is None else None
        maps = with_other_scales(work.run, detector, image, self.scales, work.edges)
        scalings = [StrengthNormaliser.by_height(each, work.source.edge_scale) for each in maps]
        built = work.run(
            "hierarchy", self.build, [own(each.strength) for own, each in zip(scalings, maps, strict=True)]
        )
        tree = converted("build", partial(as_hierarchies, shape=image.shape), built)[0]
        return tree, in_detector_units(tree, scalings[0])


def _at_full_size(work: WorkingImage, labels: np.ndarray, tree: Hierarchy) -> SegmentationResult:
    """The result for a cut of the tree. Its leaves are enlarged, so that every other cut has full size too."""
    if work.size.is_shrunken:
        region_of = np.empty(tree.leaves, labels.dtype)
        region_of[tree.superpixels] = labels
        tree = replace(tree, superpixels=work.run("enlarge", work.size.full_labels, tree.superpixels, work.edges))
        labels = region_of[tree.superpixels]
    return SegmentationResult(labels, work.size.full_edges(work.edges), tree, work.run.timings)
