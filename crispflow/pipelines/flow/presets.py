"""The flow presets: the stages that each puts in place of the defaults."""

from typing import Any

from crispflow.pipelines.flow.interpolate.interpolation import GeodesicInterpolator
from crispflow.pipelines.flow.interpolate.pruning import MatchPruner
from crispflow.pipelines.flow.match.ensemble import MatcherEnsemble
from crispflow.pipelines.flow.match.matching import PatchMatcher
from crispflow.pipelines.flow.match.rematching import TwoRoundMatcher
from crispflow.pipelines.flow.original import OriginalEpicFlow
from crispflow.pipelines.flow.refine.variational import VariationalRefiner

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "match": PatchMatcher(step=3, cell=1, halved=True, tolerance=2.0, levels=2),
        # A small object has few matches at half size, and no later stage would bring its motion back.
        "prune": MatchPruner(score=0.2),
        "interpolate": GeodesicInterpolator(neighbours=40, slope=0.3, pooling=None),
        "focus": None,
        "select": None,
        "refine": VariationalRefiner(iterations=2, sweeps=12, edge_relief=1.0, noise=0.0, slant=0, cubic=False),
    },
    "accurate": {
        "match": MatcherEnsemble(
            (
                PatchMatcher(),
                TwoRoundMatcher(PatchMatcher(step=3, passes=6)),
                PatchMatcher(cell=3, coarse_cell=4, noise=0.15, colour=5.0),
            )
        ),
    },
    "epicflow": {
        "match": PatchMatcher(tolerance=1.5, island=5, weights=None, levels=1, most_pixels=None),
        "focus": None,
        "select": None,
        **OriginalEpicFlow().stages(),
    },
}
