"""Real networks' coarse outputs: linear heads on DINOv2's tokens."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from scipy.special import softmax

from crispflow.types.labels import VOID

Head = Callable[[np.ndarray], np.ndarray]


def fit_head(grids: Sequence[np.ndarray], labels: Sequence[np.ndarray], classes: int, steps: int = 600) -> Head:
    """Logistic regression from ``(h, w, C)`` tokens to ``(classes, h, w)`` probabilities, on ``(H, W)`` labels."""
    cells = [
        cv2.resize(own, grid.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for own, grid in zip(labels, grids, strict=True)
    ]
    inputs = torch.from_numpy(np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids]))
    targets = torch.from_numpy(np.concatenate([each.ravel() for each in cells])).long()
    torch.manual_seed(0)
    head = torch.nn.Linear(inputs.shape[1], classes)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.1)
    for rows in torch.randint(len(targets), (steps, 1024)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(inputs[rows].float()), targets[rows], ignore_index=VOID).backward()
        optimiser.step()
        schedule.step()
    head.requires_grad_(False)
    return lambda grid: head(torch.tensor(grid).float()).softmax(dim=2).permute(2, 0, 1).numpy()


def cross_fitted(
    grids: Sequence[np.ndarray], labels: Sequence[np.ndarray], classes: int, steps: int = 600, folds: int = 3
) -> list[np.ndarray]:
    """Each image's probabilities from a head that has not seen it, so that they are as rough as on new images."""
    heads = []
    for fold in range(folds):
        others = [number for number in range(len(grids)) if number % folds != fold]
        heads.append(fit_head([grids[n] for n in others], [labels[n] for n in others], classes, steps))
    return [heads[number % folds](grid) for number, grid in enumerate(grids)]


def few_shot_scores(grid: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``(K, h, w)`` probabilities of one image's regions 0 to K - 1, by ridge regression on some of its own tokens."""
    tokens = grid.reshape(-1, grid.shape[2]).astype(np.float32)
    tokens = (tokens - tokens.mean(axis=0)) / tokens.shape[1] ** 0.5
    cells = cv2.resize(labels, grid.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT).ravel()
    seen = rng.random(len(cells)) < rng.uniform(0.3, 0.7)
    one_hot = np.eye(int(labels.max()) + 1, dtype=np.float32)[cells[seen]]
    kernel = tokens @ tokens[seen].T + 0.1
    duals = np.linalg.solve(kernel[seen] + 0.5 * np.eye(len(one_hot), dtype=np.float32), one_hot)
    return softmax(rng.uniform(5, 12) * kernel @ duals, axis=1).T.reshape(-1, *grid.shape[:2]).astype(np.float32)
