"""The candidates that hints may mean, and features of how well each fits them."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.merging import merge_regions
from crispflow.pipelines.proposals.bitsets import first_occurrences, pack, sets_of
from crispflow.pipelines.proposals.edits import edited, filled
from crispflow.pipelines.proposals.features import Features
from crispflow.pipelines.proposals.scene import Scene
from crispflow.pipelines.segmentation.hints.hints import BACKGROUND, OBJECT, Hints
from crispflow.types import Proposals
from crispflow.types.proposals import box_ious, label_boxes

# How many proposals are scored for one prompt, and how many of a scribble's pixels count as clicks.
_SHORTLIST, _MOST_CLICKS = 300, 6
_EDITS = 6
_NEAREST = 640


@dataclass(frozen=True, eq=False)
class Prompt:
    """Hints in terms of S superpixels.

    Attributes:
        on: ``(S,)`` bool, those with a mark on the object; ``off`` are those with one on the background.
        on_points: ``(n, 2)``, a few of the former marks as ``(x, y)``; ``off_points`` are of the latter.
        box: None, or ``(4,)``.
        boxed: ``(S,)``, each one's share that is in the box; 1 with no box.
        start: None, or ``(S,)``, each one's share that is in the mask to start from.
    """

    on: np.ndarray
    off: np.ndarray
    on_points: np.ndarray
    off_points: np.ndarray
    box: np.ndarray | None
    boxed: np.ndarray
    start: np.ndarray | None

    @classmethod
    def of(cls, graph: RegionGraph, hints: Hints, start: np.ndarray | None) -> "Prompt":
        """From hints and an optional ``(h, w)`` probability."""
        count, marked, points = len(graph.areas), [], []
        for kind in (OBJECT, BACKGROUND):
            x, y = hints.points(kind).T
            marked.append(np.bincount(graph.superpixels[y, x], minlength=count) > 0)
            points.append(hints.points(kind, _MOST_CLICKS))
        box, boxed = None, np.ones(count)
        if hints.box is not None:
            box, (x0, y0, x1, y1) = np.array(hints.box), hints.box
            boxed = np.bincount(graph.superpixels[y0:y1, x0:x1].ravel(), minlength=count) / graph.areas
        shares = None if start is None else np.bincount(graph.superpixels[start > 0.5], minlength=count) / graph.areas
        return cls(marked[0], marked[1], points[0], points[1], box, boxed, shares)

    @property
    def summary(self) -> list[float]:
        """Features of the prompt as a whole."""
        counts = [np.log1p(len(points)) for points in (self.on_points, self.off_points)]
        return [*counts, float(self.box is not None), float(self.start is not None)]


class CandidatePool:
    """An image's proposals, and the regions of two trees that keep small things apart: by edges, and by colour too.

    ``descriptors`` are ``(S, K)``, a network's features of the candidates' superpixels.
    """

    def __init__(self, image: np.ndarray, strength: np.ndarray, candidates: Proposals, descriptors: np.ndarray) -> None:
        self.descriptors = descriptors
        self.graph = graph = RegionGraph.of(candidates.superpixels)
        lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
        self.colours = np.column_stack([graph.region_means(plane) for plane in cv2.split(lab)]) * (0.6, 1, 1)
        self.colour_steps = np.linalg.norm(np.subtract(*self.colours[graph.pairs.T]), axis=1) / 40
        self.arc_strengths = graph.arc_means(graph.on_cracks(strength))
        blend = np.sqrt((self.arc_strengths + 0.02) * self.colour_steps).clip(0, 1)
        trees = merge_regions(graph, self.arc_strengths, 0.0005), merge_regions(graph, blend, 0.002)
        self.scene = Scene(image, strength, trees)
        self.features = Features(self.scene, descriptors)
        self.boxes = label_boxes(graph.superpixels, len(graph.areas))
        self.centres = np.column_stack([graph.region_means(axis) for axis in np.indices(strength.shape)[::-1]])
        self.regions = np.vstack([sets for sets, _ in self.scene.regions])
        self.proposals = sets_of(candidates[np.argsort(-candidates.scores, kind="stable")])
        self._all = np.vstack([self.proposals, self.regions])
        self._all_boxes = self.features.pool(self._all)[2]

    def members(self, sets: np.ndarray) -> np.ndarray:
        """``(N, S)`` bool."""
        return np.unpackbits(sets.view(np.uint8), axis=1, count=len(self.graph.areas), bitorder="little").view(bool)

    def shortlist(self, prompt: Prompt) -> np.ndarray:
        """The bit sets that are worth scoring."""
        starts = [] if prompt.start is None else [pack(prompt.start[None] > 0.5)]
        if prompt.box is not None:
            chosen = [self._all[np.argsort(-box_ious(self._all_boxes, prompt.box), kind="stable")[:_SHORTLIST]]]
        else:
            # Ties keep the ranker's order.
            agreement = self._holding(self.proposals, prompt.on_points).sum(axis=1)
            agreement = agreement - self._holding(self.proposals, prompt.off_points).sum(axis=1)
            best = np.argsort(-agreement, kind="stable")[:_SHORTLIST]
            clicked = self._holding(self.regions, prompt.on_points).any(axis=1)
            chosen = [self.proposals[best[agreement[best] >= agreement.max(initial=0) - (len(prompt.on_points) > 1)]]]
            chosen.append(self.regions[clicked])
        sets = np.vstack([*starts, *chosen, self.regions[:1]])
        return sets[first_occurrences(sets)]

    def variations(self, sets: np.ndarray, prompt: Prompt) -> np.ndarray:
        """Good candidates with holes filled, with a neighbouring region more or less, or mended at a mark."""
        if prompt.start is not None:
            sets = np.vstack([pack(prompt.start[None] > 0.5), sets])
        found = [filled(self.scene, sets), edited(self.scene, sets, _EDITS)]
        for points, is_object in ((prompt.on_points, True), (prompt.off_points, False)):
            is_wrong = self._holding(sets[:3], points) != is_object
            for row, point in np.argwhere(is_wrong)[:6]:
                regions = self.regions[self._holding(self.regions, points[point : point + 1])[:, 0]]
                regions = regions[:: len(regions) // 20 + 1]
                found.append(sets[row] | regions if is_object else sets[row] & ~regions)
        return np.vstack(found)

    def describe(self, sets: np.ndarray, prompt: Prompt) -> np.ndarray:
        """``(N, F)`` float32: the ranker's features of each set, and how it lies to the hints."""
        members, areas = self.members(sets), self.graph.areas
        start = np.zeros(len(areas)) if prompt.start is None else prompt.start
        x, y = (self.centres / self.graph.superpixels.size**0.5).T
        per_pixel = np.column_stack([np.ones(len(areas)), prompt.boxed, start, x, y, x * x, y * y])
        table = np.column_stack([per_pixel * areas[:, None], prompt.on, prompt.off]).astype(np.float32)
        area, boxed, kept, *moments, on, off = (members.astype(np.float32) @ table).T
        size, (described, boxes) = np.sqrt(area), self.features.with_boxes(sets)
        parts = [np.log(area), boxed / area, kept / (area + start @ areas - kept), kept / area]
        parts += [(on + 1e-3) / (prompt.on.sum() + 1e-3), off / max(prompt.off.sum(), 1)]
        parts += _box_fit(boxes, area, prompt.box)

        # People click near the middle of a thing, and far from its outline.
        depths = np.array([self._distances(~members, point, to_frame=True) for point in prompt.on_points])
        gaps = np.array([self._distances(members, point) for point in prompt.off_points])
        for distances in (depths, gaps):
            extremes = (distances.min(axis=0), distances.max(axis=0)) if len(distances) else (0 * size, 0 * size)
            parts += [np.sqrt(each / size).clip(0, 1.5) for each in extremes]
        click = prompt.on_points.mean(axis=0) if len(prompt.on_points) else None
        for axis in (0, 1):
            mean, square = moments[axis] / area, moments[axis + 2] / area
            unit = self.graph.superpixels.size**0.5
            spread = unit * np.sqrt((square - mean**2).clip(0)) + size / 8
            parts.append(0 * size if click is None else np.sqrt(np.abs(click[axis] - unit * mean) / spread))
        summary = np.broadcast_to(np.array(prompt.summary, np.float32), (len(sets), len(prompt.summary)))
        return np.hstack([described, np.array(parts, np.float32).T, summary])

    def distances_from(self, point: np.ndarray) -> np.ndarray:
        """``(S,)``: about how many pixels each superpixel is from an ``(x, y)``; its box and its centre bound that."""
        to_box = np.hypot(*np.maximum(self.boxes[:, :2] - point, point + 1 - self.boxes[:, 2:]).clip(0).T)
        to_disc = np.hypot(*(self.centres - point).T) - np.sqrt(self.graph.areas / np.pi)
        distances = np.maximum(to_box, (to_box + to_disc) / 2) + 0.5
        distances[self.graph.superpixels[point[1], point[0]]] = 0
        return distances

    def _distances(self, members: np.ndarray, point: np.ndarray, to_frame: bool = False) -> np.ndarray:
        """``(N,)`` pixels from a point to the nearest member of each set."""
        distances = self.distances_from(point)
        order = np.argsort(distances)[:_NEAREST]
        near = members[:, order]
        near[:, -1] = True
        height, width = self.graph.superpixels.shape
        frame = min(*(point + 1), width - point[0], height - point[1]) if to_frame else np.inf
        return np.minimum(distances[order[near.argmax(axis=1)]], frame)

    def _holding(self, sets: np.ndarray, points: np.ndarray) -> np.ndarray:
        """``(N, n)``: 1 where a set holds a point, else 0."""
        leaves = self.graph.superpixels[points[:, 1], points[:, 0]]
        return ((sets.view(np.uint8)[:, leaves >> 3] >> (leaves & 7)) & 1).astype(bool)


def _box_fit(boxes: np.ndarray, areas: np.ndarray, box: np.ndarray | None) -> list[np.ndarray]:
    if box is None:
        return [np.zeros(len(boxes))] * 5
    sides = box[2:] - box[:2]
    # Positive where a candidate falls short of the box.
    gaps = (boxes - box) * (1, 1, -1, -1) / np.tile(sides, 2)
    shortfall, overhang = gaps.clip(0), (-gaps).clip(0, 2)
    extremes = [shortfall.max(axis=1), shortfall.sum(axis=1), overhang.max(axis=1)]
    return [box_ious(boxes, box), (areas / sides.prod()).clip(0, 2), *map(np.sqrt, extremes)]
