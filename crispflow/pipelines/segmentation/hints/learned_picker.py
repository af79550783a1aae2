"""One object's mask from hints, by two small networks that learned from simulated clicks and boxes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.perceptron import Perceptron
from crispflow.pipelines.proposals.bitsets import first_occurrences, pack
from crispflow.pipelines.proposals.descriptors import (
    backbone_cards,
    backbone_identity,
    backbone_of,
    describe_superpixels,
)
from crispflow.pipelines.proposals.edits import filled
from crispflow.pipelines.segmentation.hints.candidate_features import CandidatePool, Prompt
from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.pipelines.segmentation.hints.prediction import Prediction, Predictor, PreparedPicker
from crispflow.pipelines.segmentation.hints.superpixel_features import SuperpixelFeatures
from crispflow.pipelines.stage_weights import read_stage_weights, trained_scaling
from crispflow.types import Proposals
from crispflow.types.proposals import box_ious
from crispflow.types.stages import OnDevice

BUNDLED = Path(__file__).parents[1] / "weights/picker.safetensors"
OPEN = BUNDLED.with_stem("picker-open")
ARCHITECTURE = {"kind": "picker", "features": 1}
_VARIED, _VOTERS = 10, 120
# In logits. The first shift is taken with which the mask's bounding box has a good IoU with the given one.
_SHIFTS, _ENCLOSED_SHIFT, _GOOD_FIT = (0.4, 0.85, 1.4, 2.0, 2.75), 2.5, 0.85
# A distance in Lab.
_OTHER_COLOUR = 15
# As a share of the largest part.
_LEAST_PART = 0.01
# The colour step across which neighbours should agree, and for how many rounds. Many rounds carry a click across a
# plain face, but with a box they would let the outside seep in.
_CLICK_SMOOTHING, _BOX_SMOOTHING = (0.025, 40), (0.05, 2)


@dataclass(frozen=True)
class LearnedPicker(PreparedPicker, OnDevice):
    """One network gives each candidate's chance of being the object meant, and another decides each superpixel.

    Attributes:
        weights: a file from ``crispflow train``; by default the bundled one.
        device: where the frozen encoder that the weights name runs, whose features both networks read.
        precision: that encoder's.
    """

    weights: PathLike = BUNDLED
    device: str = "auto"
    precision: str = "auto"

    cacheable = thread_safe = True

    @cached_property
    def model(self) -> Weights:
        """The weights and their card."""
        return read_stage_weights(self.weights, ARCHITECTURE, "an object picker")

    @property
    def scaling(self) -> str:
        """The scale on which it wants its edges."""
        return trained_scaling(self.model)

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [self.model.card, *backbone_cards(self._encoder)]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        backbone = backbone_identity(self._encoder, self.device, self.precision)
        return {"checksum": self.model.checksum, "backbone": backbone}

    @property
    def _encoder(self) -> str:
        return backbone_of(self.model) or "ced"

    def prepare(self, image: np.ndarray, strength: np.ndarray, candidates: Callable[[], Proposals]) -> Predictor:
        """Do an image's work, and return a function of hints."""
        tensors, proposals = self.model.tensors, candidates()
        descriptors = describe_superpixels(self._encoder, image, proposals.superpixels, self.device, self.precision)
        return _Predictor(tensors, CandidatePool(image, strength, proposals, descriptors @ tensors["basis"]))


def scored_candidates(
    pool: CandidatePool, prompt: Prompt, score: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shortlist and the variations of its best: their bit sets, features and logits under ``score``."""
    sets = pool.shortlist(prompt)
    features = pool.describe(sets, prompt)
    logits = score(features)
    best = sets[np.argsort(-logits, kind="stable")[:_VARIED]]
    sets = np.vstack([sets, pool.variations(best, prompt)])
    sets = sets[first_occurrences(sets)]
    if len(sets) == len(logits):
        return sets, features, logits
    added = pool.describe(sets[len(logits) :], prompt)
    return sets, np.vstack([features, added]), np.concatenate([logits, score(added)])


def voters(pool: CandidatePool, sets: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best candidates as ``(N, S)`` bool, best first, and their chances."""
    best = np.argsort(-logits, kind="stable")[:_VOTERS]
    return pool.members(sets[best]), softmax(logits[best])


class _Predictor:
    def __init__(self, tensors: Mapping[str, np.ndarray], pool: CandidatePool) -> None:
        self.pool, self.features = pool, SuperpixelFeatures(pool)
        self.score, self.decide = (Perceptron.of(tensors, name) for name in ("candidates", "superpixels"))
        self.superpixels = pool.graph.superpixels
        self.smoothing = {colour: _averaging(pool, colour) for colour, _ in (_CLICK_SMOOTHING, _BOX_SMOOTHING)}

    def __call__(self, hints: Hints, start: np.ndarray | None) -> Prediction:
        prompt = Prompt.of(self.pool.graph, hints, start)
        sets, _, logits = scored_candidates(self.pool, prompt, self.score)
        members, chances = voters(self.pool, sets, logits)
        shares = expit(_completed(self.pool, prompt, self.decide(self.features(prompt, members, chances))))
        colour, rounds = _CLICK_SMOOTHING if prompt.box is None else _BOX_SMOOTHING
        unsmoothed, areas = shares, self.pool.graph.areas
        for _ in range(rounds):
            shares = self.smoothing[colour] @ np.where(prompt.on | prompt.off, prompt.on, shares)
        # A boxed object of its ground's colour can be averaged away altogether.
        if prompt.box is not None and areas @ (shares > 0.5) < areas @ (unsmoothed > 0.5) / 2:
            shares = unsmoothed
        shares = np.where(_islands(self.pool.graph, shares > 0.5, prompt.on), 1 - shares, shares)
        shares = np.where(prompt.on, 1, np.where(prompt.off, 0, shares)).astype(np.float32)
        if start is not None and prompt.start is not None:
            is_changed = _corrected(self.pool.graph, prompt, (shares > 0.5) != (prompt.start > 0.5))
            is_exact = not (prompt.start % 1).any()
            # The start may have finer outlines than superpixels, and keeps them.
            probability = np.where(is_changed.take(self.superpixels), shares.take(self.superpixels), start)
            return Prediction(probability, (), self.superpixels if is_exact else None)
        probability = shares.take(self.superpixels)
        others = []
        if hints.is_one_click:
            others = _other_readings(shares > 0.5, self.pool, sets, logits)
        return Prediction(probability, tuple(other.take(self.superpixels) for other in others), self.superpixels)


def _averaging(pool: CandidatePool, colour_step: float) -> Any:
    """A sparse mean over neighbours of one colour, without which a loose box would take in bits of a plain ground."""
    links = pool.graph.matrix(pool.graph.lengths * np.exp(-np.square(pool.colour_steps / colour_step)))
    links = links + diags_array(np.sqrt(pool.graph.areas))
    return diags_array(1 / links.sum(axis=1)) @ links


def _completed(pool: CandidatePool, prompt: Prompt, logits: np.ndarray) -> np.ndarray:
    """``(S,)`` logits, raised so that the object spans its box and keeps the parts that it encloses.

    The best IoU is expected from a threshold of half that IoU, so even with no box they are raised a little.
    """

    def box_fit(shift: float) -> float:
        boxes = pool.boxes[(logits + shift > 0) & (prompt.boxed > 0.5)]
        if prompt.box is None or len(boxes) == 0:
            return 0
        spanned = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
        return min(box_ious(spanned[None], prompt.box)[0], _GOOD_FIT)

    logits = logits + max(_SHIFTS, key=box_fit)
    if prompt.off.any():
        return logits
    is_object = logits > 0
    is_within = pool.members(filled(pool.scene, pack(is_object[None])))[0]
    enclosed = np.flatnonzero(is_within & ~is_object)
    first, second = is_within[pool.graph.pairs.T]
    around = np.where(first, *pool.graph.pairs.T[::-1])[first != second]
    # A true hole shows the background, so it has a colour that is also found round the object.
    is_foreign = cdist(pool.colours[enclosed], pool.colours[around]).min(axis=1, initial=np.inf) > _OTHER_COLOUR
    logits[enclosed] = np.where(is_foreign, -logits[enclosed], logits[enclosed] + _ENCLOSED_SHIFT)
    return logits


def _corrected(graph: RegionGraph, prompt: Prompt, differs: np.ndarray) -> np.ndarray:
    """``(S,)`` bool: of the superpixels where an answer ``differs`` from its start, those that are to change.

    Marks change only the connected parts that they lie in (Chen et al., FocalClick, CVPR 2022); a box may change any.
    """
    if prompt.box is not None:
        return differs
    parts = _connected_parts(graph, differs)
    return differs & np.isin(parts, parts[prompt.on | prompt.off])


def _islands(graph: RegionGraph, is_object: np.ndarray, is_marked: np.ndarray) -> np.ndarray:
    """``(S,)`` bool: the object's connected parts that have no mark, and are too small to be meant."""
    parts = _connected_parts(graph, is_object | is_marked)
    areas = np.bincount(parts, graph.areas * is_object)
    return is_object & (areas[parts] < _LEAST_PART * areas.max()) & ~np.isin(parts, parts[is_marked])


def _connected_parts(graph: RegionGraph, is_member: np.ndarray) -> np.ndarray:
    """``(S,)`` numbers that adjacent members share."""
    joins = graph.matrix(is_member[graph.pairs].all(axis=1).astype(float))
    joins.eliminate_zeros()
    return connected_components(joins)[1]


def _other_readings(answer: np.ndarray, pool: CandidatePool, sets: np.ndarray, logits: np.ndarray) -> list[np.ndarray]:
    """Two sets of superpixels that add most, in turn, to the expected best overlap with the object meant."""
    areas = pool.graph.areas.astype(np.float32)
    size_gaps = np.abs(np.log(pool.members(sets).astype(np.float32) @ areas / (answer @ areas)))
    # Variations of the answer would outvote every other reading, and an unlikely part or whole is still wanted.
    members, chances = voters(pool, sets, logits / 2 - 100 * (size_gaps < np.log(1.5)))
    masks = np.vstack([answer, members]).astype(np.float32)
    shared = (masks * areas) @ masks.T
    ious = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)
    chosen = [0]
    for _ in range(2):
        best = ious[chosen].max(axis=0)
        gains = (ious[:, 1:] - best[1:]).clip(0) @ chances
        chosen.append(int(np.where(best < 0.7, gains, -best).argmax()))
    return [masks[index] > 0 for index in chosen[1:]]
