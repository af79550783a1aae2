"""A memory of what the objects and the background look like, read by kernel ridge regression."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky

from crispflow.pipelines.hierarchy.graph import RegionGraph

# Samples for each view of the first frame and of a corrected one, and for each tracked frame.
_FIRST_SAMPLES, _CORRECTED_SAMPLES, _TRACKED_SAMPLES = 400, 260, 150
# Besides the first frame, so many of the latest corrected and tracked frames are kept, and every tenth for longer.
_CORRECTED_FRAMES, _RECENT_FRAMES, _OLDER_FRAMES, _OLDER_STEP = 1, 3, 3, 10
# The ridge: a tracked frame's labels are less certain than the user's.
_GIVEN_NOISE, _TRACKED_NOISE = 0.1, 0.3
# The kernel is exp(-0.6 d²), with the first frame's features at a variance of 1.
_KERNEL_SHARPNESS = 0.6


@dataclass(frozen=True, eq=False)
class View:
    """Regions of one frame.

    Attributes:
        graph: the S regions.
        features: some ``(S, C)`` float32 arrays, such as colours and the layers of a network.
        scores: ``(S, K)`` in [0, 1], each region's share of each object.
    """

    graph: RegionGraph
    features: list[np.ndarray]
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class _Samples:
    features: np.ndarray
    scores: np.ndarray
    noise: np.ndarray


class AppearanceMemory:
    """A bounded number of labelled regions: from the first frame, from corrections, and from the frames since.

    All objects share one kernel, so their number hardly changes the time. What resembles nothing scores as background.
    """

    def __init__(self, first: list[View]) -> None:
        self._rng = np.random.default_rng(0)
        chosen = [self._choose(view, _FIRST_SAMPLES) for view in first]
        # Each kind of feature counts alike, whatever its unit and its number of channels.
        variances = [part[chosen[0]].var(axis=0).sum() for part in first[0].features]
        floors = [1e-3 * np.square(part).sum(axis=1).mean() + 1e-12 for part in first[0].features]
        self._scales = np.sqrt(_KERNEL_SHARPNESS / len(variances) / np.maximum(variances, floors), dtype=np.float32)
        self._first = [self._samples(view, rows, _GIVEN_NOISE) for view, rows in zip(first, chosen, strict=True)]
        self._corrected: deque[list[_Samples]] = deque(maxlen=_CORRECTED_FRAMES)
        self._recent: deque[_Samples] = deque(maxlen=_RECENT_FRAMES)
        self._older: deque[_Samples] = deque(maxlen=_OLDER_FRAMES)
        self._tracked_frames = 0

    def add_correction(self, views: list[View]) -> None:
        """Take in a frame that the user labelled, perhaps with new objects, and forget the tracked frames."""
        added = [self._samples(view, self._choose(view, _CORRECTED_SAMPLES), _GIVEN_NOISE) for view in views]
        known = self._first[0].scores.shape[1]
        if added[0].scores.shape[1] > known:
            # A new object stays as long as those of the first frame, where it may have been part of the background.
            self._first = [_without_new_objects(samples, _concatenated(added), known) for samples in self._first]
            self._first += [_subset(samples, samples.scores[:, known:].max(axis=1) > 0) for samples in added]
            self._corrected.clear()
        self._corrected.append(added)
        self._recent.clear()
        self._older.clear()

    def add_tracked(self, view: View) -> None:
        """Take in a frame that was labelled by tracking."""
        self._tracked_frames += 1
        if self._tracked_frames % _OLDER_STEP == 0 and self._recent:
            self._older.append(self._recent[0])
        self._recent.append(self._samples(view, self._choose(view, _TRACKED_SAMPLES), _TRACKED_NOISE))

    def scores(self, features: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """``(S, K)`` float32, about 1 where a region looks like an object and 0 where it does not.

        The first result comes from the whole memory, and the second from the user's labels alone.
        """
        given = [*self._first, *(samples for frame in self._corrected for samples in frame)]
        memory = _concatenated([*given, *self._older, *self._recent])
        factor, similarities = _factorised(memory), _kernel(self._joined(features), memory.features)
        # The factor of a matrix's leading block is the leading block of its factor.
        whole, from_given = (
            similarities[:, :count] @ cho_solve((factor[:count, :count], False), memory.scores[:count])
            for count in (len(factor), sum(len(samples.noise) for samples in given))
        )
        return whole, from_given

    def _joined(self, features: list[np.ndarray]) -> np.ndarray:
        return np.hstack([part * scale for part, scale in zip(features, self._scales, strict=True)])

    def _samples(self, view: View, rows: np.ndarray, noise: float) -> _Samples:
        features = self._joined([part[rows] for part in view.features])
        return _Samples(features, view.scores[rows].astype(np.float32), np.full(len(rows), noise, np.float32))

    def _choose(self, view: View, count: int) -> np.ndarray:
        """Regions at random, with more chance for large ones, those of small objects and those on an outline."""
        labels, pairs = winners(view.scores), view.graph.pairs
        is_on_outline = np.zeros(len(labels), bool)
        is_on_outline[pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]]] = True
        areas = view.graph.areas
        chances = (1 + is_on_outline) * areas / np.sqrt(np.bincount(labels, areas))[labels]
        waits = self._rng.exponential(size=len(labels)) / chances
        # No object may go without a sample.
        order = np.argsort(waits)
        waits[order[np.unique(labels[order], return_index=True)[1]]] = 0
        return np.argsort(waits)[:count]


def winners(scores: np.ndarray) -> np.ndarray:
    """``(S,)`` uint8 from ``(S, K)`` scores: 1 to K, or 0 for the background, which has what the objects leave."""
    return np.column_stack([1 - scores.sum(axis=1), scores]).argmax(axis=1).astype(np.uint8)


def _concatenated(parts: list[_Samples]) -> _Samples:
    features, scores, noise = zip(*((part.features, part.scores, part.noise) for part in parts), strict=True)
    return _Samples(np.concatenate(features), np.concatenate(scores), np.concatenate(noise))


def _factorised(samples: _Samples) -> np.ndarray:
    """The upper Cholesky factor of the samples' kernel matrix with its ridge."""
    return cholesky(_kernel(samples.features, samples.features) + np.diag(samples.noise), overwrite_a=True)


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # Centring keeps float32 from losing the distances between vectors that are far from 0.
    centre = second.mean(axis=0)
    first, second = first - centre, second - centre
    exponents = first @ (2 * second.T)
    exponents -= np.square(first).sum(axis=1)[:, None]
    exponents -= np.square(second).sum(axis=1)
    # Denormal numbers would slow the factorisation down.
    return np.exp(exponents.clip(-20, 0, out=exponents), out=exponents)


def _without_new_objects(samples: _Samples, correction: _Samples, known: int) -> _Samples:
    """The samples with a column for each new object, less those of the background that look like one."""
    weights = cho_solve((_factorised(correction), False), correction.scores[:, known:])
    as_new = _kernel(samples.features, correction.features) @ weights
    widened = _Samples(samples.features, np.hstack([samples.scores, np.zeros_like(as_new)]), samples.noise)
    return _subset(widened, samples.scores.any(axis=1) | (as_new.sum(axis=1) < 0.3))


def _subset(samples: _Samples, keep: np.ndarray) -> _Samples:
    return _Samples(samples.features[keep], samples.scores[keep], samples.noise[keep])
