"""Optical flow after EpicFlow: match, prune, interpolate along the edges, refine."""

from crispflow.pipelines.flow.ensemble import MatcherEnsemble
from crispflow.pipelines.flow.focus import MotionFocus
from crispflow.pipelines.flow.interpolation import GeodesicInterpolator
from crispflow.pipelines.flow.matching import PatchMatcher
from crispflow.pipelines.flow.pipeline import FlowPipeline
from crispflow.pipelines.flow.pruning import MatchPruner
from crispflow.pipelines.flow.rematching import TwoRoundMatcher
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.flow.selection import MotionSelector
from crispflow.pipelines.flow.variational import VariationalRefiner

__all__ = [
    "FlowPipeline",
    "FlowResult",
    "GeodesicInterpolator",
    "MatchPruner",
    "MatcherEnsemble",
    "MotionFocus",
    "MotionSelector",
    "PatchMatcher",
    "TwoRoundMatcher",
    "VariationalRefiner",
]
