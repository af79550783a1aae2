"""A second round of matching, on the frame warped by the first estimate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.ops.filters import blur
from crispflow.ops.warping import stays_inside, warp
from crispflow.pipelines.flow.interpolate.geodesics import pixels_of
from crispflow.pipelines.flow.interpolate.interpolation import GeodesicInterpolator
from crispflow.pipelines.flow.match.matching import PatchMatcher
from crispflow.pipelines.flow.outputs import Matcher, as_found_matches
from crispflow.pipelines.stage_weights import with_weights
from crispflow.types import Matches, as_image
from crispflow.types.stages import declares, load, placed

_SEEDS = 3000
_MIN_CONFIDENCE = 0.6
_INTERPOLATE = GeodesicInterpolator(neighbours=50, slope=1.0, outlier=None, pooling=None)


@dataclass(frozen=True)
class TwoRoundMatcher:
    """Matches twice, the second time on the frame warped by a smooth first estimate, to undo rotation and scaling.

    The estimate uses no edges, so the matches are the same for every detector.
    """

    matcher: Matcher = PatchMatcher()
    smoothing: float = 8.0

    cacheable = True

    def __call__(self, first: Any, second: Any) -> Matches:
        """The first round's matches, and the second's where the first has no confident one."""
        first, second = as_image(first), as_image(second)
        first_round = as_found_matches(self.matcher(first, second), first.shape)
        if len(first_round) == 0:
            return first_round
        confident = first_round
        if first_round.scores is not None:
            confident = first_round[first_round.scores >= min(_MIN_CONFIDENCE, first_round.scores.max())]
        step = -(-len(confident) // _SEEDS)
        sparse, uniform_cost = confident[::step], np.full(first.shape[:2], 0.01, np.float32)
        estimate = blur(_INTERPOLATE(sparse, uniform_cost), self.smoothing)
        second_round = as_found_matches(self.matcher(first, warp(second, estimate)), first.shape)
        taken = np.zeros(uniform_cost.shape, bool)
        taken[pixels_of(confident.source, uniform_cost.shape)] = True
        ends = pixels_of(second_round.target, uniform_cost.shape)
        new = ~taken[pixels_of(second_round.source, uniform_cost.shape)] & stays_inside(estimate)[ends]
        scores = None
        if first_round.scores is not None and second_round.scores is not None:
            scores = np.append(first_round.scores, second_round.scores[new])
        source = np.vstack([first_round.source, second_round.source[new]])
        target = np.vstack([first_round.target, (second_round.target + estimate[ends])[new]])
        return Matches(source, target, scores)

    @property
    def thread_safe(self) -> bool:
        return declares(self.matcher, "thread_safe")

    def with_weights(self, weights: PathLike) -> "TwoRoundMatcher":
        changed = with_weights(self.matcher, weights)
        return self if changed is self.matcher else replace(self, matcher=changed)

    def placed(self, device: str, precision: str) -> "TwoRoundMatcher":
        return replace(self, matcher=placed(self.matcher, device, precision))

    def load(self) -> None:
        load(self.matcher)
