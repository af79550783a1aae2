"""Training the mask refiner."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from crispflow.datasets import voc
from crispflow.edges.sources import open_detector
from crispflow.io.weights import Weights
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.runner import StageRunner
from crispflow.pipelines.segmentation.refining.learned_refiner import ARCHITECTURE
from crispflow.pipelines.segmentation.refining.refiner_inputs import RefinerInput
from crispflow.pipelines.segmentation.refining.refiner_network import STRIDE, RefinerNetwork
from crispflow.training.edge_data import Data
from crispflow.training.engine.loop import TrainingTask, fit
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.examples.refiner_examples import (
    RefinerExample,
    cluttered,
    real_crop,
    spoiled_crop,
    with_class_scores,
    with_region_scores,
)
from crispflow.training.model_labels import ModelLabeller
from crispflow.training.optimisation import Optimiser
from crispflow.training.recipes import NetworkRecipe, Source
from crispflow.training.rendering.surface_textures import Photograph
from crispflow.types import InputError

# A real crop's weight, and what a pixel of false outline costs in it, in wrong pixels.
_REAL_WEIGHT, _OUTLINE_COST = 4.0, 4.0
# Scores are unsure above this value of their statistic for the width of outlines.
_WIDE_OUTLINES = 0.3


@dataclass(frozen=True, kw_only=True)
class RefinerRecipe(NetworkRecipe):
    """Everything that `crispflow train` needs to make the weights of `LearnedRefiner`.

    Attributes:
        data: photographs with regions: ``bsds``, ``voc``, or ``images`` with ``labels``.
        detectors: names or weights files. Each picture is seen by one of them, in turn.
        widths: channels at the strides 2, 4, 8 and 16.
        corrections: the steps that follow the network's first estimate.
        crop: side in pixels, a multiple of 16.
        real: the share of crops whose coarse map is a linear head's on DINOv2, which needs the hub extra.
        real_crop: the side of those crops, whose errors are wider.
        cluttered: how many shrunken copies, with small and thin objects pasted over them, each photograph gets.
    """

    data: Data
    detectors: tuple[Source, ...] = (Source("ced"),)
    widths: tuple[int, ...] = (24, 32, 48, 64)
    corrections: int = 2
    crop: int = 112
    real: float = 1 / 3
    real_crop: int = 176
    cluttered: int = 1
    optimiser: Optimiser = Optimiser(kind="muon", steps=6000, batch=6, learning_rate=4e-3, average=0.99)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.detectors or len(self.widths) != 4 or min(self.widths) < 1 or self.data.edges:
            raise InputError("expected at least one detector, four positive widths, and data with labels, not edges")
        if any(side < STRIDE or side % STRIDE for side in (self.crop, self.real_crop)):
            raise InputError(f"crop and real_crop must be multiples of {STRIDE}, got {self.crop} and {self.real_crop}")
        if not (0 <= self.real <= 1 and self.cluttered >= 0 and self.corrections >= 0):
            raise InputError("real must lie in [0, 1], and cluttered and corrections must not be negative")


def train_refiner(recipe: RefinerRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train, going on from ``folder/checkpoint.pt`` if it is there."""
    examples = refiner_examples(recipe, recipe.cache or folder / "cache", world, report)
    scored = [example for example in examples if example.scores is not None]
    if recipe.real and not scored:
        raise InputError("no picture can have a linear head's scores; set real = 0")
    torch.manual_seed(recipe.seed)
    network = RefinerNetwork(recipe.widths, recipe.corrections)

    def loss(positions: range) -> torch.Tensor:
        real, spoiled = [], []
        for position in positions:
            rng = np.random.default_rng([recipe.seed, 1, position])
            if int((position + 1) * recipe.real) > int(position * recipe.real):
                real.append(real_crop(scored[rng.integers(len(scored))], recipe.real_crop, rng))
            else:
                spoiled.append(spoiled_crop(examples[rng.integers(len(examples))], recipe.crop, rng))
        kinds = [(crops, crops is real) for crops in (real, spoiled) if crops]
        return torch.cat([_losses(network, *kind, world.placement.device) for kind in kinds]).mean()

    fit(TrainingTask(network, lambda: None, loss, None), recipe.optimiser, recipe, folder, world, report)
    architecture = {**ARCHITECTURE, "widths": recipe.widths, "corrections": recipe.corrections}
    tensors = {name: tensor.half().cpu().numpy() for name, tensor in network.state_dict().items()}
    return Weights(architecture, tensors, {**asdict(recipe.card), "recipe": recipe.settings})


def _losses(
    network: RefinerNetwork, crops: Sequence[tuple[RefinerInput, np.ndarray]], are_real: bool, device: torch.device
) -> torch.Tensor:
    """``(N,)`` for crops of one size: every step's cross-entropy, and the last one's absolute error and Jaccard loss.

    Pixels near a true outline weigh more. A spoiled crop weighs less the more pixels its plain enlargement has wrong,
    or the worst would decide everything. A real or unsure one also pays for false outlines, such as specks.
    """
    rows = [(*vars(inputs).values(), mask.astype(np.float32), _pixel_weights(mask)) for inputs, mask in crops]
    channels, *others = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*rows, strict=True))
    *geometry, masks, weights = (part[:, None] for part in others)
    channels, pixels = channels.permute(0, 3, 1, 2), (1, 2, 3)
    steps = network(channels, *geometry)

    entropies = [
        binary_cross_entropy_with_logits(step, masks, weights, reduction="none").mean(pixels) for step in steps
    ]
    found = steps[-1].float().sigmoid()
    error, shared = (weights * (found - masks).abs()).mean(pixels), (found * masks).sum(pixels)
    jaccard = (shared + 20) / ((found + masks).sum(pixels) - shared + 20)
    losses = 0.5 * entropies[-1] + 0.1 * sum(entropies[:-1]) + error + 0.04 * (1 - jaccard)
    is_far, is_unsure = weights < 1, channels[:, -2, 0, 0] > _WIDE_OUTLINES
    down, across = found.diff(dim=2).abs() * is_far[..., 1:, :], found.diff(dim=3).abs() * is_far[..., 1:]
    losses = losses + _OUTLINE_COST * (is_unsure | are_real) * (down.mean(pixels) + across.mean(pixels))
    if are_real:
        return _REAL_WEIGHT * losses
    return losses / (((channels[:, :1] > 0) != masks).float().mean(pixels) + 0.004) ** 0.5


def _pixel_weights(mask: np.ndarray) -> np.ndarray:
    mean = cv2.blur(mask.astype(np.float32), (15, 15))
    return np.where((mean > 1e-3) & (mean < 0.999), np.float32(1), np.float32(0.5))


def refiner_examples(recipe: RefinerRecipe, cache: Path, world: World, report: Report) -> list[RefinerExample]:
    """All pictures, each with one detector's edges."""
    rng, placement = np.random.default_rng([recipe.seed, 0]), world.placement
    detectors = [open_detector(source, device=str(placement.device)) for source in recipe.detectors]
    sources = list(recipe.data.examples(recipe.image, ModelLabeller(cache, placement, report)))
    if not all(source.truths for source in sources):
        raise InputError("the refiner needs regions: bsds, voc, or images with labels")
    complete = [source for source in sources if source.complete]
    if recipe.real:
        examples = with_region_scores(complete, cache, placement, rng, report)
        examples += (
            with_class_scores(voc(recipe.data.voc, "train"), recipe.image, cache, placement, report)
            if recipe.data.voc
            else []
        )
    else:
        examples = [RefinerExample(source.image, source.truths[0]) for source in sources]
    photographs = [
        Photograph(source.image, None if source.complete or not source.truths[0].any() else source.truths[0] == 1)
        for source in sources
    ]
    examples += map_with_progress(
        lambda source: cluttered(source, photographs, rng), sources * recipe.cluttered, report, "pasted objects"
    )
    run = StageRunner(cache)

    def with_edges(number: int) -> RefinerExample:
        edges = run.edges(detectors[number % len(detectors)], examples[number].image)
        return replace(examples[number], strength=StrengthNormaliser.of(edges)(edges.strength))

    return map_with_progress(with_edges, range(len(examples)), report, "edges")
