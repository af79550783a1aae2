"""Coarse-to-fine PatchMatch: Hu, Song and Li, CVPR 2016 (CPM)."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crispflow.pipelines.flow.descriptors import describe
from crispflow.pipelines.flow.patchmatch import SeedField, search, sub_pixel_offsets
from crispflow.types import Matches, as_image, require_same_size
from crispflow.types.errors import require_positive


@dataclass(frozen=True)
class PatchMatcher:
    """Matches on a grid, found from coarse to fine and checked forward and backward.

    Departures from CPM: descriptors carry colour, each level has its own grid of seeds, the coarsest is
    searched as a whole so that motion has no cap, matches are sub-pixel, and small islands are dropped.

    Attributes:
        step: the seeds' spacing in pixels.
        cell: the spacing of a descriptor's cells in pixels.
        coarse_step: the seeds' spacing on the smaller levels, in their pixels.
        coarse_cell: the same for cells. Wide ones are surer, and narrow ones spill less over a moving outline.
        colour: the weight of colour against gradients.
        chroma: the weight of colour gradients against those of lightness.
        noise: the gradient, in Lab units a pixel, below which texture is not trusted.
        coarsest: the pyramid is halved while its longer side stays at or above this many pixels.
        radius: how far random search reaches below the coarsest level, in that level's pixels.
        passes: the most PatchMatch passes on a level.
        tolerance: how far in pixels the backward flow may miss the start.
        island: groups of fewer coherent matches than this are dropped.
        halved: match at half size, which is quicker and less exact. The other settings are then in its pixels.
    """

    step: int = 4
    cell: int = 2
    coarse_step: int = 3
    coarse_cell: int = 3
    colour: float = 3.0
    chroma: float = 0.25
    noise: float = 0.25
    coarsest: int = 48
    radius: int = 8
    passes: int = 4
    tolerance: float = 1.5
    island: int = 5
    halved: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "step", "cell", "coarse_step", "coarse_cell", "noise", "coarsest", "radius", "passes")

    def __call__(self, first: Any, second: Any) -> Matches:
        """Match two frames of one size. Blank frames give no matches."""
        return MatchTracker(self)(first, second)

    def describe(self, image: np.ndarray) -> list[np.ndarray]:
        """A frame's descriptors on each level, coarsest first."""
        colours = image.astype(np.float32) / 255
        if self.halved:
            levels = [cv2.cvtColor(cv2.pyrDown(colours), cv2.COLOR_RGB2Lab)]
        else:
            levels = [cv2.GaussianBlur(cv2.cvtColor(colours, cv2.COLOR_RGB2Lab), (0, 0), 0.6)]
        while max(levels[0].shape[:2]) >= 2 * self.coarsest and min(levels[0].shape[:2]) >= 16:
            levels.insert(0, cv2.pyrDown(levels[0]))
        cells = [self.coarse_cell] * (len(levels) - 1) + [self.cell]
        return [describe(*level, self.colour, self.chroma, self.noise) for level in zip(levels, cells, strict=True)]

    def fields(self, ours: list[np.ndarray], theirs: list[np.ndarray], guesses: list[SeedField]) -> list[SeedField]:
        """The flow one way on each level, given both frames' descriptors, and perhaps an earlier such result."""
        found: list[SeedField] = []
        for level, (own, other) in enumerate(zip(ours, theirs, strict=True)):
            step = self.step if own is ours[-1] else self.coarse_step
            coarser, radius = (found[-1], self.radius) if found else (None, max(own.shape[:2]))
            found.append(search(own, other, step, coarser, radius, self.passes, guesses[level] if guesses else None))
        return found

    def matches(self, ours: np.ndarray, theirs: np.ndarray, forward: SeedField, backward: SeedField) -> Matches:
        """Those that pass the checks, from the finest level."""
        keep = self._checked(forward, backward, ours.shape)
        keep &= _island_sizes(forward, keep) >= self.island
        source = forward.seeds[keep]
        target, zoom = source + forward.flow[keep] + sub_pixel_offsets(ours, theirs, forward)[keep], 1 + self.halved
        return Matches(zoom * source, zoom * target)

    def _checked(self, forward: SeedField, backward: SeedField, shape: tuple[int, ...]) -> np.ndarray:
        """Which seeds come back to their start, with both ends' descriptors inside the frame."""
        source = forward.seeds
        target = source + forward.flow
        miss = forward.flow + backward.flow[backward.nearest(target)]
        ends = np.stack([source, target])
        inside = ((ends >= self.cell) & (ends < np.array(shape[1::-1]) - self.cell)).all(axis=(0, 3))
        return inside & (np.hypot(miss[..., 0], miss[..., 1]) <= self.tolerance)


class MatchTracker:
    """A matcher for consecutive pairs. If ``first`` is the last call's ``second``, it reuses that call's work."""

    cacheable = False

    def __init__(self, matcher: PatchMatcher) -> None:
        self.matcher, self.frame = matcher, np.empty(0)
        self.descriptors: list[np.ndarray] = []
        self.forward: list[SeedField] = []
        self.backward: list[SeedField] = []

    def __call__(self, first: Any, second: Any) -> Matches:
        first, second = as_image(first), as_image(second)
        require_same_size("the first frame", first.shape, "the second", second.shape)
        if _is_blank(first) or _is_blank(second):
            return Matches(np.empty((0, 2)), np.empty((0, 2)))
        if not np.array_equal(first, self.frame):
            self.descriptors, self.forward, self.backward = self.matcher.describe(first), [], []
        ours, self.frame, self.descriptors = self.descriptors, second, self.matcher.describe(second)
        self.forward = self.matcher.fields(ours, self.descriptors, self.forward)
        self.backward = self.matcher.fields(self.descriptors, ours, self.backward)
        return self.matcher.matches(ours[-1], self.descriptors[-1], self.forward[-1], self.backward[-1])


def _is_blank(image: np.ndarray) -> bool:
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())


def _island_sizes(field: SeedField, keep: np.ndarray) -> np.ndarray:
    """For each seed, the size of its group of adjacent kept seeds whose flow changes by under a step."""
    index = np.arange(keep.size).reshape(keep.shape)
    links = []
    for here, there in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        jump = np.abs(field.flow[here] - field.flow[there])
        joined = keep[here] & keep[there] & (np.maximum(jump[..., 0], jump[..., 1]) <= field.step)
        links.append(np.stack([index[here][joined], index[there][joined]]))
    pairs = np.hstack(links)
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(keep.size, keep.size))
    groups = connected_components(graph, directed=False)[1]
    return np.bincount(groups)[groups].reshape(keep.shape)
