"""From matches to dense flow: the pipeline's stages in their order, for one pair of frames in one direction."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.pipelines.flow.cost import automatic_edge_scale, edge_cost
from crispflow.pipelines.flow.dense_start import near_jumps, near_large_jumps
from crispflow.pipelines.flow.outputs import as_dense_flow, as_found_matches, as_frame_cost, joined
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.runner import StageRunner
from crispflow.types import EdgeMap, Matches

if TYPE_CHECKING:
    from crispflow.pipelines.flow.pipeline import FlowPipeline


class Estimator:
    """Runs a pipeline's stages on two ``(H, W, 3)`` uint8 frames, given the first one's edges."""

    def __init__(
        self, stages: "FlowPipeline", run: StageRunner, frames: tuple[np.ndarray, np.ndarray], edges: EdgeMap
    ) -> None:
        self.stages, self.run, self.frames, self.edges = stages, run, frames, edges
        scaling = getattr(stages.select, "scaling", "height")
        self.scale = automatic_edge_scale(edges, scaling) if stages.edge_scale is None else stages.edge_scale
        self.cost = edge_cost(edges, self.scale)

    def from_matches(self, sets: Sequence[Matches]) -> FlowResult:
        """The refined median of the flows from each set of matches; zero if there are no matches."""
        kept, matches, flows = [self.pruned(each) for each in sets], joined(sets), []
        for found, survivors in zip(sets, kept, strict=True):
            if len(survivors):
                dense, focused = self.interpolated(survivors)
                flows.append(self.selected(dense, found))
        if flows:
            dense = flows.pop() if len(flows) == 1 else self.selected(np.median(flows, axis=0), matches)
            if self.stages.recover is not None:
                dense = self._flow_of("recover", *self.frames, dense, self.cost, matches)
            flow = self._flow_of("refine", *self.frames, dense, focused)
        else:
            flow = dense = np.zeros((*self.cost.shape, 2), np.float32)
        return FlowResult(flow, self.edges, matches, joined(kept), dense, self.scale, self.run.timings, self.frames)

    def from_start(self, start: np.ndarray, matches: Matches) -> FlowResult:
        """Another method's ``(H, W, 2)`` flow, with its boundaries sharpened."""
        kept, dense = self.pruned(matches), self.selected(start, matches)
        # Elsewhere, refinement is as likely to spoil another method's flow as to mend it.
        flow = np.where(near_jumps(start), self._flow_of("refine", *self.frames, dense, self.cost), dense)
        flow = np.where(near_large_jumps(start), start, flow)
        return FlowResult(flow, self.edges, matches, kept, dense, self.scale, self.run.timings, self.frames)

    def pruned(self, matches: Matches) -> Matches:
        """The matches that ``prune`` keeps."""
        if len(matches) == 0:
            return matches
        to_matches = partial(as_found_matches, shape=self.cost.shape)
        return self.run.checked("prune", self.stages.prune, matches, self.frames[0], self.cost, convert=to_matches)

    def interpolated(self, kept: Matches) -> tuple[np.ndarray, np.ndarray]:
        """The dense flow of the matches, and the cost as ``focus`` leaves it."""
        flow = self._flow_of("interpolate", kept, self.cost)
        if self.stages.focus is None:
            return flow, self.cost
        if self.stages.draft is not None:
            flow = self._flow_of("draft", *self.frames, flow, self.cost)
        to_cost = partial(as_frame_cost, shape=self.cost.shape)
        focused = self.run.checked("focus", self.stages.focus, self.cost, flow, convert=to_cost)
        return self._flow_of("interpolate", kept, focused), focused

    def selected(self, flow: np.ndarray, matches: Matches) -> np.ndarray:
        """The flow after ``select``. The focused edges would only confirm the boundaries that it already has."""
        return flow if self.stages.select is None else self._flow_of("select", *self.frames, flow, self.cost, matches)

    def _flow_of(self, name: str, *inputs: Any) -> np.ndarray:
        to_flow = partial(as_dense_flow, shape=self.cost.shape)
        return self.run.checked(name, getattr(self.stages, name), *inputs, convert=to_flow)
