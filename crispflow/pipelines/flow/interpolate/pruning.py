"""Dropping matches that are probably wrong, as EpicFlow does."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.pipelines.flow.interpolate.geodesics import CellGraph, as_cost, pixels_of
from crispflow.pipelines.flow.interpolate.interpolation import weighted_mean
from crispflow.types import Matches, as_image, require_same_size


@dataclass(frozen=True)
class MatchPruner:
    """Keeps matches that lie on texture and agree with their geodesic neighbours.

    A test that no match passes is skipped: it cannot say which ones are wrong.

    Attributes:
        saliency: the least `saliency` at a match's source; 0 skips the test.
        neighbours: how many neighbours a match is compared with; 0 skips the test.
        decay: a neighbour at geodesic distance ``d`` weighs ``exp(-decay * d)``.
        tolerance: a match this many pixels or more from the weighted mean is dropped.
        score: matches that have scores need this one, and pass no other test. None ignores the scores.
    """

    saliency: float = 0.045
    neighbours: int = 25
    decay: float = 1.0
    tolerance: float = 2.0
    score: float | None = 0.5

    cacheable = thread_safe = True

    def __call__(self, matches: Matches, first: Any, cost: np.ndarray) -> Matches:
        """The surviving matches, given the first frame and the ``(H, W)`` cost of crossing each pixel."""
        image, cost = as_image(first), as_cost(cost)
        require_same_size("the cost map", cost.shape, "the first frame", image.shape)
        if self.score is not None and matches.scores is not None:
            is_confident = matches.scores >= self.score
            return matches[is_confident] if is_confident.any() else matches
        if self.saliency > 0:
            salient = saliency(image)[pixels_of(matches.source, cost.shape)] >= self.saliency
            matches = matches[salient] if salient.any() else matches
        if self.neighbours > 0 and len(matches):
            graph = CellGraph.build(matches.source, cost)
            expected = graph.reduce(self.neighbours + 1, self.decay, partial(weighted_mean, matches.displacement))
            consistent = np.hypot(*(expected - matches.displacement).T) < self.tolerance
            matches = matches[consistent] if consistent.any() else matches
        return matches


def saliency(image: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32: the root of the structure tensor's smaller eigenvalue, in Lab units a pixel.

    As in EpicFlow, Lab is taken without gamma decoding, and colour fades in very dark and bright places.
    """
    lightness, *colours = cv2.split(cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_LRGB2Lab))
    chroma_weight = np.exp(-1.5 * ((lightness / 100) ** 2 - 0.6) ** 2)
    tensor = np.zeros((3, *lightness.shape), np.float32)
    for channel in (lightness, *(colour * chroma_weight for colour in colours)):
        smooth = blur(channel, 0.8)
        dx, dy = (cv2.Sobel(smooth, -1, x, 1 - x, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE) for x in (1, 0))
        for entry, (left, right) in zip(tensor, ((dx, dx), (dx, dy), (dy, dy)), strict=True):
            cv2.accumulateProduct(left, right, entry)
    xx, xy, yy = (blur(entry, 1.0) for entry in tensor)
    smaller_eigenvalue = (xx + yy) / 2 - np.sqrt(((xx - yy) / 2) ** 2 + xy**2)
    return np.sqrt(np.maximum(smaller_eigenvalue, 0))
