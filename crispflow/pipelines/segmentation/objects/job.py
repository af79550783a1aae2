"""The job of finding every object: closed outlines make regions, of which those that are not ground are objects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import cv2
import numpy as np

from crispflow.pipelines.hierarchy.builder import Builder
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.outputs import as_hierarchies
from crispflow.pipelines.runner import converted
from crispflow.pipelines.scales import with_other_scales
from crispflow.pipelines.segmentation.objects.brightening import brightened
from crispflow.pipelines.segmentation.objects.by_class import class_objects
from crispflow.pipelines.segmentation.objects.cells import tiled_regions
from crispflow.pipelines.segmentation.objects.ground import ground_regions
from crispflow.pipelines.segmentation.objects.outlines import (
    frame_labels,
    lies_in_a_line,
    outline_scores,
    snap_to_steps,
)
from crispflow.pipelines.segmentation.objects.shapes import joined_parts, part_at_necks
from crispflow.pipelines.segmentation.working_image import Source, WorkingImage
from crispflow.pipelines.working_size import AUTO_PIXELS
from crispflow.types import EdgeMap, InputError, as_array
from crispflow.types.edge_map import checked_already
from crispflow.types.instances import Instances

# On the common scale: a line that is weaker than the first parts nothing, and an outline must reach the second.
_LEVEL, _LEAST_SCORE = 0.2, 0.25
# A detector's map whose strong edges are lower than this shows no object, and is not scaled up further.
_FAINTEST = 0.2
# In working pixels. A large image is worked on at finer and finer sizes, until most objects have the first area.
_WELL_SEEN, _LEAST_AREA = 500, 10
# An object is like an example within this distance in 8-bit Lab, and this ratio of areas.
_LIKE_COLOUR, _LIKE_AREA = 30, 2.5
_BAND = 512


@dataclass(frozen=True)
class ObjectJob:
    """Finds objects among the regions of the hierarchy that ``build`` makes. The others are as in the pipeline.

    ``classify`` gives the classes at the working size, if the edges come with their scores.
    """

    build: Builder
    min_area: float | None = None
    max_area: float | None = None
    drop_cut: bool = False
    classify: Callable[[WorkingImage], np.ndarray] | None = None

    def __post_init__(self) -> None:
        areas = [area for area in (self.min_area, self.max_area) if area is not None]
        if not all(isinstance(area, Real) and area >= 0 for area in areas) or areas != sorted(areas):
            raise InputError(f"expected 0 <= min_area <= max_area in pixels, got {self.min_area!r}, {self.max_area!r}")

    def objects(self, source: Source, examples: Any = None) -> Instances:
        """The objects, numbered by their first pixel along the rows."""
        points = None if examples is None else _as_points(examples, source.image.shape)
        given = source.edges if isinstance(source.edges, EdgeMap) else source.detector if source.edges is None else None
        work, kinds = source.at_working_size() if getattr(given, "class_names", ()) else None, None
        if work and work.edges.class_scores is not None and self.classify:
            labels, kinds, scores = work.run("objects", class_objects, self.classify(work), work.edges)
            labels = work.size.full_labels(labels, work.edges)
        else:
            work, labels, scores = self._well_seen(replace(source, image=brightened(source.image)))
            labels = work.size.full_labels(labels, work.edges)
            if source.edges is None:
                snap_to_steps(labels, source.image)
        areas = np.bincount(labels.ravel(), minlength=len(scores))
        is_kept = (areas >= (self.min_area or 1)) & (areas <= (np.inf if self.max_area is None else self.max_area))
        if self.drop_cut:
            is_kept[frame_labels(labels)] = False
        if points is not None:
            is_kept &= _is_like(points, labels, areas, source.image)
        is_kept[0] = False
        # Run starts hold every label's first pixel, and are far fewer to sort.
        flat = labels.ravel()
        starts = np.append(flat[0], flat[1:][flat[1:] != flat[:-1]])
        in_order = starts[np.sort(np.unique(starts, return_index=True)[1])]
        kept, numbers = in_order[is_kept[in_order]], np.zeros(len(areas), np.int32)
        numbers[kept] = np.arange(1, len(kept) + 1)
        classes, names = (None, ()) if kinds is None else (kinds[kept], work.edges.class_names)
        return Instances(numbers[labels], classes, scores[kept], class_names=names, soft=False)

    def _well_seen(self, source: Source) -> tuple[WorkingImage, np.ndarray, np.ndarray]:
        """`_found` at the first size, and then the first detail, that shows the objects well."""
        pixels = AUTO_PIXELS
        while True:
            work = source.at_working_size(pixels)
            labels, scores = self._found(work)
            areas = np.bincount(labels.ravel())[1:]
            usual = np.median(areas[areas > 0]) if areas.any() else 0
            if usual >= _WELL_SEEN or source.max_size != "auto" or not work.size.is_shrunken:
                break
            pixels *= 4
            del work, labels
        # Detectors take many small objects for a texture. With nothing found, it is more likely to be one.
        finest = getattr(source.detector, "finest", None) if source.edges is None else None
        if finest is None or not 0 < usual < _WELL_SEEN or (detector := finest()) == source.detector:
            return work, labels, scores
        del work, labels
        work = replace(source, detector=detector).at_working_size(pixels)
        return work, *self._found(work)

    def _found(self, work: WorkingImage) -> tuple[np.ndarray, np.ndarray]:
        """``(h, w)`` int32 labels, not all of which occur, and by label the mean strength of its outline."""
        strength = _strength(work)

        def cut(tile: np.ndarray) -> np.ndarray:
            built = work.run("hierarchy", self.build, [tile])
            return converted("build", partial(as_hierarchies, shape=tile.shape), built)[0].cut(level=_LEVEL)

        graph, lab = RegionGraph.of(tiled_regions(strength, cut)), cv2.cvtColor(work.size.image, cv2.COLOR_RGB2LAB)
        is_ground = ground_regions(graph, lab, _region_means(graph.superpixels, lab))
        arcs = graph.arc_means(graph.on_cracks(strength))
        is_ground |= lies_in_a_line(graph, arcs, _region_means(graph.superpixels, strength[..., None])[:, 0])
        labels = joined_parts(graph, arcs, is_ground)[graph.superpixels]
        del graph, lab
        part_at_necks(labels)
        scores = outline_scores(labels, strength)
        labels[((scores < _LEAST_SCORE) | (np.bincount(labels.ravel()) < _LEAST_AREA))[labels]] = 0
        return labels, scores


def _strength(work: WorkingImage) -> np.ndarray:
    """``(h, w)`` float32 on the common scale. At half the size, a detector also sees blurred outlines."""
    edges, source = work.edges, work.source
    if source.edges is None:
        coarse = with_other_scales(work.run, source.detector, work.size.image, (1, 0.5), edges)[1].strength
        edges = checked_already(cv2.addWeighted(edges.strength, 0.5, coarse, 0.5, 0))
        del coarse
    normaliser = StrengthNormaliser.by_height(edges, source.edge_scale, _FAINTEST if source.edges is None else 0)
    # It computes in float64, which a large image has no room for.
    strength = np.empty_like(edges.strength)
    for top in range(0, len(strength), _BAND):
        strength[top : top + _BAND] = normaliser(edges.strength[top : top + _BAND])
    return strength


def _region_means(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """``(S, C)`` of ``(H, W, C)`` values, a band of rows at a time, since counting widens its inputs eightfold."""
    count, channels = int(labels.max()) + 1, values.shape[2]
    sums = np.zeros((channels + 1, count))
    for top in range(0, len(labels), _BAND):
        own, band = labels[top : top + _BAND].ravel(), values[top : top + _BAND].reshape(-1, channels)
        sums += [np.bincount(own, weights, count) for weights in (*band.T, None)]
    return (sums[:-1] / sums[-1].clip(1)).T


def _as_points(examples: Any, shape: tuple[int, ...]) -> np.ndarray:
    points = np.atleast_2d(as_array(examples, "examples"))
    if points.ndim != 2 or points.shape[1] != 2 or not ((points > -0.5) & (points + 0.5 < shape[1::-1])).all():
        raise InputError(f"expected examples as rows of x, y within the {shape[1]}x{shape[0]} image, got {examples}")
    return np.rint(points).astype(int)


def _is_like(points: np.ndarray, labels: np.ndarray, areas: np.ndarray, image: np.ndarray) -> np.ndarray:
    """By label, whether it has about the colour and the size of an object under one of the ``(N, 2)`` points."""
    examples, colours = labels[points[:, 1], points[:, 0]], np.zeros((len(areas), 3))
    if not examples.all():
        raise InputError("no object was found at the example {}, {}".format(*points[examples.argmin()]))
    colours[: labels.max() + 1] = _region_means(labels, cv2.cvtColor(image, cv2.COLOR_RGB2LAB))
    is_near = np.linalg.norm(colours[:, None] - colours[examples], axis=2) <= _LIKE_COLOUR
    is_near &= np.abs(np.log(areas.clip(1)[:, None] / areas[examples])) <= np.log(_LIKE_AREA)
    return np.asarray(is_near.any(axis=1))
