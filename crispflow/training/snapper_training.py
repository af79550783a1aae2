"""Training the network that snaps full-size masks to their objects."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from crispflow.edges.sources import open_detector
from crispflow.io.weights import Weights
from crispflow.ops.filters import blur
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.runner import StageRunner
from crispflow.pipelines.segmentation.refining.refiner_inputs import cut_window
from crispflow.pipelines.segmentation.refining.refiner_network import STRIDE, SnapperNetwork
from crispflow.pipelines.segmentation.refining.snapper_inputs import snapper_input
from crispflow.pipelines.segmentation.refining.snapping import SNAPPER_ARCHITECTURE
from crispflow.training.edge_data import Data, Example
from crispflow.training.engine.loop import TrainingTask, fit
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.examples.pasted_objects import with_pasted_objects
from crispflow.training.examples.refiner_examples import RefinerExample, photographed, turned, window_on_outline
from crispflow.training.examples.rough_masks import roughened
from crispflow.training.model_labels import ModelLabeller
from crispflow.training.optimisation import Optimiser
from crispflow.training.recipes import NetworkRecipe, Source
from crispflow.training.rendering.surface_textures import Photograph
from crispflow.types import InputError

# A mask is spoiled this many px beyond its crop, so that the crop's frame is no part of its outline.
_SURROUND = 32
# The largest pasted object's side, and the least area of a region that is learned from, in px.
_LARGEST_PASTED, _LEAST_AREA = 330, 150


@dataclass(frozen=True, kw_only=True)
class SnapperRecipe(NetworkRecipe):
    """Everything that `crispflow train` needs to make the ``snapper`` of `LearnedRefiner`.

    Attributes:
        data: photographs with regions: ``bsds``, ``voc``, or ``images`` with ``labels`` or a ``labeller``.
        detectors: names or weights files. Each picture is seen by one of them, in turn.
        widths: channels at the strides 2, 4, 8 and 16.
        crop: side in pixels, a multiple of 16.
        cluttered: how many copies, with objects pasted over them, each photograph gets. Their outlines are exact.
    """

    data: Data
    detectors: tuple[Source, ...] = (Source("ced-open"),)
    widths: tuple[int, ...] = (24, 32, 48, 64)
    crop: int = 96
    cluttered: int = 1
    optimiser: Optimiser = Optimiser(kind="muon", steps=6000, batch=8, learning_rate=4e-3, average=0.99)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.detectors or len(self.widths) != 4 or min(self.widths) < 1 or self.data.edges:
            raise InputError("expected at least one detector, four positive widths, and data with labels, not edges")
        if self.crop < STRIDE or self.crop % STRIDE or self.cluttered < 0:
            raise InputError(f"crop must be a multiple of {STRIDE}, and cluttered must not be negative")


def train_snapper(recipe: SnapperRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train, going on from ``folder/checkpoint.pt`` if it is there."""
    examples = _examples(recipe, recipe.cache or folder / "cache", world, report)
    torch.manual_seed(recipe.seed)
    network = SnapperNetwork(recipe.widths)

    def loss(positions: range) -> torch.Tensor:
        generators = (np.random.default_rng([recipe.seed, 1, position]) for position in positions)
        crops = [_crop(examples[rng.integers(len(examples))], recipe.crop, rng) for rng in generators]
        channels, masks = (
            torch.from_numpy(np.stack(part)).to(world.placement.device) for part in zip(*crops, strict=True)
        )
        channels, masks, pixels = channels.permute(0, 3, 1, 2), masks[:, None].float(), (1, 2, 3)
        logits = network(channels).float()
        entropy = binary_cross_entropy_with_logits(logits, masks, reduction="none").mean(pixels)
        # A crop weighs less the more pixels its input has wrong, or the worst would decide everything.
        wrong = ((channels[:, :1] > 0) != masks).float().mean(pixels)
        return ((0.5 * entropy + (logits.sigmoid() - masks).abs().mean(pixels)) / (wrong + 0.02) ** 0.5).mean()

    fit(TrainingTask(network, lambda: None, loss, None), recipe.optimiser, recipe, folder, world, report)
    tensors = {name: tensor.half().cpu().numpy() for name, tensor in network.state_dict().items()}
    architecture = {**SNAPPER_ARCHITECTURE, "widths": recipe.widths, "scaling": "height"}
    return Weights(architecture, tensors, {**asdict(recipe.card), "recipe": recipe.settings})


def _crop(example: RefinerExample, side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The network's input for a rough mask of one region, and the ``(S, S)`` true mask."""
    example = turned(example, rng)
    assert example.strength is not None
    for _ in range(5):
        window, label = window_on_outline(example.labels, side, rng)
        mask = example.labels == label
        if label and np.count_nonzero(mask) >= _LEAST_AREA:
            break
    top, left = (max(0, span.start - _SURROUND) for span in window)
    around = np.ascontiguousarray(mask[top : window[0].stop + _SURROUND, left : window[1].stop + _SURROUND])
    rough = mask.copy()
    rough[top : top + len(around), left : left + around.shape[1]] = roughened(around, rng)
    image, strength = cut_window(example.image, window), cut_window(example.strength, window)
    rough, mask = (cut_window(each.view(np.uint8), window).view(bool) for each in (rough, mask))
    return snapper_input(image, strength, rough), mask


def _examples(recipe: SnapperRecipe, cache: Path, world: World, report: Report) -> list[RefinerExample]:
    rng, run = np.random.default_rng([recipe.seed, 0]), StageRunner(cache)
    detectors = [open_detector(source, device=str(world.placement.device)) for source in recipe.detectors]
    sources = list(recipe.data.examples(recipe.image, ModelLabeller(cache, world.placement, report)))
    if not all(source.truths for source in sources):
        raise InputError("the snapper needs regions: bsds, voc, or images with labels or a labeller")
    photographs = [Photograph(source.image, _any_object(source.truths[0], rng)) for source in sources]

    def example(number: int) -> RefinerExample:
        image, labels = _picture(sources[number % len(sources)], photographs * (number >= len(sources)), rng)
        edges = run.edges(detectors[number % len(detectors)], image)
        return RefinerExample(image, labels, strength=StrengthNormaliser.by_height(edges)(edges.strength))

    return map_with_progress(example, range((1 + recipe.cluttered) * len(sources)), report, "edges")


def _picture(source: Example, pasted: Sequence[Photograph], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A photograph at about its own size, with any objects pasted over it, as another camera would have taken it."""
    zoom = rng.uniform(0.8, 1.15) if pasted else rng.uniform(0.9, 1.5)
    size = [max(1, round(side * zoom)) for side in source.image.shape[1::-1]]
    image = cv2.resize(source.image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    labels = _resized_labels(source.truths[rng.integers(min(2, len(source.truths)))], size)
    if pasted:
        image, labels = with_pasted_objects(image, labels, pasted, rng, _LARGEST_PASTED)
    return photographed(image, rng) if pasted or rng.random() < 0.3 else image, labels


def _resized_labels(labels: np.ndarray, size: list[int]) -> np.ndarray:
    """With no steps, which would tell an exact mask from a rough one."""
    values = np.unique(labels)
    shares = [cv2.resize(blur((labels == value).astype(np.float32), 0.5), size) for value in values]
    return values[np.argmax(shares, axis=0)]


def _any_object(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The mask of a large region that keeps clear of the frame, if there is one."""
    is_large = np.bincount(labels.ravel()) > labels.size / 50
    is_large[[0, *np.concatenate([labels[0], labels[:, 0], labels[:, -1]])]] = False
    return labels == rng.choice(np.flatnonzero(is_large)) if is_large.any() else None
