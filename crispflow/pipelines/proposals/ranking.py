"""Ranking candidates by a learned estimate of their best IoU, with a local search from the best ones."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights
from crispflow.ops.kernels import parallel_map
from crispflow.pipelines.proposals.bitsets import as_proposals, first_occurrences, sets_of
from crispflow.pipelines.proposals.descriptors import (
    backbone_cards,
    backbone_identity,
    backbone_of,
    describe_superpixels,
)
from crispflow.pipelines.proposals.diversity import Diversifier
from crispflow.pipelines.proposals.edits import edited, filled
from crispflow.pipelines.proposals.features import Features
from crispflow.pipelines.proposals.models import read_model
from crispflow.pipelines.proposals.scene import Scene
from crispflow.pipelines.stage_weights import trained_scaling
from crispflow.types import InputError, Proposals
from crispflow.types.stages import OnDevice

BOX_PREFIX = "box."
# Standardised features are clipped to this.
FEATURE_LIMIT = 5
_BLOCK = 1024
# The search also exploits the ranker's errors, so each round's scores are multiplied by this once more.
_ROUND_DISCOUNT = 0.3


@dataclass(frozen=True)
class LearnedRanker(OnDevice):
    """Predicts the seventh power of each candidate's best IoU with an object: roughly, the chance that it is one.

    Departures from MCG: a small network on many more features takes the forest's place, and it guides a
    search, in which the best candidates gain or lose a region or have their holes filled.

    Attributes:
        weights: a preset's name, or a file from ``crispflow train``.
        rounds: of the search; 0 only scores the given candidates.
        starts: how many diverse candidates a round edits.
        edits: how many edits each gets, over all trees.
        boxes: also predict the IoU of the bounding box, and take the geometric mean. `Scene.boxes` asks for that too.
        device: where the weights' frozen backbone runs, if they have one, and in which ``precision``.
    """

    weights: PathLike = "mcg"
    rounds: int = 1
    starts: int = 200
    edits: int = 12
    boxes: bool = False
    device: str = "auto"
    precision: str = "auto"

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        if self.rounds < 0 or self.starts < 1 or self.edits < 1:
            raise InputError(f"expected rounds from 0, and starts and edits from 1, got {self}")

    @cached_property
    def model(self) -> Weights:
        """The weights and their card."""
        return read_model(self.weights)

    @property
    def settings(self) -> dict[str, Any]:
        """The part of the `identity` that is known before the backbone has a device."""
        named = {key: self.model.card[key] for key in ("name", "version")}
        search = [self.rounds, self.starts, self.edits]
        return {**named, "checksum": self.model.checksum, "search": search, "boxes": self.boxes}

    @property
    def scaling(self) -> str:
        """The scale on which it wants its edges."""
        return trained_scaling(self.model)

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [self.model.card, *backbone_cards(backbone_of(self.model))]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        backbone = backbone_of(self.model)
        return self.settings | {"backbone": backbone and backbone_identity(backbone, self.device, self.precision)}

    def load(self) -> None:
        _ = self.identity

    def __call__(self, scene: Scene, candidates: Proposals) -> Proposals:
        """The distinct candidates and those that the search adds, with scores in (0, 1), in no order."""
        if not np.array_equal(candidates.superpixels, scene.superpixels):
            raise InputError("expected candidates made of the scene's own superpixels")
        self.require_embedding(scene.embedding is not None)
        tensors, descriptors = self.model.tensors, None
        if backbone := backbone_of(self.model):
            described = describe_superpixels(backbone, scene.image, scene.superpixels, self.device, self.precision)
            descriptors = described @ tensors["basis"].astype(np.float32)
        features, boxes = Features(scene, descriptors), self.boxes or scene.boxes
        if boxes and f"{BOX_PREFIX}mean" not in tensors:
            warnings.warn(f"the ranker {self.weights} has not learned boxes, so it ranks by masks", stacklevel=2)
            boxes = False

        def score(block: np.ndarray) -> np.ndarray:
            rows = features(block)
            if boxes:
                return np.sqrt(predict(tensors, rows) * predict(tensors, rows, BOX_PREFIX))
            return predict(tensors, rows)

        return as_proposals(scene.superpixels, *self.search(scene, sets_of(candidates), score))

    def require_embedding(self, is_given: bool) -> None:
        """Raise unless the pipeline has an embedding exactly if these weights were trained with one."""
        if self.model.architecture["embedding"] != is_given:
            kind = "without" if is_given else "with"
            raise InputError(f"the ranker {self.weights} was trained {kind} the stage 'embed'")

    def search(
        self, scene: Scene, sets: np.ndarray, score: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Local search under any ``score`` of bit sets. Returns all distinct sets visited, and their scores."""
        scores = np.empty(0, np.float32)
        for search_round in range(self.rounds + 1):
            if search_round:
                rows, _ = Diversifier(self.starts).choose(sets, scores, scene.graph.areas)
                edits_per_tree = -(-self.edits // len(scene.trees))
                sets = np.vstack([sets, filled(scene, sets[rows]), edited(scene, sets[rows], edits_per_tree)])
            sets = sets[first_occurrences(sets)]
            blocks = (sets[start : start + _BLOCK] for start in range(len(scores), len(sets), _BLOCK))
            discounted = [_ROUND_DISCOUNT**search_round * part for part in parallel_map(score, blocks)]
            scores = np.concatenate([scores, *discounted])
        return sets, scores


def predict(tensors: Mapping[str, np.ndarray], features: np.ndarray, prefix: str = "") -> np.ndarray:
    """The ranker's forward pass, ``(N, F)`` to ``(N,)`` float32: standardisation, two ReLU layers and a sigmoid."""
    values = ((features - tensors[f"{prefix}mean"]) / tensors[f"{prefix}spread"]).clip(-FEATURE_LIMIT, FEATURE_LIMIT)
    for layer in range(3):
        values = np.maximum(values, 0) if layer else values
        values = values @ tensors[f"{prefix}weight{layer}"].astype(np.float32).T + tensors[f"{prefix}bias{layer}"]
    return expit(values[:, 0])
