"""Training a detector of edges by category: its checks, crops and validation."""

import warnings
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from crispflow.edges.nets import build_network, weights_from_network
from crispflow.edges.nets.base import TOKEN_GRID, EdgeNetwork
from crispflow.edges.nets.casenet import SemanticNetwork
from crispflow.edges.nets.guided_casenet import GuidedCASENet
from crispflow.eval import Lazy, semantic
from crispflow.io.weights import Weights
from crispflow.ops.class_edges import require_classes
from crispflow.ops.resizing import shrink
from crispflow.training.engine.feature_cache import cached_tokens, precompute
from crispflow.training.engine.initialisation import initialise, load_every_layer
from crispflow.training.engine.loop import VALIDATION_THRESHOLDS, TrainingTask, fit
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.examples.batches import Crop, batch, channels_first
from crispflow.training.region_probe import fit_regions
from crispflow.training.semantic_recipe import SemanticRecipe
from crispflow.types import Annotation, InputError, naming
from crispflow.types.labels import VOID


def train_semantic_edges(recipe: SemanticRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Check every file, then train, going on from ``folder/checkpoint.pt`` if it is there."""
    torch.manual_seed(recipe.seed)
    network, count = build_network(**recipe.architecture), len(recipe.class_names)
    assert isinstance(network, SemanticNetwork)
    if count >= VOID:
        raise InputError(f"expected fewer than {VOID} classes, got {count}")
    items, held_out = recipe.data.items(), recipe.validation.items() if recipe.validation else []
    sources = {id(item): data for data, own in ((recipe.data, items), (recipe.validation, held_out)) for item in own}

    def example(item: Any) -> tuple[np.ndarray, Annotation]:
        image, data = recipe.image(item), sources[id(item)] or recipe.data
        return shrink(image, network.max_size), data.annotation(item, image, count, network.max_size)

    def image_of(item: Any) -> np.ndarray:
        return shrink(recipe.image(item), network.max_size)

    present = map_with_progress(
        lambda item: require_classes(example(item)[1].classes, count), items + held_out, report, "checking labels"
    )
    images = Counter(label for labels in present[: len(items)] for label in labels)
    _require_examples(recipe.class_names, set(images))

    device, stride = world.placement.device, network.backbone.token_stride
    tokens = partial(cached_tokens, recipe.cache or folder / "cache", stride=stride or 0, placement=world.placement)
    if stride:
        precompute(lambda item: tokens(image_of(item)), items + held_out, report, "backbone features")

    def crop(index: int, rng: np.random.Generator) -> Crop:
        image, annotation = example(items[index])
        view = recipe.augmentation.view(image.shape, rng)
        targets = recipe.labels.targets(annotation, view, count)
        own_tokens = view.tokens(tokens(image), TOKEN_GRID) if stride else None
        return recipe.augmentation.photograph(view.image(image), rng), targets, own_tokens

    def loss(positions: range) -> torch.Tensor:
        pixels, targets, token_batch = batch(crop, len(items), recipe.seed, positions, device)
        if isinstance(network, GuidedCASENet) and network.least_area:
            needed = [label - 1 for label in targets[:, -1].unique().tolist() if label not in (0, VOID)]
            return recipe.loss(network.activations(pixels, token_batch, needed), targets)
        return recipe.loss(network.activations(pixels, token_batch), targets)

    def validate(trained: EdgeNetwork) -> float:
        def class_maps(image: np.ndarray) -> np.ndarray:
            own_tokens = channels_first([tokens(image)], device) if stride else None
            # Scoring calls this from its own threads, which have their own autograd state.
            with world.placement.inference():
                return trained(channels_first([image], device) / 255, own_tokens)[0, 1 : 1 + count].cpu().numpy()

        maps = Lazy(lambda item: class_maps(image_of(item)), held_out)
        truths = Lazy(lambda item: example(item)[1], held_out)
        return semantic(maps, truths, preset="voc", thresholds=VALIDATION_THRESHOLDS).mf

    def start() -> None:
        if isinstance(network, GuidedCASENet) and recipe.network.lines != "none":
            with naming("network.lines"):
                load_every_layer(network.lines, recipe.network.lines)
        initialise(network, recipe.network.start, recipe.network.pretrained)
        if isinstance(network, GuidedCASENet) and recipe.region_steps:
            fit_regions(network.regions.requires_grad_(), labelled_tokens, len(items), recipe, report)
            network.regions.requires_grad_(False)

    def labelled_tokens(number: int) -> tuple[np.ndarray, np.ndarray]:
        image, annotation = example(items[number])
        return tokens(image), annotation.classes

    if isinstance(network, GuidedCASENet) and recipe.region_steps:
        network.regions.requires_grad_(False)
    task = TrainingTask(network, start, loss, validate if held_out else None)
    scores = fit(task, recipe.optimiser, recipe, folder, world, report)
    card = {**asdict(recipe.card), "recipe": recipe.settings, "validation_mf": scores}
    card["images"] = {name: images[label] for label, name in enumerate(recipe.class_names, 1)}
    if recipe.data.coco and not recipe.classes:
        card["category_ids"] = recipe.data.category_ids
    return weights_from_network(network, recipe.architecture, card)


def _require_examples(names: tuple[str, ...], present: set[int]) -> None:
    missing = [name for label, name in enumerate(names, 1) if label not in present]
    if not present:
        raise InputError("the masks hold nothing but 0 (background) and 255 (ignored); the first class is 1")
    if missing:
        warnings.warn(f"no mask holds the classes {', '.join(missing)}, so they cannot be learned", stacklevel=2)
