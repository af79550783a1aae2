"""What the flow pipeline returns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crispflow.ops.motion import forward_backward_occlusion
from crispflow.pipelines.flow import reliability
from crispflow.types import EdgeMap, Matches


@dataclass(frozen=True, eq=False)
class FlowResult:
    """Flow and what led to it.

    Attributes:
        flow: ``(H, W, 2)`` float32 ``(dx, dy)`` in pixels, first frame to second, finite everywhere.
        edges: the first frame's.
        matches: as found or given.
        kept: those that survived pruning.
        interpolated: the flow before refinement.
        edge_scale: the scale that was used.
        timings: each stage's seconds.
        frames: the first and the second.
        backward: the flow from the second frame to the first, if it was asked for.
    """

    flow: np.ndarray
    edges: EdgeMap
    matches: Matches
    kept: Matches
    interpolated: np.ndarray
    edge_scale: float
    timings: dict[str, float]
    frames: tuple[np.ndarray, np.ndarray]
    backward: np.ndarray | None = None

    @cached_property
    def occlusion(self) -> np.ndarray:
        """``(H, W)`` bool: the pixels that are hidden in the second frame, or outside it. `backward` sharpens it."""
        if self.backward is None:
            return reliability.collision_occlusion(self.flow, self._residual)
        return forward_backward_occlusion(self.flow, self.backward)

    @cached_property
    def backward_occlusion(self) -> np.ndarray:
        """``(H, W)`` bool: the pixels of the second frame that were hidden in the first, or outside it.

        With `backward` these fail the forward-backward check. Without it, they are the holes that splatting leaves.
        """
        if self.backward is None:
            return reliability.uncovered(self.flow)
        return forward_backward_occlusion(self.backward, self.flow)

    @cached_property
    def confidence(self) -> np.ndarray:
        """``(H, W)`` float32 in [0, 1]: high for a visible pixel near good matches, with low photometric error."""
        return reliability.confidence(self.flow, self._residual, self.kept, self.occlusion)

    @cached_property
    def _residual(self) -> np.ndarray:
        return reliability.residual(*self.frames, self.flow)
