"""A real network's coarse output: a linear head on DINOv2's tokens at their own 14 px, fitted to VOC masks."""

import cv2
import numpy as np
import torch
from bench import CACHE

from crispflow.backbones.devices import place
from crispflow.backbones.dinov2 import LAYER_CHANNELS
from crispflow.training.stores import stored_tokens


def tokens_of(item):
    return stored_tokens(CACHE, item.image(), 14, place())[..., -2 * LAYER_CHANNELS :]


def fitted(items, steps=600):
    """A function from an item to ``(21, h, w)`` probabilities."""
    grids = [tokens_of(item) for item in items]
    cells = [
        cv2.resize(item.labels(), grid.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for item, grid in zip(items, grids, strict=True)
    ]
    inputs = torch.from_numpy(np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids]))
    labels = torch.from_numpy(np.concatenate([each.ravel() for each in cells])).long()
    torch.manual_seed(0)
    head = torch.nn.Linear(inputs.shape[1], 21)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.1)
    for rows in torch.randint(len(labels), (steps, 1024)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(inputs[rows].float()), labels[rows], ignore_index=255).backward()
        optimiser.step()
        schedule.step()
    head.requires_grad_(False)
    return lambda item: head(torch.tensor(tokens_of(item)).float()).softmax(dim=2).permute(2, 0, 1).numpy()


def cross_fitted(items, folds=3):
    """Each item's probabilities from a head that has not seen it, so that they are as rough as on new images."""
    heads = [fitted([item for n, item in enumerate(items) if n % folds != fold]) for fold in range(folds)]
    return [heads[number % folds](item) for number, item in enumerate(items)]
