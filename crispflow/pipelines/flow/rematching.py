"""A second round of matching, on the frame warped by the first estimate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.warping import stays_inside, warp
from crispflow.pipelines.flow.geodesics import pixels_of
from crispflow.pipelines.flow.interpolation import GeodesicInterpolator
from crispflow.pipelines.flow.matching import PatchMatcher
from crispflow.pipelines.flow.outputs import as_found_matches
from crispflow.types import Matches, as_image

_SEEDS = 3000
_SURE = 0.6


@dataclass(frozen=True)
class TwoRoundMatcher:
    """Matches twice, the second time on the frame warped by a smooth first estimate, to undo rotation and scaling.

    The estimate uses no edges, so the matches are the same for every detector.
    """

    matcher: PatchMatcher = PatchMatcher()
    smoothing: float = 8.0

    def __call__(self, first: Any, second: Any) -> Matches:
        """The first round's matches, and the second's where the first has no confident one."""
        first, second = as_image(first), as_image(second)
        early = as_found_matches(self.matcher(first, second), first.shape)
        if len(early) == 0:
            return early
        sure = early if early.scores is None else early[early.scores >= min(_SURE, early.scores.max())]
        sparse, plain = sure[:: -(-len(sure) // _SEEDS)], np.full(first.shape[:2], 0.01, np.float32)
        estimate = blur(GeodesicInterpolator(neighbours=50)(sparse, plain), self.smoothing)
        late = as_found_matches(self.matcher(first, warp(second, estimate)), first.shape)
        taken = np.zeros(plain.shape, bool)
        taken[pixels_of(sure.source, plain.shape)] = True
        ends = pixels_of(late.target, plain.shape)
        new = ~taken[pixels_of(late.source, plain.shape)] & stays_inside(estimate)[ends]
        scores = None if early.scores is None or late.scores is None else np.append(early.scores, late.scores[new])
        source, target = np.vstack([early.source, late.source[new]]), (late.target + estimate[ends])[new]
        return Matches(source, np.vstack([early.target, target]), scores)
