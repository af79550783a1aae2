"""Features that say whether each superpixel belongs to the object, given the candidates' vote."""

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.special import softmax

from crispflow.pipelines.segmentation.hints.candidate_features import CandidatePool, Prompt

_BINS = 64
_DIFFUSION_STEPS = 6


class SuperpixelFeatures:
    """Maps a prompt and its scored candidates to ``(S, F)`` float32."""

    def __init__(self, pool: CandidatePool) -> None:
        self.pool, graph = pool, pool.graph
        self.barriers = graph.matrix(pool.arc_strengths**2 + 0.1 * pool.colour_steps**2 + 1e-3)
        self.neighbourhoods = []
        for affinities in (np.ones(len(graph.pairs)), np.exp(-8 * pool.arc_strengths - 3 * pool.colour_steps)):
            matrix = graph.matrix(graph.lengths * affinities + 1e-6) + diags_array(1e-3 * np.sqrt(graph.areas))
            self.neighbourhoods.append(diags_array(1 / matrix.sum(axis=1)) @ matrix)
        # The image's own colours and descriptors serve as the bins of soft histograms.
        step = len(pool.colours) // _BINS + 1
        self.bins = [
            (softmax(-cdist(values, values[::step]) / width, axis=1) + 1e-8).astype(np.float32)
            for values, width in ((pool.colours, 2.5), (pool.descriptors, 0.04))
        ]

    def __call__(self, prompt: Prompt, members: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """From ``(N, S)`` bool candidates, best first, and the ``(N,)`` chance that each is the one meant."""
        areas, members = self.pool.graph.areas, members.astype(np.float32)
        sizes = members @ areas
        # An error of some pixels costs a small object more of its overlap than a large one.
        by_size = chances / np.sqrt(sizes)
        vote, small_vote = chances @ members, by_size @ members / by_size.sum()
        size = np.exp(chances @ np.log(sizes)) ** 0.5
        known = np.where(prompt.on, 1, np.where(prompt.off, 0, vote * prompt.boxed))
        start = np.zeros(len(areas)) if prompt.start is None else prompt.start

        columns = [vote, np.log((vote + 1e-3) / (1.001 - vote)), small_vote, members[0], members[:8].mean(axis=0)]
        columns += [prompt.on, prompt.off, prompt.boxed, start, np.log(areas / size**2)]
        columns += [neighbours @ known for neighbours in self.neighbourhoods]
        spread = known
        for _ in range(_DIFFUSION_STEPS):
            spread = np.where(prompt.on | prompt.off, known, self.neighbourhoods[1] @ spread)
        columns += [spread, *self._appearance_odds(prompt, known, size)]
        for sources in (prompt.on, prompt.off, prompt.boxed < 0.2, known > 0.8, known < 0.1):
            columns.append(self._barrier_from(sources))
        for points in (prompt.on_points, prompt.off_points):
            nearest = np.min([np.full(len(areas), 4 * size), *map(self.pool.distances_from, points)], axis=0)
            columns.append(np.sqrt(nearest / size))
        columns += self._place_in_box(prompt, known)
        whole = [*prompt.summary, np.log(size), (vote * (1 - vote)) @ areas / (vote @ areas)]
        return np.array([*columns, *np.outer(whole, np.ones(len(areas)))], np.float32).T

    def _appearance_odds(self, prompt: Prompt, known: np.ndarray, size: float) -> list[np.ndarray]:
        """Log odds of each colour and descriptor: in the object against round it, and at either kind of mark."""
        areas = self.pool.graph.areas
        inside = known * areas + 1e-9
        centre = inside @ self.pool.centres / inside.sum()
        nearness = 1 / (1 + (np.hypot(*(self.pool.centres - centre).T) / size) ** 4)

        weights = np.array([inside, (1 - known) * areas * nearness, prompt.on, prompt.off], np.float32)
        weights /= weights.sum(axis=1, keepdims=True) + 1e-9
        columns = []
        for bins in self.bins:
            within, around, on, off = np.log((weights @ bins) @ bins.T + 2e-3)
            columns += [within - around, around, on, off]
        descriptors = self.pool.descriptors
        within, around = (np.linalg.norm(descriptors - mean, axis=1) for mean in weights[:2] @ descriptors)
        return [*columns, within, around - within]

    def _barrier_from(self, sources: np.ndarray) -> np.ndarray:
        """The root of the geodesic distance across edges from any of the sources, up to a bound."""
        if not sources.any():
            return np.full(len(sources), 1.5)
        distances = dijkstra(self.barriers, indices=np.flatnonzero(sources), min_only=True, limit=2.25)
        return np.sqrt(distances.clip(0, 2.25))

    def _place_in_box(self, prompt: Prompt, known: np.ndarray) -> list[np.ndarray]:
        """The offsets from the box's centre, and whether a superpixel lies where the vote falls short of the box."""
        if prompt.box is None:
            return [np.zeros(len(known))] * 4
        sides, boxes, centres = prompt.box[2:] - prompt.box[:2], self.pool.boxes, self.pool.centres
        offsets = np.abs(2 * (centres + 0.5 - prompt.box[:2]) / sides - 1).clip(0, 2)
        gaps = (boxes - prompt.box) * (1, 1, -1, -1) / np.tile(sides, 2)
        shortfall = gaps[known >= min(0.5, known.max())].min(axis=0)
        gain = (shortfall - np.abs(gaps)).max(axis=1).clip(0, 1)
        return [offsets.max(axis=1), offsets.min(axis=1), np.sqrt(gain), np.sqrt((-gaps).max(axis=1).clip(0, 1))]
