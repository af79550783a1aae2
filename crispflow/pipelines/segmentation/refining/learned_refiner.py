"""Refinement by a small network that has learned how far to trust coarse masks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights
from crispflow.ops.kernels import parallel_map
from crispflow.ops.outlines import outline_length
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.refining.filters import Refinement, filtered
from crispflow.pipelines.segmentation.refining.hand_made import RegionVoter
from crispflow.pipelines.segmentation.refining.outline_windows import BLOCK, outline_windows
from crispflow.pipelines.segmentation.refining.own_resolution import at_own_resolution
from crispflow.pipelines.segmentation.refining.refiner_inputs import LARGEST_STRIDE, RefinerInput, refiner_input
from crispflow.pipelines.segmentation.refining.specks import without_specks
from crispflow.pipelines.segmentation.score_patches import (
    ClassScores,
    Patch,
    Window,
    intersection,
    relative,
    resize_scores,
)
from crispflow.pipelines.stage_weights import read_stage_weights
from crispflow.types.stages import OnDevice

if TYPE_CHECKING:
    from crispflow.backbones.devices import Placement
    from crispflow.pipelines.segmentation.refining.refiner_network import RefinerNetwork

BUNDLED = Path(__file__).parents[1] / "weights/refiner.safetensors"
ARCHITECTURE = {"kind": "refiner", "inputs": 1}
# The weight of the network's result against the plain enlargement, where that is not 1.
_LABELS_WEIGHT, _FINE_WEIGHT = 0.65, 0.55
_FINE_STRIDE, _TRUSTED_STRIDE = 3, 8
# One window's filters overlap another's network, which has threads of its own.
_WINDOWS_AT_ONCE = 2


@dataclass(frozen=True)
class LearnedRefiner(OnDevice):
    """Sharpens each class's coarse map on its own, in a band round its outlines. It knows no class by name.

    Attributes:
        weights: a file from ``crispflow train``; by default the bundled one.
        device: where the network runs.
        precision: ``auto`` is fp32 on every device.
    """

    weights: PathLike = BUNDLED
    device: str = "auto"
    precision: str = "auto"

    cacheable = thread_safe = True

    @cached_property
    def model(self) -> Weights:
        """The weights and their card."""
        return read_stage_weights(self.weights, ARCHITECTURE, "a mask refiner")

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [self.model.card]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        placement = self._placement
        return {"checksum": self.model.checksum, "device": placement.device.type, "precision": placement.precision}

    def load(self) -> None:
        """Read the weights."""
        _ = self.model

    def __call__(self, image: np.ndarray, strength: np.ndarray) -> "_LearnedFilter":
        """A filter from ``(k, h, w)`` probabilities of any size to ``(k, H, W)``, for edges on the common scale."""
        return _LearnedFilter(self, image, strength)

    def patches(self, image: np.ndarray, strength: np.ndarray, planes: Iterable[np.ndarray]) -> list[Patch]:
        """Each class's refined probabilities, from ``(h, w)`` coarse ones that span the image."""
        has_edges, patches, tiles = strength.min() < strength.max(), [], []
        for given in planes:
            plane = np.asarray(given, np.float32)
            if plane.shape[0] > strength.shape[0] or plane.shape[1] > strength.shape[1]:
                plane = resize_scores(plane, np.minimum(plane.shape, strength.shape).tolist())
            patches.append(Patch.enlarged(plane, strength.shape, margin=2 * BLOCK))
            tiles += _tiles(plane, patches[-1], strength.shape) if has_edges else []
        placement = self._placement
        network = _network(self.model, placement)
        # The largest go first, so that the threads finish together.
        queue = iter(sorted(tiles, key=lambda tile: strength[tile.window].size, reverse=True))

        def work_off_queue(_: int) -> None:
            for tile in queue:
                inputs = refiner_input(image, strength, tile.plane, tile.window, tile.stated_stride)
                tile.blend_in(_probabilities(network, placement, inputs))

        # A GPU's work stays in the caller's thread, and so on the caller's stream.
        parallel_map(work_off_queue, range(_WINDOWS_AT_ONCE if placement.device.type == "cpu" else 1))
        return patches

    @property
    def _placement(self) -> "Placement":
        from crispflow.backbones.devices import place

        return place(self.device, "fp32" if self.precision == "auto" else self.precision)


@dataclass(frozen=True, eq=False)
class _LearnedFilter:
    refiner: LearnedRefiner
    image: np.ndarray
    strength: np.ndarray

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        patches = self.refiner.patches(self.image, self.strength, planes)
        return np.stack([patch.dense(self.image.shape) for patch in patches])

    def refined(self, coarse: Coarse) -> Refinement:
        """All classes, less the specks that noisy scores leave."""
        image, strength = self.image, self.strength
        # A detector's scores are blurred and of large objects, where voting beats the bundled weights.
        if coarse.is_from_detector and Path(self.refiner.weights) == BUNDLED:
            return filtered(RegionVoter()(image, strength), coarse, strength.shape)
        # The network judges its input by its resolution and its certainty, so it gets the true ones.
        given = at_own_resolution(coarse).without_floor() if strength.min() < strength.max() else coarse
        present = given.present.tolist()
        patches = self.refiner.patches(image, strength, map(given.plane, present))
        scores = ClassScores(given.classes, dict(zip(present, patches, strict=True)), strength.shape)
        if given.planes.ndim == 2:
            return Refinement(scores)
        winners, confidence = given.classes[given.present[given.planes.argmax(axis=0)]], given.planes.max(axis=0)
        return Refinement(
            scores, lambda own: without_specks(own.labels(), own.margins(), strength, winners, confidence)
        )


@dataclass(frozen=True)
class _Tile:
    """One ``window`` of one class's coarse ``plane``, whose ``part`` of the result goes into the class's ``patch``."""

    plane: np.ndarray
    patch: Patch
    part: Window
    window: Window
    stated_stride: float
    weight: float

    def blend_in(self, refined: np.ndarray) -> None:
        """Move the patch's scores towards the window's refined ones. The parts are disjoint, so threads may."""
        shared = intersection(self.part, self.patch.window)
        scores = self.patch.scores[relative(shared, self.patch.window)]
        scores += self.weight * (refined[relative(shared, self.window)] - scores)


def _tiles(plane: np.ndarray, patch: Patch, shape: tuple[int, ...]) -> list[_Tile]:
    is_hard = not (plane % 1).any()
    # Labels say little of a small object's shape, and the enlargement of fine scores is nearly right already.
    is_fine = plane.size * _FINE_STRIDE**2 > math.prod(shape)
    weight = _FINE_WEIGHT if is_fine else _LABELS_WEIGHT if is_hard else 1
    # The network's noisy examples were all coarse, so it would take a label that holds one large cell, or a class
    # that is thinner than a cell, for noise.
    stated_stride = _TRUSTED_STRIDE if is_hard or _mean_thickness(plane) < 1 else LARGEST_STRIDE
    return [_Tile(plane, patch, part, window, stated_stride, weight) for part, window in outline_windows(plane, shape)]


def _probabilities(network: "RefinerNetwork", placement: "Placement", inputs: RefinerInput) -> np.ndarray:
    """The network's ``(H, W)`` float32 output for one window."""
    import torch

    with placement.inference():
        channels, *others = (torch.from_numpy(array).to(placement.device)[None] for array in vars(inputs).values())
        logits = network(channels.permute(0, 3, 1, 2), *(each[None] for each in others))[-1]
        return logits[0, 0].float().sigmoid().cpu().numpy()


def _mean_thickness(plane: np.ndarray) -> float:
    """Twice a class's area over the length of its outline, in cells."""
    return 2 * plane.sum() / max(outline_length(plane), 1e-3)


@lru_cache(maxsize=4)
def _network(model: Weights, placement: "Placement") -> "RefinerNetwork":
    import torch

    from crispflow.pipelines.segmentation.refining.refiner_network import RefinerNetwork

    # Building a network draws random weights, which must not disturb the caller's generator.
    with torch.random.fork_rng(devices=[]):
        network = RefinerNetwork(tuple(model.architecture["widths"]), model.architecture["corrections"])
    network.load_state_dict({name: torch.tensor(array) for name, array in model.tensors.items()})
    return network.eval().to(placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
