"""The flow presets: the stages that each puts in place of the defaults."""

from typing import Any

from crispflow.pipelines.flow.interpolate.interpolation import GeodesicInterpolator
from crispflow.pipelines.flow.interpolate.pruning import MatchPruner
from crispflow.pipelines.flow.match.matching import PatchMatcher
from crispflow.pipelines.flow.match.rematching import TwoRoundMatcher
from crispflow.pipelines.flow.original import OriginalEpicFlow
from crispflow.pipelines.flow.recover.recovery import MotionRecoverer
from crispflow.pipelines.flow.refine.variational import VariationalRefiner
from crispflow.pipelines.flow.select.selection import MotionSelector

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "match": PatchMatcher(step=3, cell=1, halved=True, tolerance=2.0, levels=2),
        # A small object has few matches at half size, and there is no select to bring its motion back.
        "prune": MatchPruner(score=0.2),
        "interpolate": GeodesicInterpolator(neighbours=40, slope=0.3, pooling=None),
        "focus": None,
        "select": None,
        "recover": MotionRecoverer(zoom=0.33),
        "refine": VariationalRefiner(iterations=2, sweeps=12, edge_relief=1.0, noise=0.0, slant=0, cubic=False),
    },
    "accurate": {
        "match": TwoRoundMatcher(PatchMatcher(step=3, passes=6)),
        "prune": MatchPruner(score=0.7),
        "select": MotionSelector(steps=(16, 8, 8, 4, 2, 1)),
        "recover": MotionRecoverer(zoom=1.0, dinov2=True),
    },
    "epicflow": {
        "match": PatchMatcher(tolerance=1.5, island=5, weights=None, levels=1, most_pixels=None),
        "focus": None,
        "select": None,
        "recover": None,
        **OriginalEpicFlow().stages(),
    },
}
