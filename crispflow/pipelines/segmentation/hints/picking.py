"""One object's mask from hints: a vote among the proposals that fit them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import spsolve

from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.segmentation.hints.candidate_features import box_ious
from crispflow.pipelines.segmentation.hints.hints import BACKGROUND, OBJECT, Hints
from crispflow.types import Proposals
from crispflow.types.errors import require_positive

_VOTERS = 200
_MARK_WEIGHT = 1e4


@dataclass(frozen=True)
class ObjectPicker:
    """Candidates vote on each superpixel. A random walk (Grady 2006) then spreads the marks that the vote missed.

    Attributes:
        trust: a vote's log weight is this many times the log of the ranker's score.
        marks: and rises by this for agreeing with all marks of one kind.
        box: and by this for a box that matches, by IoU.
        spread: how strongly neighbours with no edge between them hold together, against the vote.
        threshold: the share of the vote that puts a superpixel in.
        boxed_threshold: the same within a box, which already rules out most of the background.
    """

    trust: float = 1.5
    marks: float = 30.0
    box: float = 50.0
    spread: float = 1.0
    threshold: float = 0.55
    boxed_threshold: float = 0.3

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "trust", "marks", "box", "spread", "threshold", "boxed_threshold")

    def __call__(self, candidates: Proposals, strength: np.ndarray, hints: Hints) -> np.ndarray:
        """``(H, W)`` bool, from scored candidates and edges on the common scale. It obeys every mark."""
        graph, boxed = RegionGraph.of(candidates.superpixels), np.ones(strength.shape, bool)
        on, off = (graph.region_means(hints.marks == kind) * graph.areas for kind in (OBJECT, BACKGROUND))
        if hints.box is not None:
            x0, y0, x1, y1 = hints.box
            boxed[:] = False
            boxed[y0:y1, x0:x1] = True
        within = graph.region_means(boxed) * graph.areas
        covered, crossed, kept, area = candidates.sums(np.column_stack([on, off, within, graph.areas])).T
        fit = self.trust * np.log(candidates.scores.clip(1e-9))
        fit += self.marks * (covered / max(on.sum(), 1) - crossed / max(off.sum(), 1))
        if hints.box is not None:
            fit += self.box * (box_ious(candidates.boxes, np.array(hints.box)) + kept / area) / 2
        voters = np.argsort(-fit, kind="stable")[:_VOTERS]
        weights = np.exp(fit[voters] - fit.max())
        vote = weights @ candidates[voters].membership(slice(None))[:, : len(graph.areas)] / weights.sum()

        affinities = self.spread * graph.lengths * np.exp(-10 * graph.arc_means(graph.on_cracks(strength)))
        own = graph.areas / np.sqrt(weights @ area[voters] / weights.sum())
        system = graph.laplacian(affinities) + diags_array(own + _MARK_WEIGHT * (on + off))
        shares = spsolve(system.tocsc(), own * vote + _MARK_WEIGHT * on)
        threshold = self.threshold if hints.box is None else self.boxed_threshold
        mask = (np.atleast_1d(shares) > threshold)[graph.superpixels] & boxed
        return np.where(hints.marks, hints.marks == OBJECT, mask if mask.any() or hints.box is None else boxed)
