"""Object proposals after MCG: group regions of several hierarchies, rank the groups, and diversify them."""

from crispflow.pipelines.proposals.coverage import CoverageDiversifier
from crispflow.pipelines.proposals.diversity import BoxDiversifier, Diversifier
from crispflow.pipelines.proposals.embedding import Dinov2Embedder
from crispflow.pipelines.proposals.pipeline import ProposalPipeline, ProposalResult
from crispflow.pipelines.proposals.ranking import LearnedRanker
from crispflow.pipelines.proposals.scene import Scene
from crispflow.pipelines.proposals.tuples import TupleGrouper

__all__ = [
    "BoxDiversifier",
    "CoverageDiversifier",
    "Dinov2Embedder",
    "Diversifier",
    "LearnedRanker",
    "ProposalPipeline",
    "ProposalResult",
    "Scene",
    "TupleGrouper",
]
