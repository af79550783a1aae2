"""The training loop of an edge detector."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from crispflow.backbones.devices import Placement
from crispflow.backbones.pretrained import pretrained_tensors
from crispflow.datasets.bsds500 import bsds
from crispflow.edges.nets import build_network, weights_from_network
from crispflow.io.weights import Weights
from crispflow.training.checkpoints import Checkpoint
from crispflow.training.edge_recipe import EdgeRecipe
from crispflow.types import InputError, naming, require_same_size

Example = tuple[np.ndarray, list[np.ndarray]]


def train_edges(
    recipe: EdgeRecipe, folder: Path, placement: Placement, report: Callable[[int, int, str], None]
) -> Weights:
    """Train, going on from ``folder/checkpoint.pt`` if it is there.

    ``report`` gets the steps done, the steps in all and a remark, after every step.
    """
    examples = _read_examples(recipe)
    torch.manual_seed(recipe.seed)
    network = build_network(**recipe.network.architecture)
    network.to(placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    plan = recipe.optimiser
    optimiser = torch.optim.AdamW(
        [
            {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": plan.weight_decay},
            {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ],
        fused=True,
    )
    scaler = torch.GradScaler(placement.device.type, enabled=placement.precision == "fp16")
    parts = {"network": network, "optimiser": optimiser}
    checkpoint = Checkpoint(folder / "checkpoint.pt", recipe.settings, parts)
    losses = checkpoint.restore()
    if not losses and recipe.network.pretrained != "none":
        with naming(recipe.network.pretrained):
            network.backbone.load_pretrained(pretrained_tensors(recipe.network.pretrained))

    for step in range(len(losses), plan.steps):
        images, targets = (tensor.to(placement.device) for tensor in _batch(recipe, examples, step))
        with placement.autocast():
            logits = network.logits(images)
        loss = recipe.loss(logits, targets)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise InputError(
                f"the loss became {losses[-1]} at step {step + 1}, and the last checkpoint is kept; "
                "try a lower learning_rate"
            )
        for group in optimiser.param_groups:
            group["lr"] = plan.rate(step)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(network.parameters(), plan.clip)
        scaler.step(optimiser)
        scaler.update()
        if len(losses) % recipe.checkpoint_every == 0 or len(losses) == plan.steps:
            checkpoint.save(losses)
        report(len(losses), plan.steps, f"loss {np.mean(losses[-50:]):.4f}")

    card = {**asdict(recipe.card), "recipe": recipe.settings}
    return weights_from_network(network, recipe.network.architecture, card)


def _read_examples(recipe: EdgeRecipe) -> list[Example]:
    examples = []
    for split in recipe.data.splits:
        for item in bsds(recipe.data.bsds, split):
            image, segmentations = item.image(), item.segmentations()
            with naming(item.truth_paths[0]):
                for labels in segmentations:
                    require_same_size("the truth", labels.shape, "its image", image.shape)
            examples.append((image, [np.ascontiguousarray(labels, np.uint16) for labels in segmentations]))
    return examples


def _batch(recipe: EdgeRecipe, examples: list[Example], step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Crops and targets, both ``(N, 3, S, S)``. They depend on the seed and the step alone."""
    crops, targets = [], []
    for position in range(step * recipe.optimiser.batch, (step + 1) * recipe.optimiser.batch):
        epoch, index = divmod(position, len(examples))
        order = np.random.default_rng([recipe.seed, 0, epoch]).permutation(len(examples))
        rng = np.random.default_rng([recipe.seed, 1, position])
        image, segmentations = examples[int(order[index])]
        crop, lines = recipe.augmentation(image, segmentations, rng)
        crops.append(crop)
        targets.append(recipe.loss.targets(lines))
    return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2), torch.from_numpy(np.stack(targets))
