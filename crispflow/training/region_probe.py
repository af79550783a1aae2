"""Fitting a `RegionHead` alone, on tokens that are drawn so that rare classes are seen often."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch.nn import functional

from crispflow.edges.nets.guided_casenet import RegionHead
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.semantic_recipe import SemanticRecipe
from crispflow.types.labels import VOID

# From each image, at most so many tokens of a class are kept, and so many of the background.
_OF_A_CLASS, _OF_THE_BACKGROUND = 120, 250
_BACKGROUND_SHARE = 0.45
_BATCH, _DROPOUT, _LEARNING_RATE = 1024, 0.3, 3e-3


def fit_regions(
    head: RegionHead,
    example: Callable[[int], tuple[np.ndarray, np.ndarray]],
    count: int,
    recipe: SemanticRecipe,
    report: Report,
) -> None:
    """Fit it in place. ``example`` gives each of ``count`` images' ``(h, w, C)`` tokens and ``(H, W)`` labels."""
    steps, seed = recipe.region_steps, recipe.seed
    rng, device = np.random.default_rng([seed, 2]), head.classify.weight.device

    def sampled(number: int) -> tuple[torch.Tensor, np.ndarray]:
        tokens, labels = example(number)
        cells = cv2.resize(labels.astype(np.uint8), tokens.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT).ravel()
        rows = [
            rng.permutation(np.flatnonzero(cells == label))[: _OF_A_CLASS if label else _OF_THE_BACKGROUND]
            for label in np.unique(cells)
        ]
        kept = np.concatenate(rows)
        kept = kept[cells[kept] != VOID]
        features = head.with_context(torch.tensor(tokens, device=device).float().permute(2, 0, 1)[None])
        return features[0].flatten(1).T[kept].half(), cells[kept]

    features, classes = zip(*map_with_progress(sampled, range(count), report, "tokens of each class"), strict=True)
    inputs, labels = torch.cat(features), np.concatenate(classes).astype(np.int64)
    counts = np.bincount(labels)
    shares = counts.astype(float) ** recipe.region_balance * (counts > 0)
    if counts[0] and shares[1:].any():
        shares[0] = shares[1:].sum() * _BACKGROUND_SHARE / (1 - _BACKGROUND_SHARE)
    chances = (shares / counts.clip(1))[labels]
    batches = torch.from_numpy(rng.choice(len(labels), (steps, _BATCH), p=chances / chances.sum())).to(device)
    targets, generator = torch.from_numpy(labels).to(device), torch.Generator(device).manual_seed(seed)
    # Drawing a mask for every batch would take longer than the step.
    masks = (torch.rand(2 * _BATCH, inputs.shape[1], generator=generator, device=device) > _DROPOUT) / (1 - _DROPOUT)
    optimiser = torch.optim.AdamW(head.classify.parameters(), weight_decay=recipe.region_decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, total_steps=max(steps, 11), pct_start=0.1)
    for step, rows in enumerate(batches, 1):
        optimiser.zero_grad()
        kept = inputs[rows].float() * masks[step % _BATCH :][:_BATCH]
        logits = functional.linear(kept, head.classify.weight.flatten(1), head.classify.bias)
        functional.cross_entropy(logits, targets[rows]).backward()
        optimiser.step()
        schedule.step()
        report(step, steps, "areas")
    optimiser.zero_grad()
