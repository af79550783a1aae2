"""The stage that gives unmatched limbs their own motion."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights
from crispflow.ops.filters import blur
from crispflow.ops.warping import warp
from crispflow.pipelines.flow.interpolate.geodesics import as_cost, pixels_of, voronoi
from crispflow.pipelines.flow.outputs import as_dense_flow
from crispflow.pipelines.flow.recover.node_features import ENCODER, NodeFeatures
from crispflow.pipelines.flow.recover.pair_features import pair_features
from crispflow.pipelines.flow.recover.pairing import Pairing, pair_nodes
from crispflow.pipelines.flow.recover.unexplained import STEP, Unexplained
from crispflow.pipelines.flow.resizing import resized_flow, resized_matches
from crispflow.pipelines.perceptron import Perceptron
from crispflow.pipelines.stage_weights import read_stage_weights
from crispflow.types import InputError, Matches, as_image, require_same_size
from crispflow.types.stages import OnDevice

if TYPE_CHECKING:
    from crispflow.backbones.devices import Placement

BUNDLED = Path(__file__).parents[1] / "weights/recovery.safetensors"
ARCHITECTURE = {"kind": "recovery", "features": 1}
# Larger frames are looked at in this area, which is about that of the clips on which the settings were chosen.
_MOST_PIXELS = 600_000
_LEAST_SIDE, _LEAST_NODES = 32, 4
# A match is coarse, so it may fit the colours worse than the flow by so many grey levels, summed over the channels.
_SLACK = 30
# A wrong match does harm by its length, so one that is so many px from the flow must win by one more logit.
_JUMP_A_LOGIT = 38


@dataclass(frozen=True)
class MotionRecoverer(OnDevice):
    """Matches what the flow leaves unexplained in both frames, by a frozen network's features.

    A limb that turns or blurs has no patch in common with itself, and takes the motion of what lies behind it. A strip
    that becomes hidden is unexplained too, but has no partner. A small network tells the two apart.

    Attributes:
        zoom: the features are of the frames resized by this, which sets most of the time.
        dinov2: add DINOv2's features to the bundled encoder's. It needs the hub extra.
        margin: a match must win by this logit. It is below 0, as the network doubts real limbs more than rendered ones.
        weights: a file from ``crispflow train``; by default the bundled one.
        device: where the frozen networks run. Their ``precision`` is fp32 for ``auto``.
    """

    zoom: float = 0.5
    dinov2: bool = False
    margin: float = -1.5
    weights: PathLike = BUNDLED
    device: str = "auto"
    precision: str = "auto"

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        if not 0 < self.zoom <= 2:
            raise InputError(f"expected a zoom above 0 and up to 2, got {self.zoom}")

    @cached_property
    def model(self) -> Weights:
        """The weights and their card."""
        return read_stage_weights(self.weights, ARCHITECTURE, "the weights of the stage 'recover'")

    @cached_property
    def network(self) -> Perceptron:
        """It gives the logit that a match is the better motion."""
        return Perceptron.of(self.model.tensors, "recovery")

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        from crispflow.backbones.bundled_encoder import encoder_card
        from crispflow.backbones.dinov2 import DINOV2

        return [self.model.card, encoder_card(ENCODER), *[DINOV2.card] * self.dinov2]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        placement = self._placement
        settings = {"zoom": self.zoom, "margin": self.margin, "checksum": self.model.checksum}
        return settings | {"cards": self.cards, "device": placement.device.type, "precision": placement.precision}

    def load(self) -> None:
        _ = self.network
        if self.dinov2:
            # A backbone that is missing then fails before any work.
            self.described(np.zeros((_LEAST_SIDE, _LEAST_SIDE, 3), np.uint8))

    def for_clip(self) -> "ClipRecoverer":
        """A stage for one clip's consecutive pairs, which describes each frame once and expects the last motion."""
        return ClipRecoverer(self)

    def __call__(self, first: Any, second: Any, flow: np.ndarray, cost: np.ndarray, matches: Matches) -> np.ndarray:
        """``(H, W, 2)`` float32 flow, given the ``(H, W)`` cost of crossing each pixel and all the matches."""
        return ClipRecoverer(self)(first, second, flow, cost, matches)

    def described(self, frame: np.ndarray) -> NodeFeatures:
        """The features of an ``(H, W, 3)`` uint8 frame."""
        return NodeFeatures(frame, self.zoom, self.dinov2, self._placement)

    @property
    def _placement(self) -> "Placement":
        from crispflow.backbones.devices import place

        return place(self.device, "fp32" if self.precision == "auto" else self.precision)


@dataclass(frozen=True, eq=False)
class _Memory:
    """What a pair leaves for the next: its frames, the second's features, and the motion of its nodes or NaN."""

    frames: tuple[np.ndarray, np.ndarray] = (np.empty(0), np.empty(0))
    features: NodeFeatures | None = None
    arrived: np.ndarray | None = None


@dataclass(eq=False)
class ClipRecoverer:
    """`MotionRecoverer` with a memory of the last pair, which counts if its second frame is now the first."""

    stage: MotionRecoverer
    _last: _Memory = field(default_factory=_Memory)

    def __call__(self, first: Any, second: Any, flow: np.ndarray, cost: np.ndarray, matches: Matches) -> np.ndarray:
        first, second, cost = as_image(first), as_image(second), as_cost(cost)
        for name, array in (("the second", second), ("the cost map", cost)):
            require_same_size("the first frame", first.shape, name, array.shape)
        flow, zoom = as_dense_flow(flow, first.shape), (_MOST_PIXELS / cost.size) ** 0.5
        if zoom >= 1:
            return self._recovered(first, second, flow, cost, matches)
        height, width = (max(1, round(side * zoom)) for side in cost.shape)
        small = [cv2.resize(each, (width, height), interpolation=cv2.INTER_AREA) for each in (first, second, cost)]
        given, own = resized_flow(flow, (height, width)), resized_matches(matches, cost.shape, (height, width))
        found = self._recovered(small[0], small[1], given, small[2] / np.float32(zoom), own)
        is_new = cv2.resize((found != given).any(axis=2).astype(np.float32), cost.shape[::-1]) > 0.5
        enlarged = cv2.resize(found, cost.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) / np.float32(zoom)
        return np.where(is_new[..., None], enlarged, flow)

    def _recovered(
        self, first: np.ndarray, second: np.ndarray, flow: np.ndarray, cost: np.ndarray, matches: Matches
    ) -> np.ndarray:
        is_return = np.array_equal(second, self._last.frames[0]) and np.array_equal(first, self._last.frames[1])
        last = self._last if np.array_equal(first, self._last.frames[1]) and not is_return else _Memory()
        if min(cost.shape) < _LEAST_SIDE:
            return flow
        left = Unexplained.of(first, second, flow)
        if min(left.in_first.sum(), left.in_second.sum()) < _LEAST_NODES:
            return flow
        theirs = self.stage.described(second)
        expected = left.flow if last.arrived is None else np.where(np.isnan(last.arrived), left.flow, last.arrived)
        pairs = pair_nodes(left, last.features or self.stage.described(first), theirs, expected)
        logits = self.stage.network(pair_features(left, pairs, cost, matches))
        jumps = np.linalg.norm(pairs.motion - left.flow[tuple(pairs.sources.T[::-1])], axis=1)
        is_taken = (logits + pairs.around(logits)) / 2 > self.stage.margin + jumps / _JUMP_A_LOGIT
        # The backward flow of a pair comes between it and the next.
        if not is_return:
            self._last = _Memory((first, second), theirs, _arrived(pairs, is_taken, left.flow.shape))
        return with_matches(first, second, flow, cost, left, pairs, is_taken) if is_taken.any() else flow


def _arrived(pairs: Pairing, is_taken: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """``(h, w, 2)``: the motion of the taken matches, round the nodes where they end; and else NaN."""
    sums, motion = np.zeros((*shape[:2], 3), np.float32), pairs.motion[is_taken]
    sums[pixels_of(pairs.sources[is_taken] + motion / STEP, shape)] = np.column_stack([motion, np.ones(len(motion))])
    sums = cv2.blur(sums, (3, 3))
    return sums[..., :2] / np.where(sums[..., 2:] > 0.05, sums[..., 2:], np.nan)


def with_matches(
    first: np.ndarray,
    second: np.ndarray,
    flow: np.ndarray,
    cost: np.ndarray,
    left: Unexplained,
    pairs: Pairing,
    is_taken: np.ndarray,
) -> np.ndarray:
    """The flow, with each taken match's motion in its geodesic cell, where that fits the colours no worse."""
    taken = pairs.sources[is_taken]
    reach = 2 * pairs.spacing + 1
    (x0, y0), (x1, y1) = (taken.min(axis=0) - reach).clip(0), taken.max(axis=0) + reach + 1
    window = np.s_[y0 * STEP : y1 * STEP, x0 * STEP : x1 * STEP]
    others = np.vstack([pairs.sources[~is_taken], np.argwhere(~left.in_first)[:, ::-1]])
    others = others[((others >= (x0, y0)) & (others < (x1, y1))).all(axis=1)]
    seeds = (np.vstack([taken, others]) - (x0, y0)) * STEP + STEP // 2
    cells, _ = voronoi(seeds, np.ascontiguousarray(cost[window]))
    is_new = cells < len(taken)
    moved = np.dstack([pairs.motion[is_taken].take(cells, axis=0, mode="clip"), np.ones(cells.shape, np.float32)])
    moved = blur(moved * is_new[..., None], 0.6 * STEP * pairs.spacing)
    result = flow.copy()
    result[window][is_new] = moved[is_new][:, :2] / moved[is_new][:, 2:]
    old, new = (cv2.absdiff(first, warp(second, each))[window].sum(axis=2, dtype=np.float32) for each in (flow, result))
    is_worse = is_new & (blur(new - old, 1.0) > _SLACK)
    result[window][is_worse] = flow[window][is_worse]
    return result
