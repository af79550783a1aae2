"""Training an edge detector: its crops, targets and validation."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch

from crispflow.edges.nets import build_network, weights_from_network
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.nets.ced import CRISP_OUTPUTS
from crispflow.eval import boundaries
from crispflow.io.weights import Weights
from crispflow.ops.outlines import label_boundaries
from crispflow.training.edge_data import Example
from crispflow.training.edge_recipe import EdgeRecipe
from crispflow.training.engine.feature_cache import cached_tokens, precompute
from crispflow.training.engine.initialisation import initialise
from crispflow.training.engine.loop import VALIDATION_THRESHOLDS, TrainingTask, fit
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report
from crispflow.training.examples.batches import Crop, batch, channels_first
from crispflow.training.losses import IGNORED, distillation_targets
from crispflow.training.model_labels import ModelLabeller
from crispflow.types import InputError


def train_edges(recipe: EdgeRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train, going on from ``folder/checkpoint.pt`` if it is there."""
    torch.manual_seed(recipe.seed)
    network = build_network(**recipe.network.architecture)
    cache = recipe.cache or folder / "cache"
    labeller = ModelLabeller(cache, world.placement, report)
    examples = list(recipe.data.examples(recipe.image, labeller))
    held_out = list(recipe.validation.examples(recipe.image, labeller)) if recipe.validation else []
    has_teacher = recipe.teacher.weights != "none"
    if has_teacher and network.outputs != CRISP_OUTPUTS:
        raise InputError("a teacher needs a network with location and confidence outputs: kind 'ced', crisp")
    if not (has_teacher or all(example.truths for example in examples)):
        raise InputError("data.images needs data.edges, data.labels, data.labeller or a teacher")
    if not all(example.complete for example in held_out):
        raise InputError("validation needs complete ground truth: bsds, or images with edges or labels")

    device, stride = world.placement.device, network.backbone.token_stride
    if stride and recipe.augmentation.flat:
        raise InputError("augmentation.flat cannot be used with DINOv2, whose tokens are computed once a photograph")
    images = [example.image for example in examples + held_out]
    tokens: Sequence[np.ndarray] = []
    teacher_maps: Sequence[np.ndarray] = []
    if stride:
        compute = partial(cached_tokens, cache, stride=stride, placement=world.placement)
        tokens = precompute(compute, images, report, "backbone features")
    if has_teacher:
        run_teacher = recipe.teacher.load(cache, world.placement)
        teacher_maps = precompute(run_teacher, images[: len(examples)], report, "teacher")

    def crop(index: int, rng: np.random.Generator) -> Crop:
        example = examples[index]
        if recipe.augmentation.flat and rng.random() < recipe.augmentation.flat:
            return _flat_crop(recipe, rng)
        view = recipe.augmentation.view(example.image.shape, rng)
        lines = np.array([view.lines(truth) for truth in example.truths], bool).reshape(-1, view.side, view.side)
        targets = recipe.loss.targets(lines, example.complete)
        if example.unknown is not None:
            targets[:, view.mask(example.unknown)] = IGNORED
        if teacher_maps:
            location, confidence = (view.corners(plane) for plane in teacher_maps[index])
            # A magnified line is still one pixel wide, so its share spreads over more of them.
            teacher = np.stack([location / view.zoom, confidence]).clip(0, 1)
            targets = distillation_targets(targets, teacher, recipe.teacher.share, example.complete)
        pixels = recipe.augmentation.photograph(view.image(example.image), rng)
        return pixels, targets, view.tokens(tokens[index], stride) if stride else None

    def loss(positions: range) -> torch.Tensor:
        pixels, targets, token_batch = batch(crop, len(examples), recipe.seed, positions, device)
        return recipe.loss(network.logits(pixels, token_batch), targets, network.outputs)

    validate = partial(_ods, held_out, tokens[len(examples) :], device) if held_out else None
    start = partial(initialise, network, recipe.network.start, recipe.network.pretrained)
    task = TrainingTask(network, start, loss, validate)
    scores = fit(task, recipe.optimiser, recipe, folder, world, report)
    card = {**asdict(recipe.card), "recipe": recipe.settings, "validation_ods": scores}
    return weights_from_network(network, recipe.network.architecture, card)


def _flat_crop(recipe: EdgeRecipe, rng: np.random.Generator) -> Crop:
    """A crop of one colour and no edge. Most are saturated, as in drawings and screens, which photographs lack."""
    side, colour = recipe.augmentation.crop, rng.integers(-96, 352, 3).clip(0, 255)
    pixels = recipe.augmentation.photograph(np.full((side, side, 3), colour, np.uint8), rng)
    return pixels, recipe.loss.targets(np.zeros((1, side, side), bool)), None


def _ods(examples: list[Example], tokens: Sequence[np.ndarray], device: torch.device, network: EdgeNetwork) -> float:
    maps = []
    for index, example in enumerate(examples):
        own_tokens = channels_first([tokens[index]], device) if tokens else None
        maps.append(network(channels_first([example.image], device) / 255, own_tokens)[0, 0].cpu().numpy())
    truths = [[truth if truth.dtype == bool else label_boundaries(truth) for truth in each.truths] for each in examples]
    return boundaries(maps, truths, thresholds=VALIDATION_THRESHOLDS).ods
