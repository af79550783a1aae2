"""Following labelled objects from one frame to the next."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from scipy.ndimage import find_objects
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from crispflow.ops.filters import corners_to_pixels
from crispflow.ops.outlines import nearest_known
from crispflow.ops.warping import stays_inside, warp
from crispflow.pipelines.flow.interpolate.geodesics import pixels_of
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.tracking.appearance import AppearanceMemory, View, winners
from crispflow.pipelines.tracking.carrying import Carrier
from crispflow.pipelines.tracking.motion import Motion, flow_trust
from crispflow.pipelines.tracking.regions import REGION_SIDE, Window, split_into_regions
from crispflow.types import EdgeMap

Describer = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]

# The weights of the carried scores and of smoothness, beside 1 for appearance.
_CARRIED, _SMOOTHNESS = 2.0, 20.0
# Each divides the smoothness between two regions by e: an edge's strength, a difference in Lab, and one in the flow.
_EDGE, _COLOUR, _MOTION = 0.2, 12.0, 2.0
# Scores are stretched about one half before they are carried on, or they would fade from frame to frame.
_CONTRAST = 2.0
# The window's margin, as a share of the largest object's longer side and in px.
_MARGIN_SHARE, _MARGIN = 0.3, 24
# An object with less than this share of its usual area is looked for in the whole frame. That area fades each frame.
_MOSTLY_HIDDEN, _FADING = 0.3, 0.98
# From the first of these scores to the second, a region is more and more surely a hidden object.
_CLEAR_LIKENESS = (0.35, 0.7)
# It cannot be, from the first of these shares of it to the second, if that was seen beside the object.
_RULED_OUT = (0.1, 0.6)
# An object is sought for so many frames more, while the rest of it comes into view.
_RETURNING_FRAMES = 3
# A region loses up to so much of its likeness to an object, between so many margins from where that is expected.
_FAR_PENALTY, _FAR = 0.3, (0.3, 1.0)
# Of two objects that a region is as like, a far one has this part of a near one's share.
_FAR_SHARE = 0.01
# Ridge regression overshoots.
_LIKENESS_RANGE = (-0.1, 1.1)
_LAB_WEIGHTS = np.array([0.5, 1, 1], np.float32)


class MaskTracker:
    """The state of one clip's objects. Labels are ``(h, w)`` uint8: 0 for the background, and 1 to K.

    Each frame is cut into small regions. A region's scores come from the last frame's, carried by the flow where that
    can be trusted, and from the memory of appearance. They are then smoothed between regions that no edge, colour or
    motion separates, by one sparse linear system for all objects (Grady's random walker with priors, CVPR 2005).
    """

    def __init__(self, describe: Describer, edge_scale: float | None) -> None:
        self._describe, self._edge_scale = describe, edge_scale
        self._memory: AppearanceMemory | None = None
        self._usual_areas = np.zeros(0)
        self._margin = 0.0

    def set_labels(self, image: np.ndarray, edges: EdgeMap, labels: np.ndarray, objects: int) -> None:
        """Take the user's labels for a frame. The number of ``objects`` may grow from call to call."""
        self._regions, self._scores = labels.astype(np.int32), np.eye(objects + 1, dtype=np.float32)[:, 1:]
        self._carrier = Carrier(labels.shape)
        self._usual_areas = np.pad(self._usual_areas, (0, objects - len(self._usual_areas)))
        # What was seen beside an object cannot be that object, once it is hidden.
        self._ruled_out = 1 - self._scores
        self._returning_frames = np.full(objects, -1)
        self._measure(labels)
        # Hidden objects are looked for in the whole frame, so the memory must know them at that scale too.
        windows = [Window.around(labels > 0, round(self._margin))] if labels.any() else []
        views, strength = [], self._strength(edges)
        for window in (*windows, Window.whole(labels.shape)):
            cut = window.cut(image), window.cut(strength), window.cut_labels(labels)
            views.append(self._given_view(*cut))
            # A network's features take in their surroundings, so the objects are shown in other ones as well.
            views.append(self._given_view(*_with_shifted_background(*cut)))
        if self._memory is None:
            self._memory = AppearanceMemory(views)
        else:
            self._memory.add_correction(views)

    def step(self, image: np.ndarray, edges: EdgeMap, motion: Motion) -> np.ndarray:
        """The labels of the next frame."""
        assert self._memory is not None
        frame_trust = flow_trust(image, motion.earlier, motion.backward, motion.forward)
        region_labels, sources = winners(self._scores), warp(self._regions, self._carrier.step(motion, frame_trust))
        last_labels, carried_labels = region_labels[self._regions], region_labels[sources]
        is_hidden = self._areas < _MOSTLY_HIDDEN * self._usual_areas
        self._returning_frames = np.where(is_hidden, _RETURNING_FRAMES, self._returning_frames - 1)
        is_sought = self._returning_frames >= 0
        # The last place counts too, in case the flow has failed.
        expected = np.where((carried_labels > 0) & stays_inside(motion.backward), carried_labels, last_labels)
        is_all_in_view = expected.any() and not is_hidden.any()
        window = Window.around(expected > 0, round(self._margin)) if is_all_in_view else Window.whole(image.shape)

        # Two opinions on each region: its appearance, and what the flow carries into it.
        strength = window.cut(self._strength(edges))
        graph, features = self._described(window.cut(image), strength, window.cut_labels(carried_labels))
        likeness, given_likeness = self._memory.scores(features)
        own_sources = window.cut_labels(sources)
        transfer = _transfer_matrix(graph, own_sources, window.cut(frame_trust), len(self._scores))
        trust, carried, ruled_out = transfer.sum(axis=1), transfer @ self._scores, transfer @ self._ruled_out
        carried = np.column_stack([trust - carried.sum(axis=1), carried])

        # An object in view is unlikely to turn up far away. For a hidden one, a clear likeness overrules the flow and
        # the tracked frames, since both would repeat a mistake about the first sliver that comes back.
        distances = _distances(graph, window.cut_labels(expected), len(is_sought)) / window.zoom
        likeness = _with_background(likeness, np.interp(distances / self._margin, _FAR, (0, 1)) * ~is_sought)
        returning = np.interp(np.maximum(likeness[:, 1:], given_likeness), _CLEAR_LIKENESS, (0, 1)) * is_sought
        ruled_out = np.interp(ruled_out, _RULED_OUT, (0, 1))
        returning *= 1 - ruled_out
        rest = (1 - returning.sum(axis=1, keepdims=True)).clip(0)
        evidence = rest * (likeness + _CARRIED * carried)
        evidence[:, 1:] += returning * (1 + _CARRIED * trust[:, None])

        affinities = _affinities(graph, strength, features[0] / _LAB_WEIGHTS, window.cut(motion.backward))
        scores = _stretched(_smoothed(graph, affinities, 1 + _CARRIED * trust, evidence))

        # Where nothing can have been covered or uncovered, the user's labels are better than any that we would find.
        firm = _transfer_matrix(graph, own_sources, window.cut(self._carrier.firmness), len(self._scores))
        scores = ((1 - firm.sum(axis=1))[:, None] * scores + firm @ self._scores).astype(np.float32)
        self._memory.add_tracked(View(graph, features, scores))

        # One more region stands for all that lies outside the window.
        self._regions = window.paste(graph.superpixels, image.shape, outside=len(scores))
        self._scores = np.pad(scores, ((0, 1), (0, 0)))
        self._ruled_out = np.pad(np.where(is_sought, ruled_out, 1 - scores), ((0, 1), (0, 0)), constant_values=1)
        labels = winners(self._scores)[self._regions]
        self._measure(labels)
        return labels

    def _given_view(self, image: np.ndarray, strength: np.ndarray, labels: np.ndarray) -> View:
        graph, features = self._described(image, strength, labels)
        region_labels = np.zeros(len(graph.areas), np.intp)
        region_labels[graph.superpixels] = labels
        return View(graph, features, self._scores[region_labels])

    def _strength(self, edges: EdgeMap) -> np.ndarray:
        return corners_to_pixels(StrengthNormaliser.by_height(edges, self._edge_scale)(edges.strength))

    def _described(
        self, image: np.ndarray, strength: np.ndarray, labels: np.ndarray
    ) -> tuple[RegionGraph, list[np.ndarray]]:
        """A window's regions and their features, of which the first is their colour."""
        lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2LAB)
        graph = split_into_regions(lab, strength, labels)
        return graph, [_means(graph, lab) * _LAB_WEIGHTS, *self._describe(image, _centres(graph))]

    def _measure(self, labels: np.ndarray) -> None:
        """Update the areas and the window's margin. Both shrink slowly, since an object may be partly hidden."""
        self._areas = np.bincount(labels.ravel(), minlength=len(self._usual_areas) + 1)[1:]
        self._usual_areas = np.maximum(self._areas, np.where(self._areas > 0, _FADING, 1) * self._usual_areas)
        longest = max((span.stop - span.start for box in find_objects(labels) if box for span in box), default=0)
        self._margin = max(_MARGIN + _MARGIN_SHARE * longest, _FADING * self._margin)


def _with_shifted_background(
    image: np.ndarray, strength: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The objects in their place, before a background that has its holes filled and is rolled by half its size."""
    is_object = labels > 0
    holes = cv2.dilate(is_object.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    rows, columns = (np.roll(index, np.floor_divide(labels.shape, 2), (0, 1)) for index in nearest_known(holes))
    shifted_image = np.where(is_object[..., None], image, image[rows, columns])
    return shifted_image, np.where(is_object, strength, strength[rows, columns]), labels


def _means(graph: RegionGraph, values: np.ndarray) -> np.ndarray:
    """``(S, C)`` float32 from an ``(h, w, C)`` map."""
    return np.column_stack([graph.region_means(plane) for plane in values.transpose(2, 0, 1)]).astype(np.float32)


def _centres(graph: RegionGraph) -> np.ndarray:
    """``(S, 2)`` float32 ``(x, y)``."""
    return _means(graph, np.indices(graph.superpixels.shape)[::-1].transpose(1, 2, 0))


def _transfer_matrix(graph: RegionGraph, sources: np.ndarray, trust: np.ndarray, source_count: int) -> csr_array:
    """``(S, source_count)``: the trusted share of each region that comes from each of the last frame's regions."""
    regions = graph.superpixels.ravel()
    shares = trust.ravel() / graph.areas[regions]
    return csr_array((shares, (regions, sources.ravel())), (len(graph.areas), source_count))


def _distances(graph: RegionGraph, labels: np.ndarray, objects: int) -> np.ndarray:
    """``(S, K)`` px from each region to the nearest one with each label; 0 for a label that is absent."""
    centres, distances = _centres(graph), np.zeros((len(graph.areas), objects))
    region_labels = labels[pixels_of(centres, labels.shape)]
    for label in np.unique(region_labels[region_labels > 0]):
        distances[:, label - 1] = KDTree(centres[region_labels == label]).query(centres)[0]
    return distances


def _with_background(likeness: np.ndarray, farness: np.ndarray) -> np.ndarray:
    """``(S, 1 + K)`` from the objects' ``(S, K)`` likeness, and how far from each a region lies, from 0 to 1.

    Objects that look alike split their likeness, so their sum is shared out again, mostly to those that are near. Each
    penalty counts only by its object's share, so the background gains nothing from the number of objects.
    """
    total = likeness.sum(axis=1, keepdims=True).clip(*_LIKENESS_RANGE)
    shares = likeness.clip(1e-6) ** 2 * _FAR_SHARE**farness
    shares /= shares.sum(axis=1, keepdims=True)
    objects = shares * (total - _FAR_PENALTY * farness)
    return np.column_stack([1 - objects.sum(axis=1), objects])


def _affinities(graph: RegionGraph, strength: np.ndarray, colours: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """``(E,)``: how firmly each pair of touching regions is held to the same scores."""
    first, second = graph.pairs.T
    edges = graph.arc_means(np.maximum(strength.ravel()[graph.here], strength.ravel()[graph.there]))
    colour_steps, flow_steps = (
        np.linalg.norm(values[first] - values[second], axis=1) for values in (colours, _means(graph, flow))
    )
    separation = edges / _EDGE + colour_steps / _COLOUR + flow_steps / _MOTION
    return _SMOOTHNESS * graph.lengths / REGION_SIDE * np.exp(-separation)


def _smoothed(graph: RegionGraph, affinities: np.ndarray, weights: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    """The ``(S, K)`` scores nearest to ``weighted / weights`` and to their neighbours', by least squares."""
    sizes = graph.areas / REGION_SIDE**2
    system = graph.laplacian(affinities) + diags_array(sizes * weights)
    factors = splu(system.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return factors.solve(sizes[:, None] * weighted)


def _stretched(every: np.ndarray) -> np.ndarray:
    """The objects' ``(S, K)`` float32 in [0, 1], from ``(S, 1 + K)`` scores: more contrast, the same winners."""
    best_two = np.sort(every, axis=1)[:, -2:].mean(axis=1, keepdims=True)
    stretched = (0.5 + _CONTRAST * (every - best_two)).clip(0, 1) * ((every > 0) | (every >= best_two))
    return (stretched / stretched.sum(axis=1, keepdims=True))[:, 1:].astype(np.float32)
