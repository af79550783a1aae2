"""Per-pixel selection among the motions of neighbouring surfaces."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from crispflow.io.files import PathLike
from crispflow.ops.kernels import kernel, parallel_map
from crispflow.pipelines.flow.flow_gradient import flow_range
from crispflow.pipelines.flow.interpolate.geodesics import as_cost
from crispflow.pipelines.flow.models import read_model
from crispflow.pipelines.flow.outputs import as_dense_flow
from crispflow.pipelines.flow.select.candidates import candidates
from crispflow.pipelines.flow.select.selection_features import Appearance
from crispflow.pipelines.perceptron import Perceptron
from crispflow.types import InputError, Matches, as_image, require_same_size

# Gives the logit that a candidate is better, from its pixel's row and column, that pixel's flow, its own, and features.
Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_PIXELS_A_TASK = 2048


@dataclass(frozen=True)
class MotionSelector:
    """Moves motion boundaries, and mends wrong patches, by giving pixels the motion of a neighbouring surface.

    The candidates are the affine motions of 40 neighbours, grouped, and the pixel's own match. A small network
    weighs each against the present flow by matching cost, occlusion, colour, and the edges on the way.

    Attributes:
        steps: a round for each. It decides for blocks of so many pixels squared; 1 looks only beside jumps.
        weights: ``default``, or a file from ``crispflow train``.
        margin: a candidate must win by this logit.
    """

    steps: tuple[int, ...] = (8, 4, 2, 1)
    weights: PathLike = "default"
    margin: float = 0.0

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        if not all(isinstance(step, int) and step >= 1 for step in self.steps):
            raise InputError(f"expected steps of 1 or more whole pixels, got {self.steps}")

    def with_weights(self, weights: PathLike) -> "MotionSelector":
        return replace(self, weights=weights)

    def load(self) -> None:
        _ = self.network

    @cached_property
    def network(self) -> Perceptron:
        """It gives the logit that a candidate is the better motion."""
        return Perceptron.of(read_model(self.weights).tensors, "selection")

    @property
    def scaling(self) -> str:
        """That of the edges which it learned from. Files from before there were two name none."""
        return read_model(self.weights).architecture.get("scaling", "mean")

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [read_model(self.weights).card]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        return {"steps": self.steps, "margin": self.margin, "checksum": read_model(self.weights).checksum}

    def __call__(self, first: Any, second: Any, flow: np.ndarray, cost: np.ndarray, matches: Matches) -> np.ndarray:
        """``(H, W, 2)`` float32 flow, given the ``(H, W)`` cost of crossing each pixel and all the matches."""
        first, second, cost = as_image(first), as_image(second), as_cost(cost)
        for name, array in (("the second", second), ("the cost map", cost)):
            require_same_size("the first frame", first.shape, name, array.shape)
        appearance, network = Appearance.of(first, second, cost, matches), self.network
        return self.select(appearance, as_dense_flow(flow, first.shape), lambda *found: network(found[-1]))

    def select(self, appearance: Appearance, flow: np.ndarray, judge: Scorer) -> np.ndarray:
        """Run all rounds, with ``judge`` scoring the candidates in place of the network."""
        for step in self.steps:
            flow = self._round(appearance, np.require(flow, np.float32, ["C", "W"]), step, judge)
        return flow

    def _round(self, appearance: Appearance, flow: np.ndarray, step: int, judge: Scorer) -> np.ndarray:
        context = appearance.first, appearance.second, appearance.crossed, *appearance.nodes(flow)
        pixels, chosen = _pixels_to_decide(flow, step), flow.copy()

        def decide(start: int) -> None:
            block = pixels[start : start + _PIXELS_A_TASK]
            whose, motions, features = candidates(block, flow, *context)
            places = block[whose]
            logits = judge(places, flow[places[:, 0], places[:, 1]], motions, features)
            _take_best(places, motions, logits - np.float32(self.margin), step, chosen)

        parallel_map(decide, range(0, len(pixels), _PIXELS_A_TASK))
        if step <= 2:
            # Each pixel has decided alone, which leaves specks.
            is_changed = (chosen[..., 0] != flow[..., 0]) | (chosen[..., 1] != flow[..., 1])
            cv2.copyTo(
                cv2.medianBlur(chosen, 3), cv2.dilate(is_changed.view(np.uint8), np.ones((3, 3), np.uint8)), chosen
            )
        return chosen


def _pixels_to_decide(flow: np.ndarray, step: int) -> np.ndarray:
    """``(N, 2)`` rows and columns: the middle of every block, or of those near a jump in the flow."""
    blocks = np.ascontiguousarray(flow[step // 2 :: step, step // 2 :: step])
    if blocks.size == 0:
        return np.empty((0, 2), np.int64)
    is_open = np.ones(blocks.shape[:2], bool)
    if step <= 2:
        ranges = flow_range(blocks, 3)
        is_jump = ranges[..., 0] + ranges[..., 1] > 0.6 + 0.4 * step
        is_open = cv2.dilate(is_jump.view(np.uint8), np.ones((2 * step - 1,) * 2, np.uint8)) > 0
    return np.ascontiguousarray(np.argwhere(is_open) * step + step // 2)


@kernel
def _take_best(places: np.ndarray, motions: np.ndarray, logits: np.ndarray, step: int, flow: np.ndarray) -> None:
    """A pixel's candidates follow each other."""
    best = 0.0
    for index in range(len(places)):
        row, column = places[index, 0], places[index, 1]
        if index and (row != places[index - 1, 0] or column != places[index - 1, 1]):
            best = 0.0
        if logits[index] > best:
            best = logits[index]
            for y in range(row - step // 2, min(row - step // 2 + step, flow.shape[0])):
                for x in range(column - step // 2, min(column - step // 2 + step, flow.shape[1])):
                    flow[y, x, 0], flow[y, x, 1] = motions[index, 0], motions[index, 1]
