"""Training the branch behind ``detail`` for a trained CED, whose own weights stay frozen."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from crispflow.edges.nets import build_network, weights_from_network
from crispflow.edges.nets.ced import CED, DEFAULT_DETAIL
from crispflow.edges.registry import weights_file
from crispflow.io.weights import Weights, read_weights
from crispflow.ops.outlines import label_boundaries
from crispflow.training.augmentation import Augmentation
from crispflow.training.edge_data import Data, Example
from crispflow.training.engine.loop import TrainingTask, fit
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report
from crispflow.training.examples.batches import Crop, batch
from crispflow.training.examples.detail_targets import photograph_targets, scene_targets
from crispflow.training.losses import IGNORED
from crispflow.training.model_labels import ModelLabeller
from crispflow.training.optimisation import Optimiser
from crispflow.training.recipes import NetworkRecipe, Source
from crispflow.training.rendering.rendered_scenes import render_scene
from crispflow.types import InputError


@dataclass(frozen=True, kw_only=True)
class DetailRecipe(NetworkRecipe):
    """Everything that `crispflow train` needs to give a CED the option ``detail``.

    Attributes:
        detector: a detector's name or a weights file: a crisp CED that is not on DINOv2.
        data: photographs with complete ground truth. The sparsest annotator is the target at ``detail=0``.
        widths: channels of the new branch at the strides 8, 4, 2 and 1.
        rendered: the share of crops that are rendered scenes, which give the targets at ``detail=1``.
        positive: how much more a fine edge's pixel weighs in the loss than one with no edge.
    """

    detector: Source
    data: Data
    widths: tuple[int, ...] = (32, 24, 16, 16)
    rendered: float = 0.6
    positive: float = 2.0
    augmentation: Augmentation = Augmentation(crop=160, zoom=1.3, noise=0.07, jpeg=0.3, fog=0.05)
    optimiser: Optimiser = Optimiser(kind="muon", steps=2000, batch=4, learning_rate=6e-3, average=0.99)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 < self.rendered < 1 and self.positive > 0):
            raise InputError(f"expected rendered in (0, 1) and positive above 0, got {self.rendered}, {self.positive}")


def train_detail(recipe: DetailRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train, going on from ``folder/checkpoint.pt`` if it is there."""
    torch.manual_seed(recipe.seed)
    base = read_weights(weights_file(recipe.detector))
    architecture: dict[str, Any] = base.architecture | {"detail_widths": recipe.widths}
    is_crisp = architecture["kind"] == "ced" and architecture.get("crisp", True)
    network = build_network(**architecture) if is_crisp else None
    if not isinstance(network, CED) or network.backbone.token_stride:
        raise InputError(f"{recipe.detector}: the detail dial needs a crisp CED that is not on DINOv2")
    labeller = ModelLabeller(recipe.cache or folder / "cache", world.placement, report)
    examples = [_sparsest_first(example) for example in recipe.data.examples(recipe.image, labeller)]
    branch, augmentation = network.detail_branch, recipe.augmentation
    assert branch is not None
    network.detail = DEFAULT_DETAIL
    network.requires_grad_(False)
    branch.requires_grad_(True)

    def start() -> None:
        own = {name: torch.tensor(array) for name, array in base.tensors.items() if not name.startswith("detail_")}
        network.load_state_dict(own, strict=False)

    def crop(index: int, rng: np.random.Generator) -> Crop:
        if rng.random() < recipe.rendered:
            scene = render_scene(augmentation.crop, lambda: _any_crop(examples, augmentation, rng), rng)
            pixels, targets = np.rint(scene.image * 255).astype(np.uint8), scene_targets(scene)
        else:
            view = augmentation.view(examples[index].image.shape, rng)
            pixels = view.image(examples[index].image)
            targets = photograph_targets(pixels, np.array([view.lines(truth) for truth in examples[index].truths]))
            if (unknown := examples[index].unknown) is not None:
                targets[0, view.mask(unknown)] = IGNORED
        return augmentation.photograph(pixels, rng), targets, None

    def loss(positions: range) -> torch.Tensor:
        pixels, targets, _ = batch(crop, len(examples), recipe.seed, positions, world.placement.device)
        # The CED's batch norms keep their statistics.
        network.eval()
        branch.train()
        logits, known = network.logits(pixels)[:, -2:], (targets != IGNORED).float()
        positive = logits.new_tensor([1, recipe.positive]).view(2, 1, 1)
        return binary_cross_entropy_with_logits(logits, targets.clamp_min(0), known, pos_weight=positive)

    task = TrainingTask(network, start, loss, None)
    fit(task, recipe.optimiser, recipe, folder, world, report)
    # ``recipe`` stays that of the CED, which alone decides the map with no detail set.
    card = {**base.card, **asdict(recipe.card), "detail_recipe": recipe.settings}
    return weights_from_network(network, architecture, card)


def _sparsest_first(example: Example) -> Example:
    if not (example.complete and example.truths):
        raise InputError("the detail dial needs complete ground truth: bsds, or images with edges or labels")

    def length(truth: np.ndarray) -> int:
        return int(np.count_nonzero(truth if truth.dtype == bool else label_boundaries(truth)))

    return replace(example, truths=sorted(example.truths, key=length))


def _any_crop(examples: list[Example], augmentation: Augmentation, rng: np.random.Generator) -> np.ndarray:
    image = examples[rng.integers(len(examples))].image
    return augmentation.view(image.shape, rng).image(image)
