"""Refinement by a small network that has learned how far to trust coarse masks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights
from crispflow.ops.kernels import parallel_map
from crispflow.ops.outlines import outline_length
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.refining.filters import Refinement, filtered
from crispflow.pipelines.segmentation.refining.hand_made import RegionVoter
from crispflow.pipelines.segmentation.refining.outline_windows import BLOCK, outline_windows
from crispflow.pipelines.segmentation.refining.own_resolution import at_own_resolution
from crispflow.pipelines.segmentation.refining.refiner_inputs import LARGEST_STRIDE, RefinerInput, refiner_input
from crispflow.pipelines.segmentation.refining.snapping import SNAPPER_ARCHITECTURE, snapped_classes
from crispflow.pipelines.segmentation.refining.specks import small_objects, without_specks
from crispflow.pipelines.segmentation.score_patches import (
    ClassScores,
    Patch,
    Window,
    intersection,
    relative,
    resize_scores,
)
from crispflow.pipelines.stage_weights import read_stage_weights
from crispflow.types import EdgeMap
from crispflow.types.stages import OnDevice

if TYPE_CHECKING:
    from torch import nn

    from crispflow.backbones.devices import Placement

BUNDLED = Path(__file__).parents[1] / "weights/refiner.safetensors"
BUNDLED_SNAPPER = BUNDLED.with_stem("snapper")
ARCHITECTURE = {"kind": "refiner", "inputs": 1}
# The weight of the network's result against the plain enlargement, where that is not 1.
_LABELS_WEIGHT, _FINE_WEIGHT = 0.65, 0.55
_FULL_SIZE_STRIDE, _FINE_STRIDE, _TRUSTED_STRIDE = 1.5, 3, 8
_CELLS_ACROSS, _BLURRED_STRIDE = 1.5, 28
# One window's filters overlap another's network, which has threads of its own.
_WINDOWS_AT_ONCE = 2


@dataclass(frozen=True)
class LearnedRefiner(OnDevice):
    """Sharpens each class's map on its own, in a band round its outlines. It knows no class by name.

    Attributes:
        weights: for scores of a low resolution: a file from ``crispflow train``, or by default the bundled one. With
            None they are enlarged, and go to the ``snapper`` too.
        device: where the networks run.
        precision: ``auto`` is fp32 on every device.
        snapper: weights for masks of about the image's size.
    """

    weights: PathLike | None = BUNDLED
    device: str = "auto"
    precision: str = "auto"
    snapper: PathLike = BUNDLED_SNAPPER

    cacheable = thread_safe = True

    @cached_property
    def model(self) -> Weights:
        """The ``weights`` and their card; with none, the ``snapper``'s."""
        if self.weights is None:
            return self.snapping_model
        return read_stage_weights(self.weights, ARCHITECTURE, "a mask refiner")

    @cached_property
    def snapping_model(self) -> Weights:
        """The ``snapper``'s weights and their card."""
        return read_stage_weights(self.snapper, SNAPPER_ARCHITECTURE, "a mask snapper")

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [*[self.model.card] * (self.weights is not None), self.snapping_model.card]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        placement, checksums = self._placement, [self.model.checksum, self.snapping_model.checksum]
        return {"checksums": checksums, "device": placement.device.type, "precision": placement.precision}

    def load(self) -> None:
        """Read the weights."""
        _ = self.model, self.snapping_model

    def __call__(self, image: np.ndarray, strength: np.ndarray) -> "_LearnedFilter":
        """A filter from ``(k, h, w)`` probabilities of any size to ``(k, H, W)``, for edges on the common scale."""
        return _LearnedFilter(self, image, strength)

    def patches(
        self, image: np.ndarray, strength: np.ndarray, planes: Iterable[np.ndarray], kept: np.ndarray | None = None
    ) -> list[Patch]:
        """Each class's refined probabilities, from ``(h, w)`` coarse ones that span the image.

        Where the ``(H, W)`` mask ``kept`` is true, they are only enlarged.
        """
        strength = _ranks(strength)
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
                tile.blend_in(_probabilities(network, placement, inputs), kept)

        # A GPU's work stays in the caller's thread, and so on the caller's stream.
        parallel_map(work_off_queue, range(_WINDOWS_AT_ONCE if placement.device.type == "cpu" else 1))
        return patches

    def snapped(self, image: np.ndarray, strength: np.ndarray, enlarged: ClassScores) -> ClassScores:
        """Scores at the image's size, with each class's outlines moved onto its object's."""
        if strength.min() == strength.max():
            return enlarged
        placement = self._placement
        return snapped_classes(
            partial(_logits, _network(self.snapping_model, placement), placement), image, strength, enlarged
        )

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
        if self.refiner.weights is None:
            return np.stack([self._snapped_alone(plane) for plane in planes])
        patches = self.refiner.patches(self.image, self.strength, planes)
        return np.stack([patch.dense(self.image.shape) for patch in patches])

    def _snapped_alone(self, plane: np.ndarray) -> np.ndarray:
        own, shape = resize_scores(np.asarray(plane, np.float32), self.strength.shape), self.strength.shape
        both = ClassScores(np.arange(2), {0: Patch.of(1 - own), 1: Patch.of(own)}, shape)
        return self.refiner.snapped(self.image, self.strength, both).patches[1].dense(shape)

    def refined(self, coarse: Coarse) -> Refinement:
        """All classes, less the specks that noisy scores leave."""
        image, strength = self.image, self.strength
        # A detector's objects on a background are blurred and large, where voting beats the bundled weights. A scene
        # with no background, such as a street, has thin classes that voting would erase.
        if coarse.is_from_detector and 0 in coarse.present and Path(self.refiner.weights or BUNDLED) == BUNDLED:
            return filtered(RegionVoter()(image, strength), coarse, strength.shape)
        if coarse.is_from_detector and self.refiner.weights is not None:
            present = coarse.present.tolist()
            patches = self.refiner.patches(image, strength, (_as_unsure(coarse.plane(index)) for index in present))
            return Refinement(ClassScores(coarse.classes, dict(zip(present, patches, strict=True)), strength.shape))
        # The network judges its input by its resolution and its certainty, so it gets the true ones.
        given = at_own_resolution(coarse).without_floor() if strength.min() < strength.max() else coarse
        stride = math.sqrt(strength.size / math.prod(given.shape))
        if self.refiner.weights is None or stride < (_FINE_STRIDE if given.planes.ndim == 2 else _FULL_SIZE_STRIDE):
            return Refinement(self.refiner.snapped(image, strength, given.enlarged(strength.shape)))
        present = given.present.tolist()
        confidence = np.ones(given.shape, np.float32) if given.planes.ndim == 2 else given.planes.max(axis=0)
        # So few cells tell the network nothing of a shape, and it would wear the object away.
        kept = small_objects(given.enlarged(strength.shape).labels(), confidence)
        patches = self.refiner.patches(image, strength, map(given.plane, present), kept)
        scores = ClassScores(given.classes, dict(zip(present, patches, strict=True)), strength.shape)
        if given.planes.ndim == 2:
            return Refinement(scores)
        winners = given.classes[given.present[given.planes.argmax(axis=0)]]

        def to_labels(own: ClassScores) -> np.ndarray:
            labels = own.labels()
            cleaned = without_specks(labels, own.margins(), _ranks(strength), winners, confidence)
            return np.where(kept, labels, cleaned)

        return Refinement(scores, to_labels)


@dataclass(frozen=True)
class _Tile:
    """One ``window`` of one class's coarse ``plane``, whose ``part`` of the result goes into the class's ``patch``."""

    plane: np.ndarray
    patch: Patch
    part: Window
    window: Window
    stated_stride: float
    weight: float

    def blend_in(self, refined: np.ndarray, kept: np.ndarray | None) -> None:
        """Move the patch's scores towards the window's refined ones. The parts are disjoint, so threads may."""
        shared = intersection(self.part, self.patch.window)
        scores = self.patch.scores[relative(shared, self.patch.window)]
        weight = self.weight if kept is None else np.where(kept[shared], 0, np.float32(self.weight))
        scores += weight * (refined[relative(shared, self.window)] - scores)


def _ranks(strength: np.ndarray) -> np.ndarray:
    """The refiner's network and the cost of a speck were fitted to edges by their rank; only the snapper by height."""
    return StrengthNormaliser.of(EdgeMap(strength))(strength)


def _as_unsure(plane: np.ndarray) -> np.ndarray:
    """A detector's blurred scores in cells as large as their class can bear, so that its outlines may move far."""
    stride = np.clip(_mean_thickness(plane) / _CELLS_ACROSS, _TRUSTED_STRIDE, _BLURRED_STRIDE)
    return resize_scores(plane, tuple(max(1, round(side / stride)) for side in plane.shape))


def _tiles(plane: np.ndarray, patch: Patch, shape: tuple[int, ...]) -> list[_Tile]:
    is_hard = not (plane % 1).any()
    # Labels say little of a small object's shape, and the enlargement of fine scores is nearly right already.
    is_fine = plane.size * _FINE_STRIDE**2 > math.prod(shape)
    weight = _FINE_WEIGHT if is_fine else _LABELS_WEIGHT if is_hard else 1
    # The network's noisy examples were all coarse, so it would take a label that holds one large cell, or a class
    # that is thinner than a cell, for noise.
    stated_stride = _TRUSTED_STRIDE if is_hard or _mean_thickness(plane) < 1 else LARGEST_STRIDE
    return [_Tile(plane, patch, part, window, stated_stride, weight) for part, window in outline_windows(plane, shape)]


def _probabilities(network: "nn.Module", placement: "Placement", inputs: RefinerInput) -> np.ndarray:
    """The network's ``(H, W)`` float32 output for one window."""
    import torch

    with placement.inference():
        channels, *others = (torch.from_numpy(array).to(placement.device)[None] for array in vars(inputs).values())
        logits = network(channels.permute(0, 3, 1, 2), *(each[None] for each in others))[-1]
        return logits[0, 0].float().sigmoid().cpu().numpy()


def _logits(network: "nn.Module", placement: "Placement", channels: np.ndarray) -> np.ndarray:
    """The snapper's ``(H, W)`` float32 output for one window."""
    import torch

    with placement.inference():
        return (
            network(torch.from_numpy(channels).to(placement.device)[None].permute(0, 3, 1, 2))[0, 0]
            .float()
            .cpu()
            .numpy()
        )


def _mean_thickness(plane: np.ndarray) -> float:
    """Twice a class's area over the length of its outline, in cells."""
    return 2 * plane.sum() / max(outline_length(plane), 1e-3)


@lru_cache(maxsize=4)
def _network(model: Weights, placement: "Placement") -> "nn.Module":
    import torch

    from crispflow.pipelines.segmentation.refining.refiner_network import RefinerNetwork, SnapperNetwork

    # Building a network draws random weights, which must not disturb the caller's generator.
    with torch.random.fork_rng(devices=[]):
        widths, is_snapper = tuple(model.architecture["widths"]), model.architecture["kind"] == "snapper"
        network = SnapperNetwork(widths) if is_snapper else RefinerNetwork(widths, model.architecture["corrections"])
    network.load_state_dict({name: torch.tensor(array) for name, array in model.tensors.items()})
    return network.eval().to(placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
