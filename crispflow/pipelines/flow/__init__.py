"""Optical flow after EpicFlow: match, prune, interpolate along the edges, refine."""

from crispflow.pipelines.flow.interpolate.focus import MotionFocus
from crispflow.pipelines.flow.interpolate.interpolation import GeodesicInterpolator
from crispflow.pipelines.flow.interpolate.pruning import MatchPruner
from crispflow.pipelines.flow.match.ensemble import MatcherEnsemble
from crispflow.pipelines.flow.match.matching import PatchMatcher
from crispflow.pipelines.flow.match.rematching import TwoRoundMatcher
from crispflow.pipelines.flow.outputs import MatchSets
from crispflow.pipelines.flow.pipeline import FlowPipeline
from crispflow.pipelines.flow.recover.recovery import MotionRecoverer
from crispflow.pipelines.flow.refine.variational import VariationalRefiner
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.flow.select.selection import MotionSelector

__all__ = [
    "FlowPipeline",
    "FlowResult",
    "GeodesicInterpolator",
    "MatchPruner",
    "MatchSets",
    "MatcherEnsemble",
    "MotionFocus",
    "MotionRecoverer",
    "MotionSelector",
    "PatchMatcher",
    "TwoRoundMatcher",
    "VariationalRefiner",
]
