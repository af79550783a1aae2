"""Coarse-to-fine PatchMatch: Hu, Song and Li, CVPR 2016 (CPM)."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from crispflow.io.files import PathLike
from crispflow.ops.kernels import parallel_map
from crispflow.pipelines.flow.match.descriptors import describe
from crispflow.pipelines.flow.match.match_features import Evidence, match_features
from crispflow.pipelines.flow.match.patchmatch import SeedField, search, sub_pixel_offsets
from crispflow.pipelines.flow.models import read_model
from crispflow.pipelines.perceptron import Perceptron
from crispflow.types import Matches, as_image, require_same_size
from crispflow.types.errors import require_positive

# Matches with a lower score are not even reported.
_LEAST_SCORE = 0.05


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
        weights: of the network that gives each match a score: ``default``, or a file from ``crispflow train``.
            None gives no scores.
        levels: so many give matches, each where the finer ones have few, as on what is blurred or noisy.
        most_pixels: larger frames are ``halved``, since descriptors take 256 bytes a pixel.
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
    tolerance: float = 3.0
    island: int = 2
    halved: bool = False
    weights: PathLike | None = "default"
    levels: int = 3
    most_pixels: int | None = 3_000_000

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(
            self, "step", "cell", "coarse_step", "coarse_cell", "noise", "coarsest", "radius", "passes", "levels"
        )

    def __call__(self, first: Any, second: Any) -> Matches:
        """Match two frames of one size. Blank frames give no matches."""
        return MatchTracker(self)(first, second)

    def for_clip(self) -> "MatchTracker":
        """A matcher for one clip's consecutive pairs. It describes each frame once, and starts from the last motion."""
        return MatchTracker(self)

    def with_weights(self, weights: PathLike) -> "PatchMatcher":
        """With this file's network, unless it is a matcher that gives no scores."""
        return self if self.weights is None else replace(self, weights=weights)

    def load(self) -> None:
        if self.weights is not None:
            _ = self.network

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [] if self.weights is None else [read_model(self.weights).card]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        return {**asdict(self), "weights": self.weights and read_model(self.weights).checksum}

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

    def evidence(
        self, ours: list[np.ndarray], theirs: list[np.ndarray], forward: list[SeedField], backward: list[SeedField]
    ) -> list[Evidence]:
        """The checks' results on each level that gives matches, the finest first."""
        found: list[Evidence] = []
        for depth in range(min(self.levels, len(ours))):
            count = len(ours) - depth
            field, other = forward[count - 1], backward[count - 1]
            miss, is_inside = _returns(field, other, ours[count - 1].shape, self.cell)
            keep = is_inside & (miss <= self.tolerance)
            islands = _island_sizes(field, keep)
            keep &= islands >= self.island
            finer = found[-1].density_at(2 * field.seeds) if found else np.zeros(keep.shape, np.float32)
            flow = field.flow + sub_pixel_offsets(ours[count - 1], theirs[count - 1], field)
            zoom = 2 ** (depth + self.halved)
            found.append(
                Evidence(ours[count - 1], theirs[count - 1], forward[:count], zoom, flow, miss, islands, finer, keep)
            )
        return found

    def scored(self, levels: list[Evidence]) -> Matches:
        """The levels' matches, with a confidence if there are ``weights``."""
        parts = [found.matches for found in levels]
        source, target = (
            np.vstack([np.empty((0, 2)), *ends])
            for ends in ([each.source for each in parts], [each.target for each in parts])
        )
        if self.weights is None or len(source) == 0:
            return Matches(source, target)
        offering = [found for found in levels if found.offered.any()]
        return with_scores(Matches(source, target), self.network(np.vstack(parallel_map(match_features, offering))))

    @cached_property
    def network(self) -> Perceptron:
        """It gives the logits of the matches' confidence."""
        assert self.weights is not None
        return Perceptron.of(read_model(self.weights).tensors, "confidence")


def with_scores(matches: Matches, logits: np.ndarray) -> Matches:
    """The matches with the confidence of their ``(N,)`` logits, less the hopeless ones unless all are."""
    scores = expit(logits)
    scored = Matches(matches.source, matches.target, scores)
    return scored[scores >= _LEAST_SCORE] if scores.max() >= _LEAST_SCORE else scored


class MatchTracker:
    """A matcher for consecutive pairs. If ``first`` is the last call's ``second``, it reuses that call's work."""

    def __init__(self, matcher: PatchMatcher) -> None:
        self.matcher, self.frame = matcher, np.empty(0)
        self.descriptors: list[np.ndarray] = []
        self.forward: list[SeedField] = []
        self.backward: list[SeedField] = []

    def __call__(self, first: Any, second: Any) -> Matches:
        return self.matcher.scored(self.evidence(first, second))

    def evidence(self, first: Any, second: Any) -> list[Evidence]:
        """All that the search has found; nothing if a frame is blank."""
        first, second = as_image(first), as_image(second)
        require_same_size("the first frame", first.shape, "the second", second.shape)
        if _is_blank(first) or _is_blank(second):
            return []
        matcher = self.matcher
        if matcher.most_pixels is not None and first.shape[0] * first.shape[1] > matcher.most_pixels:
            matcher = replace(matcher, halved=True)
        if np.array_equal(first, self.frame):
            ours, theirs = self.descriptors, matcher.describe(second)
        else:
            self.descriptors, self.forward, self.backward = [], [], []
            ours, theirs = parallel_map(matcher.describe, (first, second))
        self.frame, self.descriptors = second, theirs
        self.forward = matcher.fields(ours, self.descriptors, self.forward)
        self.backward = matcher.fields(self.descriptors, ours, self.backward)
        return matcher.evidence(ours, self.descriptors, self.forward, self.backward)


def _returns(
    forward: SeedField, backward: SeedField, shape: tuple[int, ...], margin: int
) -> tuple[np.ndarray, np.ndarray]:
    """By how many pixels each seed misses its start when it comes back, and whether both ends are inside the frame."""
    source = forward.seeds
    target = source + forward.flow
    miss = forward.flow + backward.flow[backward.nearest(target)]
    ends = np.stack([source, target])
    is_inside = ((ends >= margin) & (ends < np.array(shape[1::-1]) - margin)).all(axis=(0, 3))
    return np.hypot(miss[..., 0], miss[..., 1]), is_inside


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
